"""KITTI's raw drives, with the depth benchmark's annotated maps."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..core.cluster import AUTOMATIC, Cluster
from ..core.errors import DepthcueError
from ..core.files import fingerprint
from ..core.geometry import Intrinsics
from ..core.images import read_rgb
from ..core.progress import Report, Status, silent
from .frames import SequenceInfo
from .importing import FrameFiles, SequenceFiles, copy_sequences
from .splits import hold_out_scenes
from .store import Location
from .writer import write_dataset

_DRIVE = r"(?P<drive>\d{4}_\d\d_\d\d_drive_\d{4})_sync"
_CAMERA = r"(?P<camera>image_0[23])"
_IMAGE = re.compile(rf"/{_DRIVE}/{_CAMERA}/data/(?P<frame>\d+)\.(png|jpe?g)$")
_DEPTH = re.compile(rf"/{_DRIVE}/proj_depth/groundtruth/{_CAMERA}/(?P<frame>\d+)\.png$")
_CALIBRATION = re.compile(r"/(?P<date>\d{4}_\d\d_\d\d)(_calib)?/calib_cam_to_cam\.txt$")
_UNUSED_FOLDERS = {"image_00", "image_01", "oxts", "velodyne_points", "velodyne_raw"}

# The drives that Eigen et al. (2014) test on. Holding these out keeps a run fit for that test.
EIGEN_TEST_DRIVES = {
    f"2011_{day}_drive_{number:04}"
    for day, numbers in [
        ("09_26", (2, 9, 13, 20, 23, 27, 29, 36, 46, 48, 52, 56, 59, 64, 84, 86, 93, 96)),
        ("09_26", (101, 106, 117)),
        ("09_28", (2,)),
        ("09_29", (71,)),
        ("09_30", (16, 18, 27)),
        ("10_03", (27, 47)),
    ]
    for number in numbers
}

_ByCamera = dict[tuple[str, str], dict[int, Path]]  # (drive, camera) -> frame number -> file


@dataclass(frozen=True)
class Imported:
    frames: int
    frames_with_depth: int
    drives: dict[str, list[str]]  # by split


def import_kitti(
    raw: Path,
    dataset: Location,
    depth: Path | None = None,
    cluster: Cluster = AUTOMATIC,
    report: Report = silent,
) -> Imported:
    """Import every drive under `raw`, with the depth under `depth` (by default, `raw` too).

    Frames without depth are stored, but belong to no split.
    """
    sequences = _find_sequences(raw, depth or raw, report)
    with write_dataset(dataset) as writer:
        copy_sequences(writer, sequences, cluster, report)
        usable = [sequence for sequence in sequences if sequence.rows_with_depth]
        scenes = {sequence.info.scene for sequence in usable}
        split_of = hold_out_scenes(scenes, EIGEN_TEST_DRIVES, writer.scene_splits())
        splits: dict[str, dict[str, list[int]]] = defaultdict(dict)
        for sequence in usable:
            splits[split_of[sequence.info.scene]][sequence.info.name] = sequence.rows_with_depth
        writer.publish([sequence.info.name for sequence in sequences], splits)
    return Imported(
        frames=sum(len(sequence.frames) for sequence in sequences),
        frames_with_depth=sum(len(sequence.rows_with_depth) for sequence in sequences),
        drives={split: sorted(s for s in scenes if split_of[s] == split) for split in splits},
    )


def read_intrinsics(calibration: Path, camera: str) -> Intrinsics:
    """From the camera's rectified projection; K describes the image before rectification."""
    key = f"P_rect_{camera[-2:]}"
    text = calibration.read_text(encoding="utf-8-sig", errors="replace")
    lines = re.findall(rf"^\s*{key}\s*:(.*)$", text, re.IGNORECASE | re.MULTILINE)
    try:
        (numbers,) = {tuple(map(float, re.findall(r"[^\s,;]+", line))) for line in lines}
        fx, _, cx, _, _, fy, cy, _, _, _, one, _ = numbers
        if fx > 0 and fy > 0 and one == 1:
            return Intrinsics(fx, fy, cx, cy)
    except ValueError:
        pass
    raise DepthcueError(
        f"{calibration} needs one line `{key}:` with the 12 numbers of a projection matrix.",
        "Replace it with KITTI's own file, or remove it to import without intrinsics.",
    )


