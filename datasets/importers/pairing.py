"""Which of a folder's files are images, which are depth, and which belong together."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ...core.depth_files import DEPTH_SUFFIXES
from ...core.errors import DepthcueError
from ...core.files import files_under, natural_order
from ...core.images import IMAGE_SUFFIXES, read_header, read_npy
from ...core.text import read_entries

_DEPTH_WORDS = {"depth", "depths", "disp", "disparity", "gt", "groundtruth"}
_ROLE_WORDS = _DEPTH_WORDS | {"rgb", "image", "images", "img", "imgs", "im", "sync", "map", "maps"}
_ROLE_WORDS |= {"color", "colors", "colour", "colours", "photo", "photos", "frame", "frames"}
_SUFFIXES = {*IMAGE_SUFFIXES, *DEPTH_SUFFIXES}
_PATH = rf"""["']?(.+?(?:{"|".join(map(re.escape, sorted(_SUFFIXES)))}))["']?"""
_LINE = re.compile(rf"{_PATH}(?:[\s,;]+(?:{_PATH}|none)(?:[\s,;].*)?|[\s,;\d.\"]*)", re.IGNORECASE)


@dataclass(frozen=True)
class Pairs:
    depth_of: dict[Path, Path | None]  # by image, in order
    unpaired_depth: list[Path]
    missing: list[Path]  # listed, but not there


def words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", text.lower())


def place_of(image: Path, root: Path) -> tuple[str, ...]:
    """The folders between the root and an image, but for those that only say "images"."""
    folders = image.parent.relative_to(root).parts if image.is_relative_to(root) else ()
    return tuple(name for name in folders if not set(words(name)) <= _ROLE_WORDS)


def pair_by_name(root: Path, depth_root: Path | None) -> Pairs:
    """Files belong together if their paths agree but for words such as "rgb" and "depth"."""
    files = {path for path in files_under(root) if path.suffix.lower() in _SUFFIXES}
    if depth_root:
        under = {p for p in files_under(depth_root) if p.suffix.lower() in _SUFFIXES}
        maps = {p for p in under if depth_root != root or _is_depth(p, root, files)}
    else:
        maps = {path for path in files if _is_depth(path, root, files)}
    by_key: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in sorted(maps):
        by_key[_key(path, depth_root or root)].append(path)
    depth_of: dict[Path, Path | None] = {}
    image_of: dict[Path, Path] = {}
    for image in sorted(files - maps, key=natural_order):
        fitting = by_key.get(_key(image, root), [])
        rival = fitting and image_of.setdefault(fitting[0], image)
        if len(fitting) > 1 or (fitting and rival != image):
            names = ", ".join(map(str, dict.fromkeys([image, rival, *fitting])))
            raise DepthcueError(
                f"It is not clear which of these belong together: {names}.",
                "Move the others away, or name the pairs in a file: --list.",
            )
        depth_of[image] = fitting[0] if fitting else None
    return Pairs(depth_of, sorted(maps - image_of.keys()), [])


def pair_by_list(listing: Path, root: Path, depth_root: Path | None) -> Pairs:
    form = "Write an image's path and its depth's path on each line."
    depth_of: dict[Path, Path | None] = {}
    missing = []
    for image_name, depth_name in read_entries(listing, _parse, form):
        image, depth = _find(root, image_name), depth_name and _find(depth_root or root, depth_name)
        missing += [path for path in (image, depth) if path and not path.is_file()]
        depth = depth if depth and depth.is_file() else None
        if image.is_file() and depth_of.setdefault(image, depth) != depth:
            raise DepthcueError(f"{listing} gives {image_name} two depth maps.", "Keep one line.")
    return Pairs(depth_of, [], missing)


def _parse(line: str) -> tuple[str, str | None] | None:
    match = _LINE.fullmatch(line.replace("\\", "/")) if len(line) < 1000 else None
    if match is None:
        return None
    first, second = match[1].strip(), match[2] and match[2].strip()
    is_depth_first = second and _DEPTH_WORDS.intersection(words(first)).difference(words(second))
    return (second, first) if is_depth_first else (first, second)


def _find(root: Path, name: str) -> Path:
    """BTS's lists begin with a slash that does not mean the file system's root."""
    return root / name if (root / name).is_file() else root / name.lstrip("/")


def _is_depth(path: Path, root: Path, files: set[Path]) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return read_npy(path, lazily=True).squeeze().ndim == 2
    if suffix in (".pfm", ".exr"):
        return True
    # The innermost name that says anything decides: depth_data/rgb/1.png is an image.
    for name in reversed(path.relative_to(root).parts):
        if roles := _ROLE_WORDS.intersection(words(name)) - {"frame", "frames", "sync"}:
            return bool(roles & _DEPTH_WORDS)
    is_beside_a_photo = suffix == ".png" and path.with_suffix(".jpg") in files
    return is_beside_a_photo or read_header(path).is_deep


def _key(path: Path, root: Path) -> tuple[str, ...]:
    named = words(str(path.relative_to(root).with_suffix("")))
    return tuple(word for word in named if word not in _ROLE_WORDS)
