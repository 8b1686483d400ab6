"""Data sets, simulators and apps that are each described by a `Layout` and share one importer."""

from pathlib import Path

from ....core.files import files_under
from ....core.settings import look_up
from ...store import Location
from ..folders.names import absolute_path
from ..pipeline import DEFAULT_OPTIONS, ImportOptions, ImportSummary
from ..settings import DEFAULT_SETTINGS, FolderSettings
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
    settings: FolderSettings = DEFAULT_SETTINGS,
    options: ImportOptions = DEFAULT_OPTIONS,
) -> ImportSummary:
    """Import the frames under `source`, in the layout with this name, such as "tartanair".

    The layout determines the depth's unit. From `settings`, only the intrinsics, field of view,
    poses, sky, holes, radial, confidence and protocol are used.
    """
    layout, files = look_up(LAYOUTS, name, "layout"), files_under(source)
    frames = layout.frames(files)
    return import_frames(layout, frames, absolute_path(source), files, dataset, settings, options)
