"""Importers. Each finds the frames of one layout, and `pipeline` stores and splits them."""

from .benchmarks.kitti import import_kitti
from .benchmarks.middlebury import import_middlebury
from .benchmarks.nyu import import_nyu
from .benchmarks.vkitti import import_vkitti2
from .folders.folder import import_folder
from .layouts import import_layout
from .pipeline import ImportOptions, ImportSummary
from .settings import FolderSettings

__all__ = [
    "FolderSettings",
    "ImportOptions",
    "ImportSummary",
    "import_folder",
    "import_kitti",
    "import_layout",
    "import_middlebury",
    "import_nyu",
    "import_vkitti2",
]
