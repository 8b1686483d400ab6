"""TartanAir 1 and 2, which were rendered in Unreal Engine."""

import re
from pathlib import Path

from ....core.arrays import Array, Pose, Size
from ....core.depth_files import read_depth_file
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ....core.images import read_unchanged
from ..cameras.parsing import read_poses
from ..cameras.reprojection import AXES
from ..depth_formats import DepthFormat
from .layout import FrameFiles, Layout, RecordingKey, by_file

_CAMERA = r"(?P<camera>left|right|[lr]cam_(?:front|back|left|right|top|bottom))"
_DIFFICULTY = re.compile(r"easy|hard|data_\w+", re.IGNORECASE)


def _recording_key(files: FrameFiles) -> RecordingKey:
    """An environment is a scene, since all its trajectories pass through the same places."""
    trajectory, above = files.folder, files.folder.parent
    if _DIFFICULTY.fullmatch(above.name):
        path = f"{above.parent.name}/{above.name}/{trajectory.name}"
        return RecordingKey(f"tartanair/{above.parent.name}", f"{path}/{files.camera}")
    return RecordingKey(f"{above.name}#", f"{above.name}/{trajectory.name}/{files.camera}")


def _read_depth(path: Path) -> Array:
    if path.suffix.lower() == ".npy":
        return read_depth_file(path)
    pixels = read_unchanged(path)
    if pixels.dtype != "uint8" or pixels.shape[2:] != (4,):
        raise DepthcueError(
            f"{path} is not TartanAir's depth, which has the four bytes of a float in each pixel.",
            "Use the original file, not a converted copy.",
        )
    return pixels.view("<f4")[..., 0]


def _cameras(frames: list[FrameFiles], size: Size) -> list[Intrinsics]:
    """Both versions have a 90-degree field of view, and put the centre at half the size."""
    height, width = size
    return [Intrinsics(width / 2, width / 2, width / 2, height / 2)] * len(frames)


def _poses(frames: list[FrameFiles]) -> list[Pose | None]:
    """A frame's number is its line in the pose file."""
    file = frames[0].paths.get("poses")
    lines = dict(enumerate(read_poses(file).poses)) if file else {}
    poses = (lines.get(int(each.frame)) for each in frames)
    return [None if each is None else each @ AXES["x forward and z down"] for each in poses]


TARTANAIR = Layout(
    name="tartanair",
    title="TartanAir",
    example="P000/depth_lcam_front/000000_lcam_front_depth.png",
    patterns={
        "image": rf"image_{_CAMERA}/(?P<frame>\d+)_(?P=camera)\.(?:png|jpg)",
        "depth": rf"depth_{_CAMERA}/(?P<frame>\d+)_(?P=camera)_depth\.(?:npy|png)",
        "poses": rf"pose_{_CAMERA}\.txt",
    },
    recording_key=_recording_key,
    depth_format=DepthFormat(units=1, sky=1000),  # its sky is a dome some kilometres away
    ground_truth="rendered",
    cameras=_cameras,
    poses=_poses,
    depth=by_file("depth", _read_depth),
)
