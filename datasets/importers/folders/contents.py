"""What a user's folder holds: its pairs, masks, cameras and poses."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path

from ....core.errors import DepthcueError
from ....core.files import files_under
from ..cameras.beside import CameraFiles, Cameras
from ..cameras.transforms import Transforms, read_transforms
from ..recordings import a_few
from ..sources import require_pairs
from ..units import FolderSettings
from .extras import find_extras
from .names import split_of_list, split_words, tidy
from .pairing import Pairs, pair_by_list, pair_by_name
from .places import Place, Places, seven_scenes_splits

_OTHER_DEPTH_SUFFIXES = {".raw", ".bin", ".dpt", ".npz", ".mat", ".h5"}


@dataclass(frozen=True)
class Contents:
    """What a folder holds, by image."""

    pairs: Pairs
    places: dict[Place, list[Path]]
    masks: Mapping[Path, tuple[Path, ...]]
    cameras: Cameras
    notes: list[str]
    settings: FolderSettings  # the user's, with the depth's unit if a file states it


def contents_of(root: Path, files: list[Path], settings: FolderSettings) -> Contents:
    """`files` are all those under `root`."""
    depth_root = settings.depth and tidy(settings.depth)
    everything = [*dict.fromkeys(files + (files_under(depth_root) if depth_root else []))]
    roots = sorted({root, depth_root or root}, key=lambda each: -len(each.parts))
    extras = find_extras(everything, roots)
    transforms, search = read_transforms(files), CameraFiles(files, root)
    if settings.listing:
        pairs = pair_by_list(settings.listing, root, depth_root)
    elif depth_root or not any(transforms.pairs.depth_of.values()):
        pictures = {*everything} - extras.paths - search.paths
        pairs = pair_by_name(filterfalse(transforms.is_shrunk_copy, pictures), root, depth_root)
    else:
        pairs = transforms.pairs
    _require_frames(pairs, everything, root, settings)
    settings, unit_notes = _with_stated_unit(settings, pairs, transforms, search)

    listed = settings.listing and split_of_list(settings.listing)
    splits = dict.fromkeys(pairs.depth_of, listed) if listed else transforms.splits
    splits = splits or seven_scenes_splits(files, pairs.depth_of)
    places = Places(root, pairs.depth_of, splits)
    cameras = _cameras(search, transforms, pairs, places, settings)
    named = extras.masks | transforms.masks
    masks = {
        image: found
        for image, depth in pairs.depth_of.items()
        if depth and (found := named.get(image) or named.get(depth))
    }
    notes = [*unit_notes, *places.notes, *a_few(cameras.notes)]
    notes += _notes(pairs, extras.unused, masks if settings.min_confidence != 0 else {})
    return Contents(pairs, places.images, masks, cameras, notes, settings)


def _with_stated_unit(
    settings: FolderSettings, pairs: Pairs, transforms: Transforms, search: CameraFiles
) -> tuple[FolderSettings, list[str]]:
    """The user's own unit comes first. A file's is not taken for floats, which may be metres."""
    maps = {image: depth for image, depth in pairs.depth_of.items() if depth}
    are_whole = bool(maps) and all(e.suffix.lower() in (".png", ".pgm") for e in maps.values())
    if not are_whole or settings.encoding or settings.baseline or not settings.is_metric:
        return settings, []
    if pairs is transforms.pairs:
        stated = min(transforms.units.items()) if len(transforms.units) == 1 else None
    else:
        stated = search.stated_units([*maps])
    if stated is None or math.isclose(stated[0], settings.units or 0, rel_tol=1e-3):
        return settings, []
    said = f"According to {stated[1]}, the depth has {stated[0]:g} units a metre"
    if settings.units:
        return settings, [f"{said}, but your --depth-scale {settings.units:g} is used. Check it."]
    return replace(settings, depth_scale=stated[0]), [f"{said}."]


def _cameras(
    search: CameraFiles,
    transforms: Transforms,
    pairs: Pairs,
    places: Places,
    settings: FolderSettings,
) -> Cameras:
    """Those of `transforms.json`, and for the other images those of the files beside them."""
    stated, found = transforms.cameras, search.found
    if not (settings.intrinsics or settings.fov):
        search.add_lenses([image for image in pairs.depth_of if image not in stated.lenses])
        found.lenses |= stated.lenses
        found.notes += stated.notes
    if settings.poses:
        # The poses of a rig are most likely those of its camera with depth.
        measured = [each for each in places.images.values() if any(map(pairs.depth_of.get, each))]
        search.add_poses(measured or [*places.images.values()], pairs.times)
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
            "since others are named as aligned. To choose the pairs yourself, give --list."
        )
    if unused:
        yield f"{len(unused)} other pictures are not used, such as {unused[0]}."
    if masks:
        yield (
            f"{len(masks)} depth maps have a mask or confidence, such as {masks[min(masks)][0]}. "
            "Where that is 0, or below --min-confidence, depth becomes a hole."
        )


def _require_frames(pairs: Pairs, files: list[Path], root: Path, settings: FolderSettings) -> None:
    maps = sum(map(bool, pairs.depth_of.values()))
    if not (maps or settings.listing) and (path := next(filter(_is_unreadable_depth, files), None)):
        raise DepthcueError(
            f"{path} seems to hold depth, but files of that type cannot be read.",
            "Save the depth as 16-bit PNG, npy or EXR; in Record3D, export an EXR + JPG sequence. "
            "To import the images alone, name them in a file, and give it as --list.",
        )
    if pairs.missing and not maps:
        listing = settings.listing or "transforms.json"
        raise DepthcueError(
            f"The files of {listing} are missing, such as {pairs.missing[0]}.",
            "Name the folder that its paths start from.",
        )
    if not pairs.depth_of or pairs.unpaired_depth or settings.depth or settings.depth_scale:
        fixes = (
            "Name the folder that holds the images.",
            "Give images and depth the same names, or name the pairs in a file: --list.",
        )
        counts = len(pairs.depth_of), maps + len(pairs.unpaired_depth), maps
        require_pairs("usable", *counts, (root, settings.depth or root), fixes)


def _is_unreadable_depth(path: Path) -> bool:
    suffix, is_named = (
        path.suffix.lower(),
        "depth" in split_words(f"{path.parent.name} {path.stem}"),
    )
    return suffix == ".depth" or (is_named and suffix in _OTHER_DEPTH_SUFFIXES)
