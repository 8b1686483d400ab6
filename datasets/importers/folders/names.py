"""Inferring roles, cameras, times and splits from the names of a user's files and folders."""

import os
import re
from collections.abc import Sequence, Set
from functools import lru_cache
from pathlib import Path

DEPTH_WORDS = {"depth", "depths", "depthmap", "depthmaps", "disp", "disparity", "gt", "groundtruth"}
IMAGE_WORDS = {"rgb", "image", "images", "img", "imgs", "im", "photo", "photos", "map", "maps"}
IMAGE_WORDS |= {"color", "colors", "colour", "colours"}
ROLE_WORDS = DEPTH_WORDS | IMAGE_WORDS | {"frame", "frames", "sync"}

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(["val", "valid", "validation"], "val")
_SPLIT_FILLERS = ROLE_WORDS | {"set", "data", "split"}
_LIST_FILLERS = _SPLIT_FILLERS | {"file", "files", "list", "pairs", "with"}
_WORD = re.compile(r"[^\W\d_]+|\d+")
_CAMERA = re.compile(
    r"(?<![a-z])(left|right|[lr]cam|(cam|camera|view|sensor|kinect|realsense)[ _-]?\d+"
    r"|(cam|camera)[ _-][a-z]|(image|img|rgb|colou?r)[ _-]?\d\d?)(?![a-z\d])"
)
_CAMERA_WORDS = ROLE_WORDS | {"cam", "camera", "front", "back", "rear", "side", "top", "bottom"}
_CAMERA_WORDS |= {"center", "centre", "middle", "l", "r"}
_RESCAN = re.compile(r"(scene\d{4})_\d\d")  # ScanNet's scans of one room
_TIME = re.compile(r"\d+\.\d{3,}|\d{13,}")
_COUNTED_TIME = re.compile(r"\d{7}-(\d{12})")  # Redwood's and SUN3D's microseconds


def split_words(text: str) -> list[str]:
    """Split a name into lower-case words and numbers: "RGB_07" gives ["rgb", "07"]."""
    return _WORD.findall(text.lower())


def absolute_path(path: Path) -> Path:
    """Make a path absolute and remove "..", without resolving symbolic links."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def escape_non_utf8(name: str) -> str:
    """Make a file name storable, by writing bytes that are not UTF-8 like `%e9`."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:x}", name)


def parts_under(path: Path, root: Path) -> tuple[str, ...]:
    """Return a file's folders below `root` and its stem, or just the stem if it is elsewhere."""
    parts, depth = path.parts, len(root.parts)
    return (*(parts[depth:-1] if parts[:depth] == root.parts else ()), path.stem)


def frame_key(parts: Sequence[str], without: Set[str] = frozenset()) -> tuple[str, ...]:
    """Return the words that all files of a frame share, which excludes "rgb" and the like."""
    return tuple(
        w for w in split_words(" ".join(parts)) if w not in ROLE_WORDS and w not in without
    )


@lru_cache(maxsize=1024)
def is_role_name(name: str) -> bool:
    """Whether a name, such as `rgb` or `depth_maps`, only says what kind of file it holds."""
    return set(split_words(name)) <= ROLE_WORDS


def scene_folders(image: Path, root: Path) -> tuple[str, ...]:
    """List the folders between `root` and an image, except those named like `images`."""
    return tuple(name for name in parts_under(image, root)[:-1] if not is_role_name(name))


def is_counter_name(name: str) -> bool:
    """Whether a name is only a number, like `0007` or `frame_7`."""
    return all(map(str.isdecimal, frame_key([name])))


def strip_camera_names(folders: Sequence[str]) -> tuple[str, ...]:
    """Remove the cameras from a list of folders, so that `walk/left` becomes `walk`."""
    shared = []
    for name in folders:
        rest, cameras = _CAMERA.subn("", name.lower())
        if rescan := _RESCAN.fullmatch(name):
            shared.append(rescan[1])
        elif not set(split_words(rest)) <= _CAMERA_WORDS:
            shared.append("_".join(split_words(rest)) if cameras else name)
    return tuple(shared)


def timestamp_in(stem: str) -> float | None:
    """Return the time in seconds, if a file is named by when it was taken."""
    if counted := _COUNTED_TIME.fullmatch(stem):
        return int(counted[1]) / 1e6
    found = _TIME.findall(stem)
    return to_seconds(float(found[-1])) if found else None


def to_seconds(time: float) -> float:
    """Convert a Unix time in seconds, milliseconds, microseconds or nanoseconds to seconds."""
    return next((time / unit for unit in (1, 1e3, 1e6) if time / unit < 1e11), time / 1e9)


def split_named(folder: str) -> str | None:
    """Return the split that a folder is named for: `test_images` is, but `test track` is not."""
    rest = [word for word in split_words(folder) if word not in _SPLIT_FILLERS]
    return _SPLITS.get(rest[0]) if len(rest) == 1 else None


def mentions_split(folder: str) -> bool:
    return not _SPLITS.keys().isdisjoint(split_words(folder))


def split_of_list(listing: Path) -> str | None:
    """Return the split in a list's name, as in `eigen_test_files_with_gt.txt`."""
    rest = [word for word in split_words(listing.stem) if word not in _LIST_FILLERS]
    return _SPLITS.get(rest[-1]) if rest else None


def split_of_root(root: Path) -> str | None:
    """Return the split that an imported folder is named for, or lies in.

    People keep all kinds of things in folders named `test`, so a parent folder counts only if the
    folder of another split is beside it.
    """
    if root.name.lower() in _SPLITS:
        return _SPLITS[root.name.lower()]
    for folder in [root, *root.parents][:3]:
        if split := split_named(folder.name):
            beside = {split_named(each.name) for each in folder.parent.iterdir() if each.is_dir()}
            return split if beside - {split, None} else None
    return None
