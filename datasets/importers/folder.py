"""A user's own images, with or without depth, or a video."""

import hashlib
import math
import os
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...core.arrays import Array, Rgb, Size
from ...core.cluster import Cluster
from ...core.depth_files import read_depth_file
from ...core.errors import DepthcueError
from ...core.files import fingerprint
from ...core.geometry import Intrinsics
from ...core.images import read_header, read_npy, read_rgb
from ...core.video import Video
from ..frames import SKY, SequenceInfo
from ..store import Location
from . import pairing
from .copying import DEFAULTS, Imported, Options, store
from .sources import Found, FrameSources, SequenceSources, Source, require_pairs

_SPLIT_FOLDERS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_FOLDERS |= dict.fromkeys(["val", "valid", "validation"], "val")
_BELIEVABLE = 0.01, 5000  # metres, for a map's median


@dataclass(frozen=True)
class FolderSettings:
    depth: Path | None = None  # the folder of depth maps, if it is another
    listing: Path | None = None  # a file that names the pairs
    depth_scale: float | None = None  # units per metre
    sky: float | None = None  # values from this one on are beyond range
    baseline: float | None = None  # in metres, if the maps hold disparity
    disparity_offset: float = 0
    intrinsics: Intrinsics | None = None
    fov: float | None = None  # horizontal, in degrees

    def __post_init__(self) -> None:
        for name in ("depth_scale", "sky", "baseline", "fov"):
            value = getattr(self, name)
            if value is not None and not 0 < value < (180 if name == "fov" else math.inf):
                raise DepthcueError(
                    f"{name} cannot be {value}.", "Give a positive number in range."
                )
        if self.intrinsics and min(self.intrinsics.fx, self.intrinsics.fy) <= 0:
            raise DepthcueError("A focal length must be positive.", "Give them as FX,FY,CX,CY.")

    def camera(self, size: Size) -> Intrinsics | None:
        return Intrinsics.from_fov(size, self.fov) if self.fov else self.intrinsics


_PLAIN = FolderSettings()