def _find_sequences(raw: Path, annotated: Path, report: Report) -> list[SequenceFiles]:
    raw_files = list(_files_under(raw))
    images = _by_camera(raw_files, _IMAGE)
    depths = _by_camera(raw_files if annotated == raw else list(_files_under(annotated)), _DEPTH)
    calibrations = {
        match["date"]: path for path in raw_files if (match := _match(_CALIBRATION, path))
    }
    if not images:
        raise DepthcueError(
            f"There are no KITTI images under {raw}.",
            "Name the raw data's folder, which holds <date>/<drive>_sync/image_02/data/*.png.",
        )
    pairs = sum(len(images[key].keys() & depths.get(key, {}).keys()) for key in images)
    maps = sum(map(len, depths.values()))
    if not pairs:
        raise DepthcueError(
            f"Found images, but none of the {maps} depth maps under {annotated} belongs to one."
            if maps
            else f"Found images, but no depth maps under {annotated}.",
            "Give --depth the folder of KITTI's annotated depth for the same drives, "
            "which holds train/<drive>_sync/proj_depth/groundtruth.",
        )
    report(
        Status(
            f"Found {pairs} images with depth, {sum(map(len, images.values())) - pairs} without, "
            f"and {maps - pairs} depth maps that have no image."
        )
    )
    for date in sorted({drive[:10] for drive, _ in images} - calibrations.keys()):
        report(Status(f"{date} has no calib_cam_to_cam.txt, so its frames get no intrinsics."))
    return [
        _sequence(*key, images[key], depths.get(key, {}), calibrations.get(key[0][:10]))
        for key in sorted(images)
    ]


def _sequence(
    drive: str,
    camera: str,
    images: dict[int, Path],
    depths: dict[int, Path],
    calibration: Path | None,
) -> SequenceFiles:
    frames = [
        FrameFiles(f"{drive}_sync/{camera}/{number:010}", images[number], depths.get(number))
        for number in sorted(images)
    ]
    height, width, _ = read_rgb(frames[0].rgb).shape
    kinds = [(frame.rgb.suffix.lower(), frame.depth is not None) for frame in frames]
    info = SequenceInfo(
        name=f"{drive}_{camera}",
        scene=drive,
        size=(height, width),
        source="kitti",
        intrinsics=read_intrinsics(calibration, camera) if calibration else None,
        depth_units=256,
        ground_truth="annotated",
        origin={"files": fingerprint(kinds)},
    )
    return SequenceFiles(info, frames)


def _files_under(root: Path) -> Iterator[Path]:
    if not root.is_dir():
        raise DepthcueError(f"There is no folder {root}.", "Check the path.")
    # Absolute, since the root may itself be a drive. Big data sets are often linked together.
    for folder, subfolders, names in os.walk(root.absolute(), followlinks=True):
        subfolders[:] = set(subfolders) - _UNUSED_FOLDERS
        yield from (Path(folder, name) for name in names)


def _by_camera(files: list[Path], pattern: re.Pattern[str]) -> _ByCamera:
    found: _ByCamera = defaultdict(dict)
    # Where a frame is there twice, the lossless copy comes last, and so is the one kept.
    for path in sorted(files, key=lambda path: (path.suffix.lower() == ".png", str(path))):
        if match := _match(pattern, path):
            found[match["drive"], match["camera"]][int(match["frame"])] = path
    return found


def _match(pattern: re.Pattern[str], path: Path) -> re.Match[str] | None:
    return pattern.search(path.as_posix().lower())
