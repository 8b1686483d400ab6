"""Each importer finds a layout's frames. `copying` tells of them, stores them and splits them."""

from .copying import Imported, Options
from .folder import import_folder
from .kitti import import_kitti
from .layouts import import_layout
from .middlebury import import_middlebury
from .nyu import import_nyu
from .units import FolderSettings
from .vkitti import import_vkitti2

__all__ = [
    "FolderSettings",
    "Imported",
    "Options",
    "import_folder",
    "import_kitti",
    "import_layout",
    "import_middlebury",
    "import_nyu",
    "import_vkitti2",
]
