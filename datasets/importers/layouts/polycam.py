"""Polycam, an app for the iPhone's lidar, as its export of raw data writes it."""

import json
from pathlib import Path

import numpy as np

from ....core.arrays import Pose
from ....core.errors import DepthcueError
from ....core.text import read_text
from ..cameras.reprojection import OPENGL
from ..cameras.text import rigid
from ..depth_forms import DepthForm
from .layout import Layout, camera_files, own_recording

_FILE = r"keyframes/{}/(?P<frame>\d+)\.{}"


def _pose(path: Path | None) -> Pose | None:
    if path is None:
        return None
    try:
        data = json.loads(read_text(path))
        pose = rigid(np.array([[data[f"t_{r}{c}"] for c in range(4)] for r in range(3)], float))
    except ValueError, LookupError, TypeError:
        raise DepthcueError(
            f"{path} lacks Polycam's pose, t_00 to t_23.",
            "Use the file as the app wrote it, or give --no-poses.",
        ) from None
    return None if pose is None else pose @ OPENGL


# The depth was measured with `images` and `cameras`, so their corrected copies are not used.
POLYCAM = Layout(
    name="polycam",
    title="Polycam",
    example="keyframes/depth/51234567890.png",
    patterns={
        "image": _FILE.format("images", "jpg"),
        "depth": _FILE.format("depth", "png"),
        "mask": _FILE.format("confidence", "png"),
        "camera": _FILE.format("cameras", "json"),
    },
    where=own_recording,
    form=DepthForm(units=1000, holes=5001),  # beyond its lidar's reach, the depth is a guess
    ground_truth="phone-lidar",
    cameras=camera_files,
    poses=lambda frames: [_pose(each.paths.get("camera")) for each in frames],
    confirm=lambda depth: all((depth.parents[1] / name).is_dir() for name in ("images", "cameras")),
)
