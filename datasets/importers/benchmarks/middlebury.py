"""Middlebury's stereo scenes of 2014 and later: the left view, with depth from its disparity."""

import re
from collections import defaultdict
from pathlib import Path

from ....core.errors import DepthcueError
from ....core.files import files_under
from ....core.images import read_header, read_rgb
from ...frames import SequenceInfo
from ...store import Location
from ..calibration import intrinsics_from_matrix, read_matrix
from ..pipeline import DEFAULT_OPTIONS, ImportOptions, ImportSummary, run_import
from ..settings import FolderSettings, read_depth
from ..sources import FrameSources, ImportPlan, SequenceSources, Source, require_pairs

DISPARITY_FILES = "disp0gt.pfm", "disp0.pfm"
_FIX = "Put the scene's own calib.txt there, from the same archive as its im0.png."
_MILLIMETRES = 1000  # in a metre


def import_middlebury(
    source: Path, dataset: Location, options: ImportOptions = DEFAULT_OPTIONS
) -> ImportSummary:
    """Import one scene's folder, or a folder of scenes, into the `test` split of `dataset`."""
    folders: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in files_under(source):
        folders[path.parent][path.name.lower()] = path
    maps = {
        folder: disparity
        for folder, files in folders.items()
        if (disparity := next(filter(None, map(files.get, DISPARITY_FILES)), None))
    }
    images = {folder: files["im0.png"] for folder, files in folders.items() if "im0.png" in files}
    pairs = len(images.keys() & maps.keys())
    fixes = (
        "Pass a scene's folder, which holds im0.png and calib.txt, or a folder of such scenes.",
        "Unpack the ground truth, disp0GT.pfm or disp0.pfm, into each scene's folder.",
    )
    require_pairs("Middlebury", len(images), len(maps), pairs, (source, source), fixes)
    scenes: dict[str, SequenceSources] = {}
    for folder, image in images.items():
        calibration = folders[folder].get("calib.txt", folder / "calib.txt")
        scene = _scene(image, maps.get(folder), calibration)
        if (other := scenes.setdefault(scene.base_info.name.lower(), scene)) is not scene:
            raise DepthcueError(
                f"{image} and {other.frames[0].rgb.name} are the same scene at the same size.",
                "Pass a folder that holds only one of them.",
            )
    return run_import(ImportPlan(list(scenes.values()), len(maps) - pairs), dataset, options)


def _scene(image: Path, disparity: Path | None, calibration: Path) -> SequenceSources:
    if not calibration.is_file():
        raise DepthcueError(f"{image.parent} has no calib.txt.", _FIX)
    camera = intrinsics_from_matrix(
        read_matrix(calibration, "cam0=", (3, 3), _FIX), calibration, _FIX
    )
    baseline, offset, width, height = (
        read_matrix(calibration, key, (1, 1), _FIX).item()
        for key in ("baseline=", "doffs=", "width=", "height=")
    )
    if baseline <= 0:
        raise DepthcueError(
            f"The baseline in {calibration} is {baseline:g}, which is not positive.", _FIX
        )
    size = read_header(image).size
    if size != (height, width):
        raise DepthcueError(
            f"{image} is {size[1]}x{size[0]}, but its calib.txt is for {width:g}x{height:g}.", _FIX
        )
    # A scene comes in three sizes, and with perfect and imperfect rectification.
    title, pixels = (
        re.sub(r"[^\w-]", "_", image.parent.name, flags=re.ASCII),
        f"{size[1]}x{size[0]}",
    )
    info = SequenceInfo(
        name=f"middlebury_{title}_{pixels}",
        scene=f"middlebury/{re.sub(r'-(im)?perfect$', '', title)}",
        size=size,
        source="middlebury",
        intrinsics=camera,
        depth_type="float32",
        depth_units=1,
        sky=None,
        ground_truth="structured-light",
        origin={"baseline": baseline, "doffs": offset},
    )
    stereo = FolderSettings(baseline=baseline / _MILLIMETRES, disparity_offset=offset)
    depth = Source.file(disparity, read_depth, stereo, camera) if disparity else None
    frame = FrameSources(f"middlebury_{pixels}/{title}", Source.file(image, read_rgb), depth)
    return SequenceSources(info, [frame], "test")
