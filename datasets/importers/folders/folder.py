"""A user's own images, with or without depth, or a video."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....core.arrays import Rgb, Size
from ....core.cluster import Cluster
from ....core.errors import DepthcueError
from ....core.files import files_under
from ....core.geometry import Intrinsics
from ....core.images import read_header, read_npy, read_rgb
from ....core.video import Video
from ...store import Location
from ..cameras.lenses import Lens
from ..cameras.text import scaled
from ..copying import DEFAULTS, ImportOptions, ImportSummary, store
from ..recordings import RawFrame, Recording, a_few, mark, outline, sequences_of
from ..sources import Found, FrameSources, SequenceSources, Source
from ..units import PLAIN, FolderSettings, check_unit, read_depth
from .contents import Contents, contents_of
from .format_1 import find_stored
from .names import readable, tidy
from .places import Place
from .preview import Glance, notes_on_values, refuse_mixed_units
from .recognising import import_known

_GLANCES = 6  # at maps from all over a folder, beside the first of each recording


def import_folder(
    source: Path,
    dataset: Location,
    settings: FolderSettings = PLAIN,
    options: ImportOptions = DEFAULTS,
) -> ImportSummary:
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
    contents = contents_of(root, files, settings)
    recordings, depth_notes = _recordings(contents, root)
    stored, recordings = find_stored(recordings, dataset, settings)
    sequences, camera_notes = sequences_of(recordings)
    notes = [*contents.notes, *depth_notes, *camera_notes] if recordings else []
    if stored:
        notes.append(
            f"{len(stored)} sequences stay as an earlier release imported them. For their cameras, "
            "poses and masks, or today's holes and splits, import them into a new data set."
        )
    unpaired = len(contents.pairs.unpaired_depth)
    found = Found([*stored, *sequences], unpaired, notes, needs_validation=True)
    return store(found, dataset, options)


def _recordings(contents: Contents, root: Path) -> tuple[list[Recording], list[str]]:
    """One for the images of each size in each place, and notes on their depth."""
    settings, depth_of = contents.settings, contents.pairs.depth_of
    groups: dict[tuple[Place, Size], list[Path]] = defaultdict(list)
    for place, images in contents.places.items():
        for image in images:
            groups[place, _size(image, has_depth=bool(depth_of[image]))].append(image)
    if settings.intrinsics and len({size for _, size in groups}) > 1:
        raise DepthcueError(
            "The images have several sizes, so one set of intrinsics cannot fit them.",
            "Give --fov, or import each camera's folder by itself into the same data set.",
        )
    maps = {
        key: [(image, path, key[1]) for image in images if (path := depth_of[image])]
        for key, images in groups.items()
    }
    firsts = {key: _glance(contents, *each[0]) for key, each in maps.items() if each}
    every = [pair for each in maps.values() for pair in each]
    spread = every[1 :: len(every) // _GLANCES + 1]
    glances = [*firsts.values(), *(_glance(contents, *each) for each in spread)]
    if settings.form.units:
        refuse_mixed_units(glances, settings.form.units)
    if every:
        image, path, size = every[len(every) // 2]
        depth_size = _glance(contents, image, path, size).size
        check_unit(path, settings, _camera(contents, image, size, depth_size))
    plane = min((each.far_plane for each in glances if each.far_plane), default=None)
    has_strays = any(each.has_strays for each in glances)

    recordings = []
    for (place, size), images in groups.items():
        first = firsts.get((place, size))
        recordings.append(
            Recording(
                place.title,
                place.scene,
                [_frame(contents, place.id_of(each, root), each, size, first) for each in images],
                settings.form.suited_to(first.dtype, plane, has_strays) if first else settings.form,
                first.dtype.name if first else None,
                ground_truth="stereo" if settings.baseline else "supplied",
                protocol=settings.protocol,
                split=place.split,
                has_quaternions=contents.cameras.has_quaternions,
                settings=settings.reading,
            )
        )
    notes = [
        f"Depth of {each.size[1]}x{each.size[0]} is stored at its image's {size[1]}x{size[0]}, "
        "by the nearest pixel."
        for (_, size), each in firsts.items()
        if each.size != size
    ]
    return recordings, [*a_few(notes), *notes_on_values(glances, plane, settings)]


def _frame(contents: Contents, id_: str, image: Path, size: Size, first: Glance | None) -> RawFrame:
    """`first` is a glance at the first depth map of its recording."""
    path = contents.pairs.depth_of[image]
    return RawFrame(
        id_,
        Source.file(image, _read_image),
        size,
        _depth(contents, image, path, size, first.size) if path and first else None,
        contents.masks.get(image, ()),
        _camera(contents, image, size, first.size if first else None),
        contents.cameras.poses.get(image),
        contents.cameras.other_poses.get(image, ()),
    )


def _camera(
    contents: Contents, image: Path, size: Size, depth_size: Size | None
) -> Intrinsics | None:
    given = contents.settings.camera(size)
    lens = Lens(given) if given else contents.cameras.lenses.get(image)
    return lens.for_image(size, depth_size) if lens else None


def _depth(contents: Contents, image: Path, path: Path, size: Size, depth_size: Size) -> Source:
    """Disparity counts the pixels of its own map, so it needs the camera at that size."""
    camera = _camera(contents, image, size, depth_size) if contents.settings.baseline else None
    return Source.file(
        path, read_depth, contents.settings, camera and scaled(camera, size, depth_size)
    )


def _glance(contents: Contents, image: Path, path: Path, size: Size) -> Glance:
    values = read_depth(path, contents.settings, None)
    if contents.settings.baseline:
        values = _depth(contents, image, path, size, (values.shape[0], values.shape[1])).read()
    return Glance.at(path, values, contents.settings.form)


def _import_video(
    path: Path, dataset: Location, settings: FolderSettings, options: ImportOptions
) -> ImportSummary:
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
