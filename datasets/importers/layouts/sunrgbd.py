"""SUN RGB-D: a folder for each frame, from four kinds of depth camera."""

import re
from pathlib import Path

import numpy as np

from ....core.errors import DepthcueError
from ....core.images import read_unchanged
from ..depth_formats import DepthFormat
from ..encodings import looks_rotated, read_rotated
from .layout import FrameFiles, Layout, RecordingKey, by_file, camera_files

_SPLIT_FILE = "allsplit.mat"
_FRAME = re.compile(r"/((kv1|kv2|realsense|xtion)/[^/]+/.+?)/*$", re.IGNORECASE)


def _recording_key(files: FrameFiles) -> RecordingKey:
    """Frames do not name their rooms, so each sensor's collection counts as one scene."""
    match = _FRAME.search(files.folder.as_posix())
    if not match:
        return RecordingKey("sunrgbd", "sunrgbd", "test")
    training = files.tables.get(_SPLIT_FILE, ())
    split = "train" if match[1].lower() in training else "test"
    if not training and "/nyudata/" in match[1].lower():
        split = "from-nyu"  # many of these are NYU's training frames
    scene = f"sunrgbd/{'/'.join(match[1].split('/')[:2])}" + f"/{split}" * bool(training)
    return RecordingKey(scene, f"sunrgbd/{match[1].rpartition('/')[0]}", split)


def _read_split(path: Path) -> set[str]:
    """Read the training frames' paths, starting at the sensor's folder."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        folders = loadmat(path, simplify_cells=True)["alltrain"]
    except OSError, KeyError, ValueError, NotImplementedError, MatReadError:
        raise DepthcueError(
            f"{path} is not SUN RGB-D's split.", "Take it from SUNRGBDtoolbox/traintestSUNRGBD."
        ) from None
    return {match[1].lower() for each in np.ravel(folders) if (match := _FRAME.search(str(each)))}


def _is_a_frame(depth: Path) -> bool:
    """Tell SUN RGB-D's frames from users' own folders, which are also named `image` and `depth`."""
    folder = depth.parents[1]
    if not (folder / "image").is_dir():
        return False
    marks = [
        (folder / name).exists() for name in ("depth_bfx", "scene.txt", "fullres", "extrinsics")
    ]
    if marks[0] or sum(marks) > 1 or _FRAME.search(folder.as_posix()):
        return len([*depth.parent.glob("*.png")]) == 1
    is_alone = (folder / "intrinsics.txt").is_file() and len([*depth.parent.glob("*.png")]) == 1
    return is_alone and looks_rotated(read_unchanged(depth))


SUNRGBD = Layout(
    name="sunrgbd",
    title="SUN RGB-D",
    example="kv2/kinect2data/FRAME/depth/0000103.png",
    patterns={
        "image": r"image/[^/]+\.jpg",
        "depth": r"depth/[^/]+\.png",
        "camera": r"intrinsics\.txt",
    },
    recording_key=_recording_key,
    depth_format=DepthFormat(units=1000, holes=8001),
    ground_truth="raw",
    cameras=camera_files,
    depth=by_file("depth", read_rotated),
    tables={_SPLIT_FILE: _read_split},
    is_match=_is_a_frame,
    farthest=8,
    note=f"The toolbox's {_SPLIT_FILE} gives the official split. Without it, the frames go to "
    "`test`, except that those in kv1/NYUdata, which come from NYU Depth v2, go to `from-nyu`.",
)
