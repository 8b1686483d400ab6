"""Record3D, an app for the iPhone's lidar, as its export "EXR + JPG sequence" writes it."""

import json
from pathlib import Path

import numpy as np

from ....core.arrays import Array, Pose, Size
from ....core.depth_files import read_depth_file
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ....core.text import read_text
from ..cameras.lenses import Lens
from ..cameras.reprojection import OPENGL
from ..cameras.text import camera_from, quaternion_poses
from ..depth_forms import DepthForm
from .layout import Files, Layout, by_file, own_recording


def _metadata(path: Path) -> tuple[Lens, Array] | None:
    """The camera, and each frame's xyzw quaternion and position. None for another app's file."""
    try:
        data = json.loads(read_text(path))
        camera, poses = camera_from(data["K"]), np.array(data.get("poses", []), float)
        return (
            (Lens(camera, path, (data["h"], data["w"])), poses.reshape(-1, 7)) if camera else None
        )
    except DepthcueError, ValueError, LookupError, TypeError:
        return None


def _cameras(frames: list[Files], size: Size) -> list[Intrinsics | None]:
    found = _metadata(frames[0].home / "metadata.json")
    return [found[0].for_image(size, None) if found else None] * len(frames)


def _poses(frames: list[Files]) -> list[Pose | None]:
    found = _metadata(frames[0].home / "metadata.json")
    rows = dict(enumerate(quaternion_poses(np.roll(found[1], 3, axis=1)) if found else []))
    poses = (rows.get(int(each.frame)) for each in frames)
    return [None if each is None else each @ OPENGL for each in poses]


RECORD3D = Layout(
    name="record3d",
    title="Record3D",
    example="depth/0.exr, beside rgb/0.jpg and metadata.json",
    patterns={"image": r"rgb/(?P<frame>\d+)\.jpg", "depth": r"depth/(?P<frame>\d+)\.exr"},
    where=own_recording,
    form=DepthForm(units=1, holes=float("inf")),
    ground_truth="phone-lidar",
    cameras=_cameras,
    poses=_poses,
    depth=by_file("depth", read_depth_file),
    confirm=lambda depth: bool(_metadata(depth.parents[1] / "metadata.json")),
)
