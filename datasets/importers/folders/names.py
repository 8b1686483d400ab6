"""What the names of a user's files and folders say about them."""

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
    return _WORD.findall(text.lower())


def tidy(path: Path) -> Path:
    """Absolute and without "..", but with its links kept."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def readable(name: str) -> str:
    """As text that can be stored. A byte of a file's name that is not UTF-8 becomes `%e9`."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:x}", name)


def parts_under(path: Path, root: Path) -> tuple[str, ...]:
    """The folders below the root, and the file's stem. Of a file elsewhere, only its stem."""
    parts, depth = path.parts, len(root.parts)
    return (*(parts[depth:-1] if parts[:depth] == root.parts else ()), path.stem)


def key_of(parts: Sequence[str], without: Set[str] = frozenset()) -> tuple[str, ...]:
    """What the files of one frame have in common: their words, but for "rgb" and the like."""
    return tuple(
        w for w in split_words(" ".join(parts)) if w not in ROLE_WORDS and w not in without
    )


@lru_cache(maxsize=1024)
def only_says_role(name: str) -> bool:
    return set(split_words(name)) <= ROLE_WORDS


def place_of(image: Path, root: Path) -> tuple[str, ...]:
    """The folders between the root and an image, but for those that only say "images"."""
    return tuple(name for name in parts_under(image, root)[:-1] if not only_says_role(name))


def only_counts(name: str) -> bool:
    """As `0007` and `frame_7` do."""
    return all(map(str.isdecimal, key_of([name])))


def without_cameras(place: Sequence[str]) -> tuple[str, ...]:
    """The part of a place that all cameras of a recording share: `walk/left` becomes `walk`."""
    shared = []
    for name in place:
        rest, cameras = _CAMERA.subn("", name.lower())
        if rescan := _RESCAN.fullmatch(name):
            shared.append(rescan[1])
        elif not set(split_words(rest)) <= _CAMERA_WORDS:
            shared.append("_".join(split_words(rest)) if cameras else name)
    return tuple(shared)


def time_of(stem: str) -> float | None:
    """In seconds, if a file is named by the time at which it was taken."""
    if counted := _COUNTED_TIME.fullmatch(stem):
        return int(counted[1]) / 1e6
    found = _TIME.findall(stem)
    return seconds(float(found[-1])) if found else None


def seconds(time: float) -> float:
    """Since 1970, whether it was counted in seconds, milli-, micro- or nanoseconds."""
    return next((time / unit for unit in (1, 1e3, 1e6) if time / unit < 1e11), time / 1e9)


def split_named(folder: str) -> str | None:
    """`test` and `test_images` name a split. `test track` does not."""
    rest = [word for word in split_words(folder) if word not in _SPLIT_FILLERS]
    return _SPLITS.get(rest[0]) if len(rest) == 1 else None


def mentions_split(folder: str) -> bool:
    return not _SPLITS.keys().isdisjoint(split_words(folder))


def split_of_list(listing: Path) -> str | None:
    """As in `train.txt` and `eigen_test_files_with_gt.txt`."""
    rest = [word for word in split_words(listing.stem) if word not in _LIST_FILLERS]
    return _SPLITS.get(rest[-1]) if rest else None


def split_of_root(root: Path) -> str | None:
    """The split that an imported folder is, or lies in.

    People keep all kinds of things in a folder named `test`, so one further up counts only
    if it lies beside another split's.
    """
    if root.name.lower() in _SPLITS:
        return _SPLITS[root.name.lower()]
    for folder in [root, *root.parents][:3]:
        if split := split_named(folder.name):
            beside = {split_named(each.name) for each in folder.parent.iterdir() if each.is_dir()}
            return split if beside - {split, None} else None
    return None
