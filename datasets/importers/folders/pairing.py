"""Telling a folder's images from its depth maps, and pairing them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ....core.arrays import Array
from ....core.depth_files import DEPTH_SUFFIXES
from ....core.errors import DepthcueError
from ....core.files import natural_order
from ....core.images import IMAGE_SUFFIXES, read_header, read_npy
from ....core.text import read_entries
from .names import (
    DEPTH_WORDS,
    IMAGE_WORDS,
    ROLE_WORDS,
    absolute_path,
    frame_key,
    parts_under,
    split_words,
    timestamp_in,
    to_seconds,
)

SUFFIXES = {*IMAGE_SUFFIXES, *DEPTH_SUFFIXES, ".pgm"}
MAX_SECONDS_APART = 0.02  # as in TUM's benchmark
_IMAGE_OR_DEPTH_WORDS = DEPTH_WORDS | IMAGE_WORDS
_REGISTERED_WORDS = {"aligned", "align", "registered", "transformed", "to"}
_MAX_COMPARISONS = 100  # among the files in one folder that have the same numbers
_PATH = rf"""["']?(.+?(?:{"|".join(map(re.escape, sorted(SUFFIXES)))}))["']?"""
_LINE = re.compile(rf"{_PATH}(?:[\s,;]+(?:{_PATH}|none)(?:[\s,;].*)?|[\s,;\d.\"]*)", re.IGNORECASE)
_TIMED = re.compile(r"""(\d+(?:[.,]\d+)?)["']?[\s,;]+["']?(.+)""")
_LIST_FORMAT_HELP = "Write an image's path and its depth's path on each line."


@dataclass(frozen=True)
class Pairs:
    """The images of a folder, with their depth maps."""

    depth_of: dict[Path, Path | None]  # by image, in order
    unpaired_depth: list[Path] = field(default_factory=list)
    missing: list[Path] = field(default_factory=list)  # listed, but not there
    times: dict[Path, float] = field(default_factory=dict)  # in seconds, where a list gives them
    unregistered: Set[Path] = frozenset()  # ignored in favour of their aligned versions


def pair_by_name(files: Iterable[Path], root: Path, depth_root: Path | None) -> Pairs:
    """Pair the images and depth maps among `files`, which are under `root` or `depth_root`.

    Files belong together if their paths match apart from words such as "rgb" and "depth". The rest
    are paired if one path only adds words to the other, as `raw_depth` does, or else by time.
    """
    files = set(files)
    times = _listed_times(path for path in files if path.name.lower() in ("rgb.txt", "depth.txt"))
    files = {path for path in files if path.suffix.lower() in SUFFIXES}
    if depth_root and depth_root != root:
        maps = {path for path in files if path.is_relative_to(depth_root)}
        maps -= {path for path in maps if root.is_relative_to(depth_root) and root in path.parents}
        files = maps | {path for path in files - maps if not _is_named_depth(path, root)}
    else:
        maps = {path for path in files if _is_depth(path, root, files)}
    parts = {path: parts_under(path, root) for path in sorted(files - maps, key=natural_order)}
    parts |= {path: parts_under(path, depth_root or root) for path in sorted(maps, key=str)}
    unregistered = _unregistered(parts, maps)
    parts = {path: each for path, each in parts.items() if path not in unregistered}
    images = [path for path in parts if path not in maps]

    depth_of: dict[Path, Path | None] = dict.fromkeys(images)
    image_of: dict[Path, Path] = {}
    for rule in _by_key, _by_added_words, _by_time:
        # Files that have a time in TUM's lists are paired only by that time.
        taken = {*image_of, *image_of.values(), *(() if rule is _by_time else times)}
        if rule is _by_added_words:  # or `depth_filled` would fill the gaps in `depth`
            paired_folders = {image.parent for image in image_of.values()}
            taken |= {image for image in images if image.parent in paired_folders}
        unpaired = {path: each for path, each in parts.items() if path not in taken}
        for image, depth in rule(unpaired, maps, times):
            previous = image_of.setdefault(depth, image), depth_of[image] or depth
            if previous != (image, depth):
                names = ", ".join(map(str, dict.fromkeys([image, *previous, depth])))
                raise DepthcueError(
                    f"It is not clear which of these belong together: {names}.",
                    "Move the extra files away, pass the depth's folder to --depth, or list the "
                    "pairs in a file and pass it to --list.",
                )
            depth_of[image] = depth
    unused = sorted(maps - image_of.keys() - unregistered)
    return Pairs(depth_of, unused, times=times, unregistered=unregistered)


def pair_by_list(listing: Path, root: Path, depth_root: Path | None) -> Pairs:
    """Read the pairs from a list. A time may precede each path, as in TUM's `associations.txt`."""
    pairs = Pairs({})
    for image_name, depth_name in read_entries(listing, _parse, _LIST_FORMAT_HELP):
        image, time = _find(root, image_name)
        depth = _find(depth_root or root, depth_name)[0] if depth_name else None
        pairs.missing.extend(path for path in (image, depth) if path and not path.is_file())
        depth = depth if depth and depth.is_file() else None
        if image.is_file() and pairs.depth_of.setdefault(image, depth) != depth:
            raise DepthcueError(
                f"{listing} lists two different depth maps for {image_name}.",
                "Remove one of those lines.",
            )
        if time is not None:
            pairs.times[image] = time
    return pairs


def nearest_in_time(asked: Sequence[float], known: Sequence[float]) -> tuple[Array, Array]:
    """For each `asked` time, return the index of the nearest `known` one and its distance."""
    order = np.argsort(known)
    ordered = np.asarray(known)[order]
    nearest = np.searchsorted(ordered[:-1] + np.diff(ordered) / 2, asked)
    return order[nearest], np.abs(ordered[nearest] - asked)


_Parts = Mapping[Path, tuple[str, ...]]
_Found = Iterator[tuple[Path, Path]]


def _group_by_key[Key](
    keys: Mapping[Path, Key], maps: set[Path]
) -> list[tuple[list[Path], list[Path]]]:
    """Return the images and the depth maps of each key that has both."""
    groups: dict[Key, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for path, key in keys.items():
        groups[key][path in maps].append(path)
    return [each for each in groups.values() if all(each)]


def _unregistered(parts: _Parts, maps: set[Path]) -> set[Path]:
    """Find the files to ignore because a version that is aligned to the other camera exists.

    Usually those are the depth camera's raw maps. If only the colour was aligned to the depth, they
    are the original images.
    """
    kinds: dict[tuple[str, ...], dict[tuple[bool, bool], list[Path]]] = {}
    for path, each in parts.items():
        name = [word for word in split_words(each[-1]) if not word.isdecimal()]
        words = frame_key([*each[:-1], *name])
        kind = tuple(word for word in words if word not in _REGISTERED_WORDS)
        is_aligned = not {*words}.isdisjoint(_REGISTERED_WORDS - {"to"})
        kinds.setdefault(kind, {}).setdefault((path in maps, is_aligned), []).append(path)
    found = set()
    for files in kinds.values():
        raw_maps, raw_images = files.get((True, False), []), files.get((False, False), [])
        if (True, True) in files:
            found |= {*raw_maps, *(files.get((False, True), []) if raw_images else [])}
        elif (False, True) in files and raw_maps:
            found |= {*raw_images}
    return found


def _by_key(parts: _Parts, maps: set[Path], _: object) -> _Found:
    for images, depths in _group_by_key(
        {path: frame_key(each) for path, each in parts.items()}, maps
    ):
        yield from ((image, depth) for image in images[:2] for depth in depths[:2])


def _by_added_words(parts: _Parts, maps: set[Path], _: object) -> _Found:
    keys = {
        path: (_recording(each), *(int(w) for w in split_words(each[-1]) if w.isdecimal()))
        for path, each in parts.items()
    }
    for images, depths in _group_by_key(keys, maps):
        if len(images) * len(depths) <= _MAX_COMPARISONS:
            words = {path: _other_words(parts[path]) for path in images + depths}
            yield from (
                (image, depth)
                for image in images
                for depth in depths
                if words[image] <= words[depth] or words[depth] <= words[image]
            )


def _by_time(parts: _Parts, maps: set[Path], listed: Mapping[Path, float]) -> _Found:
    times = {p: at for p in parts if (at := listed.get(p, timestamp_in(p.stem))) is not None}
    keys = {path: _recording(parts[path]) for path in times}
    for images, depths in _group_by_key(keys, maps):
        # Cameras can be told apart only if their names match, as in `rgb_left` and `depth_left`.
        cameras = {path: frozenset(_other_words(parts[path])) for path in images + depths}
        for camera_images, camera_maps in _group_by_key(cameras, maps) or [(images, depths)]:
            ours, theirs = (
                [times[each] for each in camera_images],
                [times[each] for each in camera_maps],
            )
            (depth_of, apart), (image_of, _) = (
                nearest_in_time(ours, theirs),
                nearest_in_time(theirs, ours),
            )
            for k, image in enumerate(camera_images):
                if apart[k] <= MAX_SECONDS_APART and image_of[depth_of[k]] == k:
                    yield image, camera_maps[depth_of[k]]


def _recording(parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.lower() for name in parts[:-1] if ROLE_WORDS.isdisjoint(split_words(name)))


def _other_words(parts: tuple[str, ...]) -> set[str]:
    """Return the words of a path other than its recording's name and the frame's number."""
    folders = [name for name in parts[:-1] if not ROLE_WORDS.isdisjoint(split_words(name))]
    return {*frame_key(folders), *(word for word in frame_key(parts[-1:]) if not word.isdecimal())}


def _listed_times(lists: Iterable[Path]) -> dict[Path, float]:
    """Read the files' times from TUM's `rgb.txt` and `depth.txt`, in folders that have both."""
    times, by_folder = {}, defaultdict(list)
    for path in lists:
        by_folder[path.parent].append(path)
    for listing in (path for both in by_folder.values() if len(both) == 2 for path in both):
        for name, _ in read_entries(listing, _parse, "Write a time and a path on each line."):
            path, time = _find(listing.parent, name)
            if time is not None:
                times[path] = time
    return times


def _parse(line: str) -> tuple[str, str | None] | None:
    match = _LINE.fullmatch(line.replace("\\", "/")) if len(line) < 1000 else None
    if match is None:
        return None
    first, second = match[1].strip(), match[2] and match[2].strip()
    is_depth_first = second and DEPTH_WORDS.intersection(split_words(first)).difference(
        split_words(second)
    )
    return (second, first) if is_depth_first else (first, second)


def _find(root: Path, name: str) -> tuple[Path, float | None]:
    """Resolve a list's entry to its file, and to the time before the name if there is one."""
    if not (root / name).is_file() and (timed := _TIMED.fullmatch(name)):
        return _find(root, timed[2])[0], to_seconds(float(timed[1].replace(",", ".")))
    # BTS's lists begin with a slash that does not mean the file system's root.
    path = root / name if (root / name).is_file() else root / name.lstrip("/")
    return (absolute_path(path) if ".." in path.parts else path), None


def _is_depth(path: Path, root: Path, files: set[Path]) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return read_npy(path, lazily=True).squeeze().ndim == 2
    if suffix in (".pfm", ".exr"):
        return True
    if (is_named := _is_named_depth(path, root)) is not None:
        return is_named
    is_beside_a_photo = suffix == ".png" and path.with_suffix(".jpg") in files
    return is_beside_a_photo or read_header(path).is_deep


def _is_named_depth(path: Path, root: Path) -> bool | None:
    """Decide by the innermost name with a role, so `depth_data/rgb/1.png` is an image."""
    for name in reversed(parts_under(path, root)):
        if roles := _IMAGE_OR_DEPTH_WORDS.intersection(split_words(name)):
            return bool(roles & DEPTH_WORDS)
    return None
