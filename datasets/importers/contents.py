"""What a user's folder holds: its pairs, masks, cameras and poses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import DepthcueError
from ...core.files import files_under
from .cameras.beside import CameraFiles, Cameras
from .cameras.transforms import Transforms, read_transforms
from .extras import find_extras
from .names import only_says_role, split_of_list, tidy
from .pairing import Pairs, pair_by_list, pair_by_name
from .places import Place, Places
from .recordings import a_few
from .sources import require_pairs
from .units import FolderSettings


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
    extras, transforms = find_extras(everything, roots), read_transforms(files)
    if settings.listing:
        pairs = pair_by_list(settings.listing, root, depth_root)
    elif depth_root or not any(transforms.pairs.depth_of.values()):
        pairs = pair_by_name({*everything} - extras.paths, root, depth_root)
    else:
        pairs = transforms.pairs
        if not (settings.depth_scale or settings.encoding) and len(transforms.units) == 1:
            settings = replace(settings, depth_scale=min(transforms.units))
    _require_frames(pairs, root, settings)

    listed = settings.listing and split_of_list(settings.listing)
    splits = dict.fromkeys(pairs.depth_of, listed) if listed else transforms.splits
    places = Places(root, pairs.depth_of, splits)
    if depth_root and only_says_role(root.name):  # the camera of `walk/rgb` lies in `walk`
        files = files + [path for path in root.parent.iterdir() if path.is_file()]
    cameras = _cameras(CameraFiles(files, root), transforms, pairs, places, settings)
    named = extras.masks | transforms.masks
    masks = {
        image: found
        for image, depth in pairs.depth_of.items()
        if depth and (found := named.get(image) or named.get(depth))
    }
    notes = [*places.notes, *a_few(cameras.notes)]
    notes += _notes(pairs.missing, extras.unused, masks if settings.min_confidence != 0 else {})
    return Contents(pairs, places.images, masks, cameras, notes, settings)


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
    missing: Sequence[Path], unused: Sequence[Path], masks: Mapping[Path, Sequence[Path]]
) -> Iterator[str]:
    if missing:
        yield f"{len(missing)} listed files are missing, such as {missing[0]}."
    if unused:
        yield f"{len(unused)} other pictures are not used, such as {unused[0]}."
    if masks:
        yield (
            f"{len(masks)} depth maps have a mask or confidence, such as {masks[min(masks)][0]}. "
            "Where that is 0, or below --min-confidence, depth becomes a hole."
        )


def _require_frames(pairs: Pairs, root: Path, settings: FolderSettings) -> None:
    maps = sum(map(bool, pairs.depth_of.values()))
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
