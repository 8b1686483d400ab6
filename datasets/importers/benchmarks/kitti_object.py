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
from ...protocols import protocol_facts
from ..sources import Found, FrameSources, SequenceSources, Source, require_pairs
from . import kitti_sensors

_NOTE = (
    "The object benchmark does not name its drives, so frames of one place cannot be told apart. "
    "All go to `test`. They can overlap KITTI's raw drives, and so the training frames of a model."
)


def object_folder(root: Path) -> Path | None:
    """The folder that holds image_2, if `root` is that folder or has it as `training`."""
    folders = _subfolders(root)
    if "image_2" in folders:
        return root
    training = folders.get("training")
    return training if training and "image_2" in _subfolders(training) else None


def find_object_frames(folder: Path, ground_truth: str) -> Found:
    """Frames of one size and calibration form a sequence, which also counts as a scene."""
    if ground_truth == "annotated":
        raise DepthcueError(
            f"{folder} is KITTI's object benchmark, which has no annotated depth.",
            "Leave out --ground-truth, and its lidar scans are projected.",
        )
    part = "object_testing" if folder.resolve().name.lower() == "testing" else "object_training"
    images = _numbered(folder, "image_2", "png|jpe?g")
    scans, calibrations = _numbered(folder, "velodyne", "bin"), _numbered(folder, "calib", "txt")
    pairs = len(images.keys() & scans.keys() & calibrations.keys())
    fixes = (
        "Name the folder that holds training/image_2/*.png.",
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
                how = projection, size, ground_truth != "lidar"
                depth = Source.file(scans[number], kitti_sensors.project_scan, *how)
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
                **protocol_facts("kitti-eigen", size, farthest=80),
            ),
            frames,
            "test",
        )
        for (name, size, camera), frames in groups.items()
    ]
    notes = [_NOTE]
    if lacking := images.keys() - calibrations.keys():
        notes.append(f"{len(lacking)} frames have no calib file, so no intrinsics and no depth.")
    return Found(sequences, len(scans.keys() - images.keys()), notes)


def _subfolders(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}


def _numbered(folder: Path, name: str, suffixes: str) -> dict[int, Path]:
    subfolder = _subfolders(folder).get(name)
    files = files_under(subfolder) if subfolder else []
    files.sort(key=lambda path: path.suffix.lower() == ".png")  # a lossless copy wins
    return {int(p.stem): p for p in files if re.fullmatch(rf"\d+\.({suffixes})", p.name.lower())}
