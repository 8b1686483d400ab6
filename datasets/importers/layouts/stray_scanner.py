"""Stray Scanner, an app that records an iPhone's video and lidar."""

from dataclasses import replace

import numpy as np

from ....core.arrays import Pose, Size
from ....core.depth_files import read_depth_file
from ....core.geometry import Intrinsics
from ....core.video import Video
from ..cameras.intrinsics import CameraSpec
from ..cameras.parsing import quaternion_poses, read_camera, read_numbers
from ..depth_formats import DepthFormat
from ..sources import Source
from .layout import FrameFiles, Layout, by_file, recording_per_folder

_CAMERA_SIZE = 1440, 1920  # the image size that camera_matrix.csv is for


def _regroup(files: list[FrameFiles]) -> list[FrameFiles]:
    """Attach the video to each depth map, which is named by its frame's number in it."""
    videos = {each.folder: Video(each.paths["image"]) for each in files if not each.frame}
    return [
        replace(each, video=videos.get(each.folder))
        for each in files
        if each.frame and (each.folder not in videos or int(each.frame) < len(videos[each.folder]))
    ]


def _image(files: FrameFiles) -> Source:
    return Source.frame(files.video or Video(files.paths["image"]), int(files.frame))


def _size(files: FrameFiles) -> Size:
    height, width, _ = _image(files).read().shape
    return height, width


def _cameras(frames: list[FrameFiles], size: Size) -> list[Intrinsics | None]:
    file = frames[0].paths.get("camera")
    spec = file and CameraSpec(read_camera(file), file)
    return [spec.for_image(size, _CAMERA_SIZE) if spec else None] * len(frames)


def _poses(frames: list[FrameFiles]) -> list[Pose | None]:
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
    recording_key=recording_per_folder,
    depth_format=DepthFormat(units=1000, holes=65535),
    ground_truth="phone-lidar",
    cameras=_cameras,
    poses=_poses,
    depth=by_file("depth", read_depth_file),
    image=_image,
    size=_size,
    regroup=_regroup,
    is_match=lambda depth: all(
        (depth.parents[1] / name).is_file() for name in ("rgb.mp4", "camera_matrix.csv")
    ),
)
