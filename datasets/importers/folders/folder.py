"""Importing a user's own images, with or without depth, or a video."""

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
from ..cameras.intrinsics import CameraSpec
from ..cameras.parsing import resize_intrinsics
from ..pipeline import DEFAULT_OPTIONS, ImportOptions, ImportSummary, run_import
from ..recordings import (
    RawFrame,
    Recording,
    base_sequence_info,
    build_sequences,
    content_tag,
    first_few,
)
from ..settings import DEFAULT_SETTINGS, FolderSettings, check_unit, read_depth
from ..sources import FrameSources, ImportPlan, SequenceSources, Source
from .contents import FolderContents, scan_folder
from .depth_stats import DepthStats, notes_on_values, refuse_mixed_units
from .format_1 import find_format_1_sequences
from .grouping import ImageGroup
from .known_layouts import import_known_layout
from .names import absolute_path, escape_non_utf8

_SAMPLED_MAPS = 6  # from across the folder, besides the first map of each recording


def import_folder(
    source: Path,
    dataset: Location,
    settings: FolderSettings = DEFAULT_SETTINGS,
    options: ImportOptions = DEFAULT_OPTIONS,
) -> ImportSummary:
    """Import a folder of images with their depth, intrinsics and poses, or a video.

    Each folder of images is a scene, and folders named train, val and test determine the splits. A
    known layout, such as SUN RGB-D's or that of `dataset export`, goes to its own importer.

    Args:
        source: The folder or the video file.
        dataset: The data set to create or add to.
        settings: How to read the depth and the camera.
        options: The options that all importers share.
    """
    root = absolute_path(source)
    if root.is_file():
        return _import_video(root, dataset, settings, options)
    files = files_under(root)
    if known := import_known_layout(root, files, dataset, settings, options):
        return known
    contents = scan_folder(root, files, settings)
    recordings, depth_notes = _recordings(contents, root)
    stored, recordings = find_format_1_sequences(recordings, dataset, settings)
    sequences, camera_notes = build_sequences(recordings)
    notes = [*contents.notes, *depth_notes, *camera_notes] if recordings else []
    if stored:
        notes.append(
            f"{len(stored)} sequences stay as an earlier release imported them. To get their "
            "cameras, poses and masks, and the current rules for missing depth and splits, "
            "import them into a new data set."
        )
    unpaired = len(contents.pairs.unpaired_depth)
    found = ImportPlan([*stored, *sequences], unpaired, notes, needs_validation=True)
    return run_import(found, dataset, options)


