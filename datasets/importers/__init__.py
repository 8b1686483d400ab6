"""Each importer finds a layout's frames. `copying` tells of them, stores them and splits them."""

from .benchmarks.kitti import import_kitti
from .benchmarks.middlebury import import_middlebury
from .benchmarks.nyu import import_nyu
from .benchmarks.vkitti import import_vkitti2
from .copying import ImportOptions, ImportSummary
from .folders.folder import import_folder
from .layouts import import_layout
from .units import FolderSettings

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
