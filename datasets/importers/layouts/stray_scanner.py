"""Stray Scanner, an app that records an iPhone's video and lidar."""

from dataclasses import replace

import numpy as np

from ....core.arrays import Pose, Size
from ....core.depth_files import read_depth_file
from ....core.geometry import Intrinsics
from ....core.video import Video
from ..cameras.lenses import Lens
from ..cameras.text import quaternion_poses, read_camera, read_numbers
from ..depth_forms import DepthForm
from ..sources import Source
from .layout import Files, Layout, by_file, own_recording

_CAMERA_SIZE = 1440, 1920  # that its matrix is for


def _regroup(files: list[Files]) -> list[Files]:
    """A depth map has the number of its frame in the video."""
    videos = {each.home: Video(each.paths["image"]) for each in files if not each.frame}
    return [
        replace(each, video=videos.get(each.home))
        for each in files
        if each.frame and (each.home not in videos or int(each.frame) < len(videos[each.home]))
    ]


def _image(files: Files) -> Source:
    return Source.frame(files.video or Video(files.paths["image"]), int(files.frame))


def _size(files: Files) -> Size:
    height, width, _ = _image(files).read().shape
    return height, width


def _cameras(frames: list[Files], size: Size) -> list[Intrinsics | None]:
    file = frames[0].paths.get("camera")
    lens = file and Lens(read_camera(file), file)
    return [lens.for_image(size, _CAMERA_SIZE) if lens else None] * len(frames)


def _poses(frames: list[Files]) -> list[Pose | None]:
    """Each line has a time, a frame, a position and a quaternion. Later versions add more."""
    file = frames[0].paths.get("poses")
    lines = read_numbers(file, "Use the file as the app wrote it.") if file else []
    rows = np.reshape([line[:9] for line in lines if len(line) >= 9], (-1, 9))
    poses = dict(zip(rows[:, 1], quaternion_poses(rows[:, 2:]), strict=True))
    return [poses.get(int(each.frame)) for each in frames]


STRAY_SCANNER = Layout(
    name="stray-scanner",
    title="Stray Scanner",
    example="depth/000000.png, beside rgb.mp4 and camera_matrix.csv",
    patterns={
        "image": r"rgb\.mp4",
        "depth": r"depth/(?P<frame>\d+)\.(?:png|npy)",
        "mask": r"confidence/(?P<frame>\d+)\.(?:png|npy)",
        "camera": r"camera_matrix\.csv",
        "poses": r"odometry\.csv",
    },
    where=own_recording,
    form=DepthForm(units=1000, holes=65535),
    ground_truth="phone-lidar",
    cameras=_cameras,
    poses=_poses,
    depth=by_file("depth", read_depth_file),
    image=_image,
    size=_size,
    regroup=_regroup,
    confirm=lambda depth: all(
        (depth.parents[1] / name).is_file() for name in ("rgb.mp4", "camera_matrix.csv")
    ),
)