def _recordings(contents: FolderContents, root: Path) -> tuple[list[Recording], list[str]]:
    """Make one recording per group and image size. Also returns notes about the depth."""
    settings, depth_of = contents.settings, contents.pairs.depth_of
    groups: dict[tuple[ImageGroup, Size], list[Path]] = defaultdict(list)
    for group, images in contents.groups.items():
        for image in images:
            groups[group, _size(image, has_depth=bool(depth_of[image]))].append(image)
    if settings.intrinsics and len({size for _, size in groups}) > 1:
        raise DepthcueError(
            "The images have several sizes, so one set of intrinsics cannot fit them.",
            "Pass --fov instead, or import each camera's folder separately into the same data set.",
        )
    maps = {
        key: [(image, path, key[1]) for image in images if (path := depth_of[image])]
        for key, images in groups.items()
    }
    firsts = {key: _depth_stats(contents, *each[0]) for key, each in maps.items() if each}
    all_maps = [pair for each in maps.values() for pair in each]
    others = all_maps[1 :: len(all_maps) // _SAMPLED_MAPS + 1]
    samples = [*firsts.values(), *(_depth_stats(contents, *each) for each in others)]
    if settings.depth_format.units:
        refuse_mixed_units(samples, settings.depth_format.units)
    if all_maps:
        image, path, size = all_maps[len(all_maps) // 2]
        depth_size = _depth_stats(contents, image, path, size).size
        check_unit(path, settings, _camera(contents, image, size, depth_size))
    plane = min((each.far_plane for each in samples if each.far_plane), default=None)
    has_strays = any(each.has_strays for each in samples)

    recordings = []
    for (group, size), images in groups.items():
        first = firsts.get((group, size))
        recordings.append(
            Recording(
                group.title,
                group.scene,
                [_frame(contents, group.id_of(each, root), each, size, first) for each in images],
                settings.depth_format.with_defaults(first.dtype, plane, has_strays)
                if first
                else settings.depth_format,
                first.dtype.name if first else None,
                ground_truth="stereo" if settings.baseline else "supplied",
                protocol=settings.protocol,
                split=group.split,
                has_quaternions=contents.cameras.has_quaternions,
                settings=settings.fingerprint_data,
            )
        )
    notes = [
        (
            f"Depth maps of {each.size[1]}x{each.size[0]} are resized to their images' "
            f"{size[1]}x{size[0]}, by nearest neighbour."
        )
        for (_, size), each in firsts.items()
        if each.size != size
    ]
    return recordings, [*first_few(notes), *notes_on_values(samples, plane, settings)]


def _frame(
    contents: FolderContents, id_: str, image: Path, size: Size, first: DepthStats | None
) -> RawFrame:
    """`first` describes the first depth map of the frame's recording."""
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
    contents: FolderContents, image: Path, size: Size, depth_size: Size | None
) -> Intrinsics | None:
    given = contents.settings.camera(size)
    spec = CameraSpec(given) if given else contents.cameras.intrinsics.get(image)
    return spec.for_image(size, depth_size) if spec else None


def _depth(
    contents: FolderContents, image: Path, path: Path, size: Size, depth_size: Size
) -> Source:
    """Disparity is in its own map's pixels, so converting it needs the intrinsics at that size."""
    camera = _camera(contents, image, size, depth_size) if contents.settings.baseline else None
    return Source.file(
        path, read_depth, contents.settings, camera and resize_intrinsics(camera, size, depth_size)
    )


def _depth_stats(contents: FolderContents, image: Path, path: Path, size: Size) -> DepthStats:
    values = read_depth(path, contents.settings, None)
    if contents.settings.baseline:
        values = _depth(contents, image, path, size, (values.shape[0], values.shape[1])).read()
    return DepthStats.from_map(path, values, contents.settings.depth_format)


def _import_video(
    path: Path, dataset: Location, settings: FolderSettings, options: ImportOptions
) -> ImportSummary:
    if settings.depth or settings.depth_scale or settings.listing:
        raise DepthcueError(
            f"{path} is a video, and a video can only be imported without depth.",
            "Leave out --depth, --depth-scale and --list, or save its frames as images first.",
        )
    video, title = Video(path), escape_non_utf8(path.stem)
    height, width, _ = video.frame(0).shape
    frames = [
        FrameSources(f"{title}/{n:06}", Source.frame(video, n), None) for n in range(len(video))
    ]
    camera = settings.camera((height, width))
    info = base_sequence_info(
        title, f"{title}#{content_tag(path)}", (height, width), camera, settings.protocol
    )
    # A video must be read in order, so a single process does all the work.
    in_process = replace(options, cluster=Cluster(workers=1))
    return run_import(ImportPlan([SequenceSources(info, frames)]), dataset, in_process)


def _size(image: Path, has_depth: bool) -> Size:
    if image.suffix.lower() == ".npy":
        height, width, *_ = (*read_npy(image, lazily=True).shape, 0, 0)
        return height, width
    header = read_header(image)
    # After a 90-degree rotation, the sizes show whether the depth was rotated too.
    is_detectable = header.orientation > 4 and header.size[0] != header.size[1]
    if has_depth and header.orientation != 1 and not is_detectable:
        raise DepthcueError(
            f"{image} is rotated by its EXIF tag, and it is not clear whether its depth map is "
            "rotated too.",
            "Save the images without that tag, in the same orientation as their depth.",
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
            "Save it as height x width x 3, either uint8 or floats from 0 to 1.",
        )
    return pixels
