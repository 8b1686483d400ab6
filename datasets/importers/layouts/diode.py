"""DIODE: laser scans of rooms and streets."""

import re

from ....core.depth_files import read_depth_file
from ....core.geometry import Intrinsics
from ..cameras.parsing import resize_intrinsics
from ..depth_formats import DepthFormat
from .layout import FrameFiles, Layout, RecordingKey, by_file

_FRAME = r"(?P<frame>\d{5}_\d{5}_(?:indoors|outdoor)_\d{3}_\d{3})"
_SIZE, _CAMERA = (768, 1024), Intrinsics(886.81, 927.06, 512, 384)


def _recording_key(files: FrameFiles) -> RecordingKey:
    """Its `val` folder becomes our `test`, as papers score it: its test depth is not public."""
    scene, scan, setting, *_ = files.frame.lower().split("_")
    folder = re.search(r"/(train|val)/(indoors|outdoor)/", files.folder.as_posix().lower())
    split = {"train": "train", "val": "test"}[folder[1]] if folder else None
    return RecordingKey(f"diode/scene_{scene}", f"diode/scene_{scene}/scan_{scan}", split, setting)


DIODE = Layout(
    name="diode",
    title="DIODE",
    example="val/indoors/scene_00019/scan_00183/00019_00183_indoors_000_010_depth.npy",
    patterns={
        "image": rf"{_FRAME}\.png",
        "depth": rf"{_FRAME}_depth\.npy",
        "mask": rf"{_FRAME}_depth_mask\.npy",
    },
    recording_key=_recording_key,
    depth_format=DepthFormat(units=1, holes=float("inf")),
    ground_truth="laser",
    cameras=lambda frames, size: [resize_intrinsics(_CAMERA, _SIZE, size)] * len(frames),
    depth=by_file("depth", read_depth_file),
    farthest=350,
)
