"""Scanning a user's folder for its pairs of image and depth, masks, intrinsics and poses."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path

from ....core.errors import DepthcueError
from ....core.files import files_under
from ..cameras.search import Cameras, CameraSearch
from ..cameras.transforms import Transforms, read_transforms
from ..recordings import first_few
from ..settings import FolderSettings
from ..sources import require_pairs
from .extras import find_extras
from .grouping import ImageGroup, ImageGroups, seven_scenes_splits
from .names import absolute_path, split_of_list, split_words
from .pairing import Pairs, pair_by_list, pair_by_name

_OTHER_DEPTH_SUFFIXES = {".raw", ".bin", ".dpt", ".npz", ".mat", ".h5"}


@dataclass(frozen=True)
class FolderContents:
    """What `scan_folder` found. Masks and cameras are keyed by the image's path."""

    pairs: Pairs
    groups: dict[ImageGroup, list[Path]]
    masks: Mapping[Path, tuple[Path, ...]]
    cameras: Cameras
    notes: list[str]
    settings: FolderSettings  # the user's settings, plus the depth's unit if a file states it


def scan_folder(root: Path, files: list[Path], settings: FolderSettings) -> FolderContents:
    """Work out what the `files` under `root` are, and which of them belong together."""
    depth_root = settings.depth and absolute_path(settings.depth)
    everything = [*dict.fromkeys(files + (files_under(depth_root) if depth_root else []))]
    roots = sorted({root, depth_root or root}, key=lambda each: -len(each.parts))
    extras = find_extras(everything, roots)
    transforms, search = read_transforms(files), CameraSearch(files, root)
    if settings.listing:
        pairs = pair_by_list(settings.listing, root, depth_root)
    elif depth_root or not any(transforms.pairs.depth_of.values()):
        candidates = {*everything} - extras.paths - search.paths
        pairs = pair_by_name(filterfalse(transforms.is_shrunk_copy, candidates), root, depth_root)
    else:
        pairs = transforms.pairs
    _require_frames(pairs, everything, root, settings)
    settings, unit_notes = _with_stated_unit(settings, pairs, transforms, search)

    listed = settings.listing and split_of_list(settings.listing)
    splits = dict.fromkeys(pairs.depth_of, listed) if listed else transforms.splits
    splits = splits or seven_scenes_splits(files, pairs.depth_of)
    groups = ImageGroups(root, pairs.depth_of, splits)
    cameras = _cameras(search, transforms, pairs, groups, settings)
    named = extras.masks | transforms.masks
    masks = {
        image: found
        for image, depth in pairs.depth_of.items()
        if depth and (found := named.get(image) or named.get(depth))
    }
    notes = [*unit_notes, *groups.notes, *first_few(cameras.notes)]
    notes += _notes(pairs, extras.unused, masks if settings.min_confidence != 0 else {})
    return FolderContents(pairs, groups.images, masks, cameras, notes, settings)


def _with_stated_unit(
    settings: FolderSettings, pairs: Pairs, transforms: Transforms, search: CameraSearch
) -> tuple[FolderSettings, list[str]]:
    """Use the depth unit that a file states, unless the user gave one.

    A stated unit is not applied to floating-point maps, which may already be in metres.
    """
    maps = {image: depth for image, depth in pairs.depth_of.items() if depth}
    are_integers = bool(maps) and all(e.suffix.lower() in (".png", ".pgm") for e in maps.values())
    if not are_integers or settings.encoding or settings.baseline or not settings.is_metric:
        return settings, []
    if pairs is transforms.pairs:
        stated = min(transforms.units.items()) if len(transforms.units) == 1 else None
    else:
        stated = search.stated_units([*maps])
    if stated is None or math.isclose(stated[0], settings.units or 0, rel_tol=1e-3):
        return settings, []
    statement = f"According to {stated[1]}, the depth has {stated[0]:g} units per metre"
    if settings.units:
        return settings, [
            f"{statement}, but your --depth-scale {settings.units:g} is used. Check that it "
            "is right."
        ]
    return replace(settings, depth_scale=stated[0]), [f"{statement}."]


def _cameras(
    search: CameraSearch,
    transforms: Transforms,
    pairs: Pairs,
    groups: ImageGroups,
    settings: FolderSettings,
) -> Cameras:
    """Take cameras from `transforms.json`, and for other images from the files beside them."""
    stated, found = transforms.cameras, search.found
    if not (settings.intrinsics or settings.fov):
        search.add_intrinsics([image for image in pairs.depth_of if image not in stated.intrinsics])
        found.intrinsics |= stated.intrinsics
        found.notes += stated.notes
    if settings.poses:
        # With several cameras, the poses most likely belong to the one that has depth.
        measured = [each for each in groups.images.values() if any(map(pairs.depth_of.get, each))]
        search.add_poses(measured or [*groups.images.values()], pairs.times)
        found.poses |= stated.poses
    return found


def _notes(
    pairs: Pairs, unused: Sequence[Path], masks: Mapping[Path, Sequence[Path]]
) -> Iterator[str]:
    if pairs.missing:
        yield f"{len(pairs.missing)} listed files are missing, such as {pairs.missing[0]}."
    if pairs.unregistered:
        yield (
            f"{len(pairs.unregistered)} files, such as {min(pairs.unregistered)}, are not used, "
            "because aligned versions of them exist. To choose the pairs yourself, pass --list."
        )
    if unused:
        yield f"{len(unused)} other images, such as {unused[0]}, are not used."
    if masks:
        yield (
            f"{len(masks)} depth maps have a mask or confidence map, such as "
            f"{masks[min(masks)][0]}. Depth is discarded where that is 0 or below "
            "--min-confidence."
        )


def _require_frames(pairs: Pairs, files: list[Path], root: Path, settings: FolderSettings) -> None:
    maps = sum(map(bool, pairs.depth_of.values()))
    if not (maps or settings.listing) and (path := next(filter(_is_unreadable_depth, files), None)):
        raise DepthcueError(
            f"{path} seems to hold depth, but files of that type cannot be read.",
            "Save the depth as 16-bit PNG, npy or EXR. In Record3D, export an EXR + JPG "
            "sequence. To import only the images, list them in a file and pass it to --list.",
        )
    if pairs.missing and not maps:
        listing = settings.listing or "transforms.json"
        raise DepthcueError(
            f"The files listed in {listing} are missing, such as {pairs.missing[0]}.",
            "Import the folder that its paths are relative to.",
        )
    if not pairs.depth_of or pairs.unpaired_depth or settings.depth or settings.depth_scale:
        fixes = (
            "Pass the folder that holds the images.",
            "Give each image and its depth map matching names, or list the pairs in a file and "
            "pass it to --list.",
        )
        counts = len(pairs.depth_of), maps + len(pairs.unpaired_depth), maps
        require_pairs("usable", *counts, (root, settings.depth or root), fixes)


def _is_unreadable_depth(path: Path) -> bool:
    suffix, is_named = (
        path.suffix.lower(),
        "depth" in split_words(f"{path.parent.name} {path.stem}"),
    )
    return suffix == ".depth" or (is_named and suffix in _OTHER_DEPTH_SUFFIXES)
