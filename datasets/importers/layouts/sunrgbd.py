"""SUN RGB-D: a folder for each frame, from four kinds of depth camera."""

import re
from pathlib import Path

import numpy as np

from ....core.errors import DepthcueError
from ....core.images import read_unchanged
from ..depth_forms import DepthForm
from ..encodings import looks_rotated, read_rotated
from .layout import Files, Layout, Where, by_file, camera_files

_SPLIT_FILE = "allsplit.mat"
_FRAME = re.compile(r"/((kv1|kv2|realsense|xtion)/[^/]+/.+?)/*$", re.IGNORECASE)


def _where(files: Files) -> Where:
    """Frames do not name their rooms, so a sensor's collection counts as a scene."""
    match = _FRAME.search(files.home.as_posix())
    if not match:
        return Where("sunrgbd", "sunrgbd", "test")
    training = files.tables.get(_SPLIT_FILE, ())
    split = "train" if match[1].lower() in training else "test"
    if not training and "/nyudata/" in match[1].lower():
        split = "from-nyu"  # many of them are training frames there
    scene = f"sunrgbd/{'/'.join(match[1].split('/')[:2])}" + f"/{split}" * bool(training)
    return Where(scene, f"sunrgbd/{match[1].rpartition('/')[0]}", split)


def _read_split(path: Path) -> set[str]:
    """The training frames, by their path from the sensor's folder on."""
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
    """Users' own folders are named `image` and `depth` too."""
    home = depth.parents[1]
    if not (home / "image").is_dir():
        return False
    marks = [(home / name).exists() for name in ("depth_bfx", "scene.txt", "fullres", "extrinsics")]
    if marks[0] or sum(marks) > 1 or _FRAME.search(home.as_posix()):
        return len([*depth.parent.glob("*.png")]) == 1
    is_alone = (home / "intrinsics.txt").is_file() and len([*depth.parent.glob("*.png")]) == 1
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
    where=_where,
    form=DepthForm(units=1000, holes=8001),
    ground_truth="raw",
    cameras=camera_files,
    depth=by_file("depth", read_rotated),
    tables={_SPLIT_FILE: _read_split},
    confirm=_is_a_frame,
    farthest=8,
    note=f"The toolbox's {_SPLIT_FILE} gives the official split. Without it, frames go to `test`, "
    "and those of kv1/NYUdata, which NYU has too, to `from-nyu`.",
)
