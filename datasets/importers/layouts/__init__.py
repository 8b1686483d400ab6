"""Data sets and simulators whose files are described as data, and read by one importer."""

from pathlib import Path

from ....core.files import files_under
from ....core.settings import look_up
from ...store import Location
from ..copying import DEFAULTS, ImportOptions, ImportSummary
from ..folders.names import tidy
from ..units import PLAIN, FolderSettings
from .airsim import AIRSIM
from .diode import DIODE
from .hypersim import HYPERSIM
from .ibims import IBIMS
from .importing import import_frames
from .movie_render_queue import MOVIE_RENDER_QUEUE
from .polycam import POLYCAM
from .record3d import RECORD3D
from .stray_scanner import STRAY_SCANNER
from .sunrgbd import SUNRGBD
from .tartanair import TARTANAIR

LAYOUTS = {
    each.name: each
    for each in (
        TARTANAIR,
        SUNRGBD,
        HYPERSIM,
        DIODE,
        IBIMS,
        MOVIE_RENDER_QUEUE,
        AIRSIM,
        STRAY_SCANNER,
        RECORD3D,
        POLYCAM,
    )
}


def import_layout(
    name: str,
    source: Path,
    dataset: Location,
    settings: FolderSettings = PLAIN,
    options: ImportOptions = DEFAULTS,
) -> ImportSummary:
    """Import whatever lies under `source` in the layout of that name, such as "tartanair".

    The layout states the depth's unit. Of the `settings`, those on the camera, the poses, sky,
    holes, confidence and the protocol are used.
    """
    layout, files = look_up(LAYOUTS, name, "layout"), files_under(source)
    frames = layout.frames(files)
    return import_frames(layout, frames, tidy(source), files, dataset, settings, options)
