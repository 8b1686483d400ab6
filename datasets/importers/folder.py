"""A user's own images, with or without depth, or a video."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.arrays import Rgb, Size
from ...core.cluster import Cluster
from ...core.errors import DepthcueError
from ...core.files import files_under
from ...core.geometry import Intrinsics
from ...core.images import read_header, read_npy, read_rgb
from ...core.video import Video
from ..store import Location
from .cameras.beside import CameraFiles, Cameras, Lens
from .cameras.text import scaled
from .cameras.transforms import read_transforms
from .copying import DEFAULTS, Imported, Options, store
from .extras import find_extras
from .names import only_says_role, readable, split_of_list, tidy
from .pairing import Pairs, pair_by_list, pair_by_name
from .places import Place, Places
from .recognising import import_known
from .recordings import RawFrame, Recording, a_few, mark, outline, sequences_of
from .sources import Found, FrameSources, SequenceSources, Source, require_pairs
from .units import PLAIN, FolderSettings, Glance, check_unit, read_depth, refuse_mixed_units

_GLANCES = 6  # at maps from all over a folder, beside the first of each recording


@dataclass(frozen=True)
class _Contents:
    """What a folder holds, by image."""

    pairs: Pairs
    places: dict[Place, list[Path]]
    masks: Mapping[Path, tuple[Path, ...]]
    cameras: Cameras
    notes: list[str]


def import_folder(
    source: Path, dataset: Location, settings: FolderSettings = PLAIN, options: Options = DEFAULTS
) -> Imported:
    """Import a folder of images with their depth, cameras and poses, or a video.

    Each folder of images is a scene, and folders named train, val and test settle the splits.
    A known layout, such as SUN RGB-D's or that of `dataset export`, goes to its own importer.
    """
    root = tidy(source)
    if root.is_file():
        return _import_video(root, dataset, settings, options)
    files = files_under(root)
    if known := import_known(root, files, dataset, settings, options):
        return known
    contents, settings = _contents(root, files, settings)
    recordings, depth_notes = _recordings(contents, root, settings)
    sequences, camera_notes = sequences_of(recordings)
    notes = [*contents.notes, *depth_notes, *camera_notes]
    found = Found(sequences, len(contents.pairs.unpaired_depth), notes, needs_validation=True)
    return store(found, dataset, options)


def _contents(
    root: Path, files: list[Path], settings: FolderSettings
) -> tuple[_Contents, FolderSettings]:
    """And the settings, with the depth's unit if a file states it."""
    depth_root = settings.depth and tidy(settings.depth)
    everything = [*dict.fromkeys(files + (files_under(depth_root) if depth_root else []))]
    roots = sorted({root, depth_root or root}, key=lambda each: -len(each.parts))
    extras, transforms = find_extras(everything, roots), read_transforms(files)
    if settings.listing:
        pairs = pair_by_list(settings.listing, root, depth_root)
    else:
        pairs = transforms.pairs
        if depth_root or not any(pairs.depth_of.values()):
            pairs = pair_by_name({*everything} - extras.paths, root, depth_root)
        elif not settings.depth_scale and len(transforms.units) == 1:
            settings = replace(settings, depth_scale=min(transforms.units))
    _require_frames(pairs, root, settings)

    listed = settings.listing and split_of_list(settings.listing)
    splits = dict.fromkeys(pairs.depth_of, listed) if listed else transforms.splits
    places = Places(root, pairs.depth_of, splits)
    # The camera of `walk/rgb` lies in `walk`.
    beside = [p for p in root.parent.iterdir() if p.is_file()] if only_says_role(root.name) else []
    search = CameraFiles(files + beside * bool(depth_root), root)
    if not (settings.intrinsics or settings.fov):
        search.add_lenses(
            [each for each in pairs.depth_of if each not in transforms.cameras.lenses]
        )
    if settings.poses:
        has_depth = any(pairs.depth_of.values())
        cameras = [
            e for e in places.images.values() if any(map(pairs.depth_of.get, e)) or not has_depth
        ]
        search.add_poses(cameras, pairs.times)
        search.found.poses |= transforms.cameras.poses
    search.found.lenses |= transforms.cameras.lenses

    masks = {
        image: found
        for image, depth in pairs.depth_of.items()
        if depth
        and (
            found := transforms.masks.get(image)
            or extras.masks.get(depth)
            or extras.masks.get(image)
        )
    }
    notes = [*places.notes, *a_few(search.found.notes + transforms.cameras.notes)]
    notes += [
        f"{len(pairs.missing)} listed files are missing, such as {p}." for p in pairs.missing[:1]
    ]
    notes += [
        f"{len(extras.unused)} other pictures are not used, such as {p}." for p in extras.unused[:1]
    ]
    if masks and settings.min_confidence != 0:
        notes.append(
            f"{len(masks)} depth maps have a mask or confidence, such as {min(masks.values())[0]}. "
            "Where that is 0, or below --min-confidence, depth becomes a hole."
        )
    return _Contents(pairs, places.images, masks, search.found, notes), settings


