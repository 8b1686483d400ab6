"""The "EXR + JPG sequence" export of Record3D, an app that records an iPhone's lidar."""

import json
from functools import lru_cache
from pathlib import Path

import numpy as np

from ....core.arrays import Array, Pose, Size
from ....core.depth_files import read_depth_file
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ....core.text import read_text
from ..cameras.intrinsics import CameraSpec
from ..cameras.parsing import intrinsics_from_numbers, quaternion_poses
from ..cameras.reprojection import OPENGL
from ..depth_formats import DepthFormat
from .layout import FrameFiles, Layout, by_file, recording_per_folder


def _metadata(folder: Path) -> tuple[CameraSpec, Array] | None:
    """Return the intrinsics, and each frame's xyzw quaternion and position as N x 7.

    Returns None if the folder has no metadata.json, or if that is another app's.
    """
    path = folder / "metadata.json"
    return _parse_metadata(path, path.stat().st_mtime_ns) if path.is_file() else None


@lru_cache(maxsize=256)
def _parse_metadata(path: Path, modified: int) -> tuple[CameraSpec, Array] | None:
    """`modified` is part of the cache's key, so that a changed file is parsed again."""
    try:
        data = json.loads(read_text(path))
        camera, size = intrinsics_from_numbers(data["K"]), (data["h"], data["w"])
        poses = np.array(data.get("poses", []), float).reshape(-1, 7)
    except DepthcueError, ValueError, LookupError, TypeError:
        return None
    return (CameraSpec(camera, path, size), poses) if camera else None


def _cameras(frames: list[FrameFiles], size: Size) -> list[Intrinsics | None]:
    found = _metadata(frames[0].folder)
    return [found[0].for_image(size, None) if found else None] * len(frames)


def _poses(frames: list[FrameFiles]) -> list[Pose | None]:
    found = _metadata(frames[0].folder)
    rows = dict(enumerate(quaternion_poses(np.roll(found[1], 3, axis=1)) if found else []))
    poses = (rows.get(int(each.frame)) for each in frames)
    return [None if each is None else each @ OPENGL for each in poses]


RECORD3D = Layout(
    name="record3d",
    title="Record3D",
    example="depth/0.exr, beside rgb/0.jpg and metadata.json",
    patterns={"image": r"rgb/(?P<frame>\d+)\.jpg", "depth": r"depth/(?P<frame>\d+)\.exr"},
    recording_key=recording_per_folder,
    depth_format=DepthFormat(units=1, holes=float("inf")),
    ground_truth="phone-lidar",
    cameras=_cameras,
    poses=_poses,
    depth=by_file("depth", read_depth_file),
    is_match=lambda depth: bool(_metadata(depth.parents[1])),
)
