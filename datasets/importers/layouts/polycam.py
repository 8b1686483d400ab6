"""The raw data export of Polycam, an app that records an iPhone's lidar."""

import json
from pathlib import Path

import numpy as np

from ....core.arrays import Pose
from ....core.errors import DepthcueError
from ....core.text import read_text
from ..cameras.parsing import pose_from_matrix
from ..cameras.reprojection import OPENGL
from ..depth_formats import DepthFormat
from .layout import Layout, camera_files, recording_per_folder

_FILE = r"keyframes/{}/(?P<frame>\d+)\.{}"


def _pose(path: Path | None) -> Pose | None:
    if path is None:
        return None
    try:
        data = json.loads(read_text(path))
        pose = pose_from_matrix(
            np.array([[data[f"t_{r}{c}"] for c in range(4)] for r in range(3)], float)
        )
    except ValueError, LookupError, TypeError:
        raise DepthcueError(
            f"{path} lacks Polycam's pose, t_00 to t_23.",
            "Use the file as the app wrote it, or pass --no-poses.",
        ) from None
    return None if pose is None else pose @ OPENGL


# The depth matches `images` and `cameras`, so their corrected copies are not used.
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
    recording_key=recording_per_folder,
    depth_format=DepthFormat(units=1000, holes=5001),  # the app guesses depth beyond 5 m
    ground_truth="phone-lidar",
    cameras=camera_files,
    poses=lambda frames: [_pose(each.paths.get("camera")) for each in frames],
    is_match=lambda depth: all(
        (depth.parents[1] / name).is_dir() for name in ("images", "cameras")
    ),
)