def import_folder(
    source: Path, dataset: Location, settings: FolderSettings = _PLAIN, options: Options = DEFAULTS
) -> Imported:
    """Each folder of images is a scene. Folders named train, val and test settle the splits."""
    root = Path(os.path.abspath(source))  # noqa: PTH100 - it tidies ".." and keeps links
    if root.is_file():
        # A video can only be read from its start, so one process does it all.
        here = replace(options, cluster=Cluster(workers=1))
        return store(Found([_video_sequence(root, settings)]), dataset, here)
    depth_root = settings.depth and Path(os.path.abspath(settings.depth))  # noqa: PTH100
    if settings.listing:
        pairs = pairing.pair_by_list(settings.listing, root, depth_root)
    else:
        pairs = pairing.pair_by_name(root, depth_root)
    maps = [path for path in pairs.depth_of.values() if path]
    if not pairs.depth_of or pairs.unpaired_depth or depth_root or settings.depth_scale:
        fixes = (
            "Name the folder that holds the images.",
            "Give images and depth the same names, or name the pairs in a file: --list.",
        )
        counts = len(pairs.depth_of), len(maps) + len(pairs.unpaired_depth), len(maps)
        require_pairs("usable", *counts, (source, depth_root or source), fixes)
    if maps:
        _check_unit(maps[len(maps) // 2], settings)
    notes = [
        f"{len(pairs.missing)} listed files are missing, such as {p}." for p in pairs.missing[:1]
    ]
    found = Found(_sequences(pairs.depth_of, root, settings), len(pairs.unpaired_depth), notes)
    return store(found, dataset, options)


def _check_unit(path: Path, settings: FolderSettings) -> None:
    stored = read_depth_file(path)
    values = stored[np.isfinite(stored) & (stored > 0)].astype(float)
    low, median, high = np.percentile(values, [0, 50, 100]) if values.size else (0, 0, 0)
    seen = (
        f"{path} holds {stored.dtype} from {low:.5g} to {high:.5g}, with a median of {median:.5g}"
    )
    if settings.baseline:
        if not (settings.intrinsics or settings.fov):
            raise DepthcueError("Disparity needs a focal length.", "Give --intrinsics or --fov.")
    elif {"disp", "disparity"} & {*pairing.words(f"{path.parent.name} {path.stem}")}:
        raise DepthcueError(
            f"{path} is named as disparity, which is not depth.",
            "Give --baseline in metres, --intrinsics, and any --disparity-offset.",
        )
    elif settings.depth_scale is None:
        choices = ", ".join(f"{scale} if {median / scale:.3g} m" for scale in (1, 100, 256, 1000))
        raise DepthcueError(
            f"The depth's unit is not known: {seen}.",
            f"Give its units per metre as --depth-scale. That median is: {choices}.",
        )
    elif median and not _BELIEVABLE[0] < median / settings.depth_scale < _BELIEVABLE[1]:
        raise DepthcueError(
            f"{seen}, which would be {median / settings.depth_scale:.3g} m.",
            "--depth-scale is in units per metre: 1000 for millimetres, not 0.001.",
        )


def _sequences(
    depth_of: dict[Path, Path | None], root: Path, settings: FolderSettings
) -> list[SequenceSources]:
    groups: dict[tuple[tuple[str, ...], Size], list[Path]] = defaultdict(list)
    scenes: dict[tuple[str, ...], str] = {}
    for image, depth in depth_of.items():
        place = pairing.place_of(image, root)
        groups[place, _size(image, has_depth=bool(depth))].append(image)
        if place not in scenes:
            scenes[place] = _scene_name("/".join(place) or root.name, image)
    if settings.intrinsics and len({size for _, size in groups}) > 1:
        raise DepthcueError(
            "The images have several sizes, so one set of intrinsics cannot fit them.",
            "Give --fov, or import each camera's folder by itself into the same data set.",
        )
    sequences = []
    for (place, size), images in groups.items():
        maps = [path for image in images if (path := depth_of[image])]
        info = _outline(scenes[place], size, settings)
        read = partial(_read_depth, settings=settings, camera=info.intrinsics)
        if maps:
            is_whole = read(maps[0]).dtype == np.uint16
            info = replace(
                info,
                depth_type="uint16" if is_whole else "float32",
                depth_units=1 if settings.baseline else settings.depth_scale or 1,
                sky=settings.sky or (SKY if is_whole else None),
                ground_truth="stereo" if settings.baseline else "supplied",
            )
        stereo = settings.baseline, settings.disparity_offset
        lengths = [path.stat().st_size for path in images + maps]
        frames = [
            FrameSources(
                Path(os.path.relpath(image, root)).with_suffix("").as_posix(),
                Source.file(image, _read_image),
                Source.file(path, read) if (path := depth_of[image]) else None,
            )
            for image in images
        ]
        split = _SPLIT_FOLDERS.get(place[0].lower()) if place else None
        origin = {"contents": fingerprint([lengths, stereo])}
        sequences.append(SequenceSources(replace(info, origin=origin), frames, split))
    return sequences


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
        _outline(_scene_name(path.stem, path), (height, width), settings), frames
    )


def _outline(scene: str, size: Size, settings: FolderSettings) -> SequenceInfo:
    name = re.sub(r"[^\w-]+", "_", scene)[-100:].lstrip("_-") + f".{size[1]}x{size[0]}"
    camera = settings.camera(size)
    return SequenceInfo(name, scene, size, "folder", camera, depth_type=None, ground_truth="none")


def _scene_name(folder: str, first: Path) -> str:
    """Many folders are called "data". Their first file tells them apart, wherever it is copied."""
    with first.open("rb") as file:
        return f"{folder}#{hashlib.sha256(file.read(2**22)).hexdigest()[:6]}"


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


def _read_depth(path: Path, settings: FolderSettings, camera: Intrinsics | None) -> Array:
    values = read_depth_file(path)
    if not (settings.baseline and camera):
        return values
    pixels = values.astype(np.float64) / (settings.depth_scale or 1) + settings.disparity_offset
    known = np.isfinite(values) & (values > 0) & (pixels > 0)
    return np.where(known, settings.baseline * camera.fx / np.where(known, pixels, 1), 0)