def _require_frames(pairs: Pairs, root: Path, settings: FolderSettings) -> None:
    maps = sum(map(bool, pairs.depth_of.values()))
    if pairs.missing and not maps:
        raise DepthcueError(
            f"The files of {settings.listing} are missing, such as {pairs.missing[0]}.",
            "Name the folder that its paths start from.",
        )
    if not pairs.depth_of or pairs.unpaired_depth or settings.depth or settings.depth_scale:
        fixes = (
            "Name the folder that holds the images.",
            "Give images and depth the same names, or name the pairs in a file: --list.",
        )
        counts = len(pairs.depth_of), maps + len(pairs.unpaired_depth), maps
        require_pairs("usable", *counts, (root, settings.depth or root), fixes)


def _recordings(
    contents: _Contents, root: Path, settings: FolderSettings
) -> tuple[list[Recording], list[str]]:
    """And notes on their depth."""
    depth_of = contents.pairs.depth_of
    sizes = {image: _size(image, has_depth=bool(depth)) for image, depth in depth_of.items()}
    if settings.intrinsics and len(set(sizes.values())) > 1:
        raise DepthcueError(
            "The images have several sizes, so one set of intrinsics cannot fit them.",
            "Give --fov, or import each camera's folder by itself into the same data set.",
        )

    def camera_of(image: Path, depth_size: Size | None) -> Intrinsics | None:
        given = settings.camera(sizes[image])
        lens = Lens(given) if given else contents.cameras.lenses.get(image)
        return lens.for_image(sizes[image], depth_size) if lens else None

    def depth_source(image: Path, path: Path, size: Size) -> Source:
        """Disparity counts the map's own pixels."""
        camera = camera_of(image, size) if settings.baseline else None
        return Source.file(
            path, read_depth, settings, camera and scaled(camera, sizes[image], size)
        )

    def glance(image: Path, path: Path) -> Glance:
        values = read_depth(path, settings, None)
        if settings.baseline:
            values = depth_source(image, path, (values.shape[0], values.shape[1])).read()
        return Glance.at(path, values, settings.form)

    firsts: dict[tuple[Place, Size], Glance] = {}
    for place, images in contents.places.items():
        for image in images:
            if (path := depth_of[image]) and (place, sizes[image]) not in firsts:
                firsts[place, sizes[image]] = glance(image, path)
    maps = [(image, path) for image, path in depth_of.items() if path]
    glances = [*firsts.values(), *(glance(*each) for each in maps[1 :: len(maps) // _GLANCES + 1])]
    if maps:
        if settings.form.units:
            refuse_mixed_units(glances, settings.form.units)
        image, path = maps[len(maps) // 2]
        check_unit(path, settings, camera_of(image, glance(image, path).size))
    plane = min((each.far_plane for each in glances if each.far_plane), default=None)

    frames = defaultdict(list)
    for place, images in contents.places.items():
        for image in images:
            first, path = firsts.get((place, sizes[image])), depth_of[image]
            frames[place, sizes[image]].append(
                RawFrame(
                    place.id_of(image, root),
                    Source.file(image, _read_image),
                    sizes[image],
                    depth_source(image, path, first.size) if path and first else None,
                    contents.masks.get(image, ()),
                    camera_of(image, first.size if first else None),
                    contents.cameras.poses.get(image),
                )
            )
    recordings = [
        Recording(
            place.title,
            place.scene,
            members,
            settings.form.suited_to(first.dtype, plane) if first else settings.form,
            first.dtype.name if first else None,
            ground_truth="stereo" if settings.baseline else "supplied",
            protocol=settings.protocol,
            split=place.split,
            settings=settings.reading,
            has_quaternions=contents.cameras.has_quaternions,
        )
        for (place, size), members in frames.items()
        for first in [firsts.get((place, size))]
    ]
    return recordings, [*_depth_notes(glances, firsts, plane, settings)]


def _depth_notes(
    glances: list[Glance],
    firsts: Mapping[tuple[Place, Size], Glance],
    plane: float | None,
    settings: FolderSettings,
) -> Iterator[str]:
    for (_, size), each in [item for item in firsts.items() if item[0][1] != item[1].size][:1]:
        yield (
            f"Depth of {each.size[1]}x{each.size[0]} is stored at its image's {size[1]}x{size[0]}, "
            "by the nearest pixel."
        )
    if settings.sky or settings.holes:
        return
    if plane:
        yield f"Depth ends at {plane:g}, taken as sky. If it is not, give --holes {plane:g}."
    if top := next((each.top_mark for each in glances if each.top_mark), None):
        yield f"The value {top:g} is taken as a hole. If it is sky, give --sky {top:g}."
    if odd := next((each.path for each in glances if each.has_outliers), None):
        yield f"{odd} has stray values above 60000. To drop them, give --holes 60000."


def _import_video(
    path: Path, dataset: Location, settings: FolderSettings, options: Options
) -> Imported:
    if settings.depth or settings.depth_scale or settings.listing:
        raise DepthcueError(
            "A video is imported without depth.", "Save its frames as images first."
        )
    video, title = Video(path), readable(path.stem)
    height, width, _ = video.frame(0).shape
    frames = [
        FrameSources(f"{title}/{n:06}", Source.frame(video, n), None) for n in range(len(video))
    ]
    camera = settings.camera((height, width))
    info = outline(title, f"{title}#{mark(path)}", (height, width), camera, settings.protocol)
    # A video can only be read from its start, so one process does it all.
    here = replace(options, cluster=Cluster(workers=1))
    return store(Found([SequenceSources(info, frames)]), dataset, here)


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
