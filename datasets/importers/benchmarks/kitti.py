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
from ...protocols import protocol_fields
from ...splitting.lists import DRIVE, kitti_frame_id
from ...splitting.splits import Split
from ...store import Location
from ..pipeline import DEFAULT_OPTIONS, ImportOptions, ImportSummary, run_import
from ..sources import (
    ImportPlan,
    SequenceSources,
    Source,
    depth_pngs,
    numbered_frames,
    require_pairs,
)
from . import kitti_sensors
from .kitti_object import find_object_frames, object_folder
from .kitti_splits import EIGEN_TEST_DRIVES, default_splits

GROUND_TRUTHS = ("annotated", "lidar", "lidar-classic")

_CAMERA, _FRAME, _SUFFIX = r"(?P<camera>image_0[23])", r"(?P<frame>\d+)", r"\.(png|jpe?g)$"
_IMAGE = re.compile(rf"/{DRIVE}/{_CAMERA}/data/{_FRAME}{_SUFFIX}")
_DEPTH = re.compile(rf"/{DRIVE}/proj_depth/groundtruth/{_CAMERA}/{_FRAME}\.png$")
_SCAN = re.compile(rf"/{DRIVE}/(?P<camera>velodyne_points)/data/{_FRAME}\.bin$")
_SELECTED_IMAGE = re.compile(rf"/{DRIVE}_image_{_FRAME}_{_CAMERA}{_SUFFIX}")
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
    options: ImportOptions = DEFAULT_OPTIONS,
) -> ImportSummary:
    """Import KITTI's raw drives, its cropped validation selection or its object benchmark.

    A copy that has all of Eigen's test frames gets the Eigen split. Any other is split by drive.

    Args:
        raw: The folder to search for images, calibration and lidar scans.
        dataset: The data set to create or add to.
        depth: The folder of annotated depth, if that is not under `raw`.
        ground_truth: One of `GROUND_TRUTHS`. The default is "annotated" for drives, and "lidar" for
            the object benchmark.
        options: The options that all importers share.
    """
    kinds = {name: name for name in GROUND_TRUTHS}
    kind = look_up(kinds, ground_truth or "annotated", "kind of ground truth")
    unused = _UNUSED_FOLDERS | ({"velodyne_points"} if kind == "annotated" else set())
    files = files_under(raw, unused) + (files_under(depth, unused) if depth else [])
    # If a frame exists as both JPEG and PNG, the PNG sorts last and so is the one that is kept.
    files.sort(key=lambda path: path.suffix.lower() == ".png")
    named = {path.as_posix().lower(): path for path in files}
    calibrations = {m.groups(): named[name] for name in named if (m := _CALIBRATION.search(name))}

    images = _by_camera(named, _IMAGE)
    has_drives = images or _by_camera(named, _SELECTED_IMAGE)
    if not has_drives and (folder := object_folder(raw)):
        if depth or options.standard or options.lists:
            raise DepthcueError(
                f"{raw} is KITTI's object benchmark. Its depth comes from its lidar scans, and "
                "all its frames go to `test`.",
                "Leave out --depth, --standard and the lists.",
            )
        return run_import(
            find_object_frames(folder, kind if ground_truth else "lidar"), dataset, options
        )
    if kind == "annotated":
        maps = _by_camera(named, _DEPTH)
    else:
        scans = _by_camera(named, _SCAN)
        maps = {(drive, camera): scans[drive, "velodyne_points"] for drive, camera in images}
    sequences = [_drive(*key, images[key], maps[key], calibrations, kind) for key in sorted(images)]
    # With whole drives present, the selection gets its own split: its drives may be training
    # drives.
    selected = "selection-test" if any(maps[key].keys() & images[key] for key in images) else "test"
    crops = _by_camera(named, _SELECTED_DEPTH) if kind == "annotated" else {}
    selection = _selection(named, crops, selected) if kind == "annotated" else []

    frames = [frame for each in sequences + selection for frame in each.frames]
    pairs = sum(bool(frame.depth) for frame in frames)
    map_count = sum(map(len, [*maps.values(), *crops.values()]))
    fixes = (
        "Pass the folder of the raw data, which holds <date>/<drive>_sync/image_02/data/*.png.",
        "Pass --depth the folder that holds train/<drive>_sync/proj_depth/groundtruth for the "
        "same drives, or pass --ground-truth lidar to project their velodyne_points.",
    )
    require_pairs("KITTI", len(frames), map_count, pairs, (raw, depth or raw), fixes)
    dates = {each.base_info.scene[:10] for each in sequences if not each.base_info.intrinsics}
    notes = [
        f"{d} has no calib_cam_to_cam.txt, so its frames get no intrinsics." for d in sorted(dates)
    ]
    official = {selected: ("val_selection_cropped", _SELECTED_FRAMES)} if selection else {}
    found = ImportPlan(sequences + selection, map_count - pairs, notes, EIGEN_TEST_DRIVES, official)
    if sequences and not (options.standard or options.lists):
        splits, note = default_splits(sequences, dataset)
        if splits and selection:
            rows = {e.base_info.name: e.info.measured_rows(len(e.frames)) for e in selection}
            splits[selected] = Split(rows, *official[selected])
        found = replace(found, splits=splits, notes=[*notes, note])
    return run_import(found, dataset, options)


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
                f"The lidar scans of {drive} cannot be projected, because the calibration files "
                "of its date are missing.",
                f"Put calib_cam_to_cam.txt and calib_velo_to_cam.txt into the folder {drive[:10]}.",
            )
        arguments = (
            kitti_sensors.lidar_to_pixels(cameras, lidar, camera),
            size,
            ground_truth != "lidar",
        )
        depths = {
            n: Source.file(path, kitti_sensors.project_scan, *arguments) for n, path in maps.items()
        }
    info = SequenceInfo(
        name=f"{drive}_{camera}",
        scene=drive,
        size=size,
        source="kitti",
        intrinsics=kitti_sensors.read_intrinsics(cameras, camera) if cameras else None,
        ground_truth=ground_truth,
        origin=origin,
        **protocol_fields("kitti-eigen", size, farthest=80),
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
            **protocol_fields("kitti-cropped", size, farthest=80),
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
