"""KITTI's object benchmark: single frames, each with a lidar scan and its own calibration."""

import re
from collections import defaultdict
from pathlib import Path

from ....core.arrays import Size
from ....core.errors import DepthcueError
from ....core.files import files_under, fingerprint
from ....core.geometry import Intrinsics
from ....core.images import read_header, read_rgb
from ...frames import SequenceInfo
from ...protocols import protocol_fields
from ..sources import FrameSources, ImportPlan, SequenceSources, Source, require_pairs
from . import kitti_sensors

_NOTE = (
    "The object benchmark does not say which drive a frame is from, so all its frames go to "
    "`test`. They can overlap KITTI's raw drives, and therefore the frames that a model was "
    "trained on."
)


def object_folder(root: Path) -> Path | None:
    """Return `root` or `root/training`, whichever holds `image_2`, or None if neither does."""
    folders = _subfolders(root)
    if "image_2" in folders:
        return root
    training = folders.get("training")
    return training if training and "image_2" in _subfolders(training) else None


def find_object_frames(folder: Path, ground_truth: str) -> ImportPlan:
    """Group the frames by size and calibration. Each group is a sequence and a scene."""
    if ground_truth == "annotated":
        raise DepthcueError(
            f"{folder} is KITTI's object benchmark, which has no annotated depth.",
            "Leave out --ground-truth to use its lidar scans.",
        )
    part = "object_testing" if folder.resolve().name.lower() == "testing" else "object_training"
    images = _numbered(folder, "image_2", "png|jpe?g")
    scans, calibrations = _numbered(folder, "velodyne", "bin"), _numbered(folder, "calib", "txt")
    pairs = len(images.keys() & scans.keys() & calibrations.keys())
    fixes = (
        "Pass the folder that holds training/image_2/*.png.",
        "Unpack the object benchmark's velodyne and calib folders beside image_2.",
    )
    require_pairs("KITTI", len(images), len(scans), pairs, (folder, folder), fixes)

    groups: dict[tuple[str, Size, Intrinsics | None], list[FrameSources]] = defaultdict(list)
    for number, image in sorted(images.items()):
        size, camera, depth, setup = read_header(image).size, None, None, None
        if number in calibrations:
            camera, projection = kitti_sensors.read_object_calibration(calibrations[number])
            setup = projection.round(6).tolist()
            if number in scans:
                arguments = projection, size, ground_truth != "lidar"
                depth = Source.file(scans[number], kitti_sensors.project_scan, *arguments)
        frame = FrameSources(f"{part}/{number:06}", Source.file(image, read_rgb), depth)
        groups[f"{part}_{fingerprint([size, setup])}", size, camera].append(frame)
    sequences = [
        SequenceSources(
            SequenceInfo(
                name,
                name,
                size,
                "kitti",
                camera,
                ground_truth=ground_truth,
                **protocol_fields("kitti-eigen", size, farthest=80),
            ),
            frames,
            "test",
        )
        for (name, size, camera), frames in groups.items()
    ]
    notes = [_NOTE]
    if uncalibrated := images.keys() - calibrations.keys():
        notes.append(
            f"{len(uncalibrated)} frames have no calib file, so they get no intrinsics and no "
            "depth."
        )
    return ImportPlan(sequences, len(scans.keys() - images.keys()), notes)


def _subfolders(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}


def _numbered(folder: Path, name: str, suffixes: str) -> dict[int, Path]:
    subfolder = _subfolders(folder).get(name)
    files = files_under(subfolder) if subfolder else []
    files.sort(key=lambda path: path.suffix.lower() == ".png")  # a PNG replaces its JPEG copy
    return {int(p.stem): p for p in files if re.fullmatch(rf"\d+\.({suffixes})", p.name.lower())}
