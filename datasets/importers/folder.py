"""A user's own images, with or without depth, or a video."""

import hashlib
import os
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...core.arrays import Rgb, Size
from ...core.cluster import Cluster
from ...core.errors import DepthcueError
from ...core.files import fingerprint
from ...core.images import read_header, read_npy, read_rgb
from ...core.video import Video
from ..frames import SKY, SequenceInfo
from ..protocols import protocol_facts
from ..store import Location
from . import pairing
from .copying import DEFAULTS, Imported, Options, store
from .sources import Found, FrameSources, SequenceSources, Source, require_pairs
from .units import FolderSettings, check_unit, read_depth

_SPLIT_FOLDERS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_FOLDERS |= dict.fromkeys(["val", "valid", "validation"], "val")


_MARKED_BYTES = 2**16
_PLAIN = FolderSettings()


def import_folder(
    source: Path, dataset: Location, settings: FolderSettings = _PLAIN, options: Options = DEFAULTS
) -> Imported:
    """Each folder of images is a scene. Folders named train, val and test settle the splits."""
    root = Path(os.path.abspath(source))  # noqa: PTH100 - it tidies ".." and keeps links
    if root.is_file():
        if settings.depth or settings.depth_scale or settings.listing:
            raise DepthcueError(
                "A video is imported without depth.", "Save its frames as images first."
            )
        # A video can only be read from its start, so one process does it all.
        here = replace(options, cluster=Cluster(workers=1))
        return store(Found([_video_sequence(root, settings)]), dataset, here)
    depth_root = settings.depth and Path(os.path.abspath(settings.depth))  # noqa: PTH100
    if settings.listing:
        pairs = pairing.pair_by_list(settings.listing, root, depth_root)
    else:
        pairs = pairing.pair_by_name(root, depth_root)
    maps = [path for path in pairs.depth_of.values() if path]
    if pairs.missing and not maps:
        raise DepthcueError(
            f"The files of {settings.listing} are missing, such as {pairs.missing[0]}.",
            "Name the folder that its paths start from.",
        )
    if not pairs.depth_of or pairs.unpaired_depth or depth_root or settings.depth_scale:
        fixes = (
            "Name the folder that holds the images.",
            "Give images and depth the same names, or name the pairs in a file: --list.",
        )
        counts = len(pairs.depth_of), len(maps) + len(pairs.unpaired_depth), len(maps)
        require_pairs("usable", *counts, (source, depth_root or source), fixes)
    if maps:
        check_unit(maps[len(maps) // 2], settings)
    notes = [
        f"{len(pairs.missing)} listed files are missing, such as {p}." for p in pairs.missing[:1]
    ]
    sequences = _sequences(pairs.depth_of, root, settings)
    found = Found(sequences, len(pairs.unpaired_depth), notes, needs_validation=True)
    return store(found, dataset, options)


def _sequences(
    depth_of: dict[Path, Path | None], root: Path, settings: FolderSettings
) -> list[SequenceSources]:
    groups: dict[tuple[tuple[str, ...], Size], list[Path]] = defaultdict(list)
    scenes: dict[tuple[str, ...], str] = {}
    labels: dict[str, str] = {}  # by first image, so that a copied folder is the same scene
    top = next(
        name for name in (*root.parts[::-1], "images") if pairing.place_of(Path(name, "_"), Path())
    )
    for image, depth in depth_of.items():
        place = pairing.place_of(image, root)
        groups[place, _size(image, has_depth=bool(depth))].append(image)
        if place not in scenes:
            mark = _mark(image)
            scenes[place] = f"{labels.setdefault(mark, place[-1] if place else top)}#{mark}"
    if settings.intrinsics and len({size for _, size in groups}) > 1:
        raise DepthcueError(
            "The images have several sizes, so one set of intrinsics cannot fit them.",
            "Give --fov, or import each camera's folder by itself into the same data set.",
        )
    sequences = []
    for (place, size), images in groups.items():
        maps = [path for image in images if (path := depth_of[image])]
        info = _outline("_".join((top, *place)), scenes[place], size, settings)
        read = partial(read_depth, settings=settings, camera=info.intrinsics)
        if maps:
            info = _with_depth(info, read(maps[0]).dtype.name, settings)
        stereo = settings.baseline, settings.disparity_offset
        frames = [
            FrameSources(
                Path(top, os.path.relpath(image, root)).with_suffix("").as_posix(),
                Source.file(image, _read_image),
                Source.file(path, read) if (path := depth_of[image]) else None,
            )
            for image in images
        ]
        named = [word for word in pairing.words(" ".join(place)) if word in _SPLIT_FOLDERS]
        split = _SPLIT_FOLDERS[named[0]] if named else None
        origin = {"contents": fingerprint([list(map(_mark, images + maps)), stereo])}
        sequences.append(SequenceSources(replace(info, origin=origin), frames, split))
    return sequences


def _with_depth(info: SequenceInfo, dtype: str, settings: FolderSettings) -> SequenceInfo:
    depth_type = dtype if dtype in ("uint8", "uint16") else "float32"
    if not settings.is_metric:  # its largest value is most likely its farthest point, and no sky
        units = 256 if depth_type == "uint16" else 1
        unscaled = replace(info, is_metric=False, ground_truth="unscaled")
        return replace(unscaled, depth_type=depth_type, depth_units=units, sky=settings.sky)
    return replace(
        info,
        depth_type=depth_type,
        depth_units=1 if settings.baseline else settings.units or 1,
        sky=settings.sky or (SKY if depth_type == "uint16" else None),
        ground_truth="stereo" if settings.baseline else "supplied",
    )


def _video_sequence(path: Path, settings: FolderSettings) -> SequenceSources:
    video = Video(path)
    height, width, _ = video.frame(0).shape
    frames = [
        FrameSources(
            f"{path.stem}/{n:06}", Source(f"frame {n} of {path}", partial(video.frame, n)), None
        )
        for n in range(len(video))
    ]
    return SequenceSources(
        _outline(path.stem, f"{path.stem}#{_mark(path)}", (height, width), settings), frames
    )


def _outline(title: str, scene: str, size: Size, settings: FolderSettings) -> SequenceInfo:
    plain = re.sub(r"[^\w-]+", "_", title)[-80:]
    name = f"{plain}.{fingerprint([title, scene])[:6]}.{size[1]}x{size[0]}".lstrip("_-.")
    camera = settings.camera(size)
    facts = protocol_facts(settings.protocol, size)
    return SequenceInfo(
        name, scene, size, "folder", camera, depth_type=None, ground_truth="none", **facts
    )


def _mark(path: Path) -> str:
    """Tells files apart wherever they are copied, by their length and their middle."""
    length = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(0, length - _MARKED_BYTES) // 2)
        return hashlib.sha256(b"%d" % length + file.read(_MARKED_BYTES)).hexdigest()[:8]


def _size(image: Path, has_depth: bool) -> Size:
    if image.suffix.lower() == ".npy":
        height, width, *_ = (*read_npy(image, lazily=True).shape, 0, 0)
        return height, width
    header = read_header(image)
    # After a quarter turn, the sizes show whether the depth was turned too.
    shows = header.orientation > 4 and header.size[0] != header.size[1]
    if has_depth and header.orientation != 1 and not shows:
        raise DepthcueError(
            f"{image} is turned by its EXIF tag, and its depth may or may not be.",
            "Save the images upright, as their depth is, without the tag.",
        )
    return header.size


def _read_image(path: Path) -> Rgb:
    if path.suffix.lower() != ".npy":
        return read_rgb(path)
    pixels = read_npy(path)
    if pixels.dtype.kind == "f" and 0 <= pixels.min() <= pixels.max() <= 1:
        pixels = np.rint(pixels * 255).astype(np.uint8)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        raise DepthcueError(
            f"{path} is not an image: it holds {pixels.dtype} of shape {pixels.shape}.",
            "Save it as height x width x 3, in uint8 or from 0 to 1.",
        )
    return pixels
