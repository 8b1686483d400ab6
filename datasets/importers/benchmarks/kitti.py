"""KITTI's raw drives with annotated or lidar depth, and the benchmark's cropped selection."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from ....core.errors import DepthcueError
from ....core.files import files_under
from ....core.images import read_header
from ....core.settings import look_up
from ...frames import SequenceInfo
from ...protocols import protocol_facts
from ...splitting.lists import DRIVE, kitti_frame_id
from ...splitting.splits import Split
from ...store import Location
from ..copying import DEFAULTS, ImportOptions, ImportSummary, store
from ..sources import Found, SequenceSources, Source, depth_pngs, numbered_frames, require_pairs
from . import kitti_sensors
from .kitti_object import find_object_frames, object_folder
from .kitti_splits import EIGEN_TEST_DRIVES, default_splits

GROUND_TRUTHS = ("annotated", "lidar", "lidar-classic")

_CAMERA, _FRAME, _PICTURE = r"(?P<camera>image_0[23])", r"(?P<frame>\d+)", r"\.(png|jpe?g)$"
_IMAGE = re.compile(rf"/{DRIVE}/{_CAMERA}/data/{_FRAME}{_PICTURE}")
_DEPTH = re.compile(rf"/{DRIVE}/proj_depth/groundtruth/{_CAMERA}/{_FRAME}\.png$")
_SCAN = re.compile(rf"/{DRIVE}/(?P<camera>velodyne_points)/data/{_FRAME}\.bin$")
_SELECTED_IMAGE = re.compile(rf"/{DRIVE}_image_{_FRAME}_{_CAMERA}{_PICTURE}")
_SELECTED_DEPTH = re.compile(rf"/{DRIVE}_groundtruth_depth_{_FRAME}_{_CAMERA}\.png$")
_SELECTED_CAMERA = re.compile(rf"/{DRIVE}_image_{_FRAME}_{_CAMERA}\.txt$")
_CALIBRATION = re.compile(r"/(\d{4}_\d\d_\d\d)(?:_calib)?/calib_(cam|velo)_to_cam\.txt$")
_UNUSED_FOLDERS = {"image_00", "image_01", "oxts", "velodyne_raw"}
_SELECTED_FRAMES = 1000

_ByCamera = dict[tuple[str, str], dict[int, Path]]  # (drive, camera) -> frame number -> file


def import_kitti(
    raw: Path,
    dataset: Location,
    depth: Path | None = None,
    ground_truth: str | None = None,
    options: ImportOptions = DEFAULTS,
) -> ImportSummary:
    """Import every drive under `raw`, with the depth under `depth` (by default, `raw` too).

    Every frame is stored. A copy with all of Eigen's test frames gets his split, and any other is
    divided by whole drives. `raw` may also be the object benchmark.
    The ground truth is by default "annotated" for drives, and "lidar" for that benchmark.
    """
    kinds = {name: name for name in GROUND_TRUTHS}
    kind = look_up(kinds, ground_truth or "annotated", "kind of ground truth")
    unused = _UNUSED_FOLDERS | ({"velodyne_points"} if kind == "annotated" else set())
    files = files_under(raw, unused) + (files_under(depth, unused) if depth else [])
    # Where a frame is there twice, the lossless copy comes last, and so is the one kept.
    files.sort(key=lambda path: path.suffix.lower() == ".png")
    named = {path.as_posix().lower(): path for path in files}
    calibrations = {m.groups(): named[name] for name in named if (m := _CALIBRATION.search(name))}

    images = _by_camera(named, _IMAGE)
    has_drives = images or _by_camera(named, _SELECTED_IMAGE)
    if not has_drives and (folder := object_folder(raw)):
        if depth or options.standard or options.lists:
            raise DepthcueError(
                f"{raw} is KITTI's object benchmark, whose scanned frames all go to `test`.",
                "Leave out --depth, --standard and the lists.",
            )
        return store(
            find_object_frames(folder, kind if ground_truth else "lidar"), dataset, options
        )
    if kind == "annotated":
        maps = _by_camera(named, _DEPTH)
    else:
        scans = _by_camera(named, _SCAN)
        maps = {(drive, camera): scans[drive, "velodyne_points"] for drive, camera in images}
    sequences = [_drive(*key, images[key], maps[key], calibrations, kind) for key in sorted(images)]
    # Beside whole drives, the selection is a test of its own: its drives may be training drives.
    selected = "selection-test" if any(maps[key].keys() & images[key] for key in images) else "test"
    crops = _by_camera(named, _SELECTED_DEPTH) if kind == "annotated" else {}
    selection = _selection(named, crops, selected) if kind == "annotated" else []

    frames = [frame for each in sequences + selection for frame in each.frames]
    pairs = sum(bool(frame.depth) for frame in frames)
    map_count = sum(map(len, [*maps.values(), *crops.values()]))
    fixes = (
        "Name the raw data's folder, which holds <date>/<drive>_sync/image_02/data/*.png.",
        "Give --depth the folder that holds train/<drive>_sync/proj_depth/groundtruth for the same "
        "drives, or project their velodyne_points with --ground-truth lidar.",
    )
    require_pairs("KITTI", len(frames), map_count, pairs, (raw, depth or raw), fixes)
    dates = {each.outline.scene[:10] for each in sequences if not each.outline.intrinsics}
    notes = [
        f"{d} has no calib_cam_to_cam.txt, so its frames get no intrinsics." for d in sorted(dates)
    ]
    official = {selected: ("val_selection_cropped", _SELECTED_FRAMES)} if selection else {}
    found = Found(sequences + selection, map_count - pairs, notes, EIGEN_TEST_DRIVES, official)
    if sequences and not (options.standard or options.lists):
        splits, note = default_splits(sequences, dataset)
        if splits and selection:
            rows = {e.outline.name: e.info.measured_rows(len(e.frames)) for e in selection}
            splits[selected] = Split(rows, *official[selected])
        found = replace(found, splits=splits, notes=[*notes, note])
    return store(found, dataset, options)


def _drive(
    drive: str,
    camera: str,
    images: dict[int, Path],
    maps: dict[int, Path],
    calibrations: Mapping[tuple[str, ...], Path],
    ground_truth: str,
) -> SequenceSources:
    size = read_header(images[min(images)]).size
    cameras, lidar = (calibrations.get((drive[:10], sensor)) for sensor in ("cam", "velo"))
    origin, depths = {}, {}
    if maps and ground_truth == "annotated":
        depths = depth_pngs(maps)
        origin["benchmark"] = maps[min(maps)].parents[4].name.lower()  # "train" or "val"
    elif maps:
        if not (cameras and lidar):
            raise DepthcueError(
                f"The scans of {drive} cannot be projected: its date has no calibration.",
                f"Put calib_cam_to_cam.txt and calib_velo_to_cam.txt into the folder {drive[:10]}.",
            )
        how = kitti_sensors.lidar_to_pixels(cameras, lidar, camera), size, ground_truth != "lidar"
        depths = {
            n: Source.file(path, kitti_sensors.project_scan, *how) for n, path in maps.items()
        }
    info = SequenceInfo(
        name=f"{drive}_{camera}",
        scene=drive,
        size=size,
        source="kitti",
        intrinsics=kitti_sensors.read_intrinsics(cameras, camera) if cameras else None,
        ground_truth=ground_truth,
        origin=origin,
        **protocol_facts("kitti-eigen", size, farthest=80),
    )
    frames = numbered_frames(partial(kitti_frame_id, drive, camera), images, depths)
    return SequenceSources(info, frames)


def _selection(named: Mapping[str, Path], maps: _ByCamera, split: str) -> list[SequenceSources]:
    cameras, sequences = _by_camera(named, _SELECTED_CAMERA), []
    for (drive, camera), images in sorted(_by_camera(named, _SELECTED_IMAGE).items()):
        size = read_header(images[min(images)]).size
        matrix, depths = cameras[drive, camera].get(min(images)), maps[drive, camera]
        info = SequenceInfo(
            name=f"{drive}_{camera}_cropped",
            scene=drive,
            size=size,
            source="kitti-cropped",
            intrinsics=kitti_sensors.read_selection_intrinsics(matrix) if matrix else None,
            ground_truth="annotated",
            **protocol_facts("kitti-cropped", size, farthest=80),
        )
        frames = numbered_frames(partial(_cropped_id, drive, camera), images, depth_pngs(depths))
        sequences.append(SequenceSources(info, frames, split))
    return sequences


def _cropped_id(drive: str, camera: str, number: int) -> str:
    return f"{kitti_frame_id(drive, camera, number)}_cropped"


def _by_camera(named: Mapping[str, Path], pattern: re.Pattern[str]) -> _ByCamera:
    found: _ByCamera = defaultdict(dict)
    for name, path in named.items():
        if match := pattern.search(name):
            found[match["drive"], match["camera"]][int(match["frame"])] = path
    return found
