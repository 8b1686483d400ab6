"""Finding the files that are neither images nor depth: masks, labels, normals and previews."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..depth_formats import read_mask
from .names import DEPTH_WORDS, IMAGE_WORDS, ROLE_WORDS, frame_key, parts_under, split_words
from .pairing import SUFFIXES

_CONFIDENCE_WORDS = {"conf", "confs", "confidence", "confidences"}
_MASK_WORDS = _CONFIDENCE_WORDS | {"mask", "masks", "valid", "validity"}
# A mask of the sky, of an object or of what is invalid does not say which depth to keep.
_OTHER_WORDS = {"sky", "object", "invalid", "seg", "segmentation", "semantic", "label", "labels"}
_OTHER_WORDS |= {"instance", "instances", "normal", "normals", "flow", "ir", "infrared", "edges"}
_OTHER_WORDS |= {"vis", "viz", "preview", "thumbnail", "colormap", "colored", "colorized"}
_OTHER_WORDS |= {"albedo", "corrected", "filt"}
_EXTRA_WORDS = _MASK_WORDS | _OTHER_WORDS
# A folder that is named only by these never holds a recording's images.
_NEVER_IMAGES = {"mask", "masks", "visib", "confidence"}
_NEVER_IMAGES |= {"semantic", "class", "segmentation", "normals"}
_SAMPLED_MASKS = 4


@dataclass(frozen=True)
class Extras:
    masks: dict[Path, tuple[Path, ...]]  # by the image or depth map that they are named after
    unused: list[Path]

    @property
    def paths(self) -> set[Path]:
        return {*self.unused, *(path for each in self.masks.values() for path in each)}


def find_extras(files: Sequence[Path], roots: Sequence[Path]) -> Extras:
    """Find the masks and the files to ignore. `roots` are their top folders, innermost first.

    A word such as `confidence` counts only if the rest of the path matches another file's, so
    `conf_room/1.jpg` stays an image.
    """
    named: dict[Path, tuple[set[str], tuple[str, ...]]] = {}
    plain = {}
    for path in (path for path in files if path.suffix.lower() in SUFFIXES):
        parts = parts_under(path, next((r for r in roots[:-1] if r in path.parents), roots[-1]))
        if (index := _extra_part(parts)) is None:
            plain[path] = parts
        else:
            own = frame_key([parts[index]], _EXTRA_WORDS)
            key = *frame_key(parts[:index]), *own, *frame_key(parts[index + 1 :])
            named[path] = _EXTRA_WORDS.intersection(split_words(parts[index])), key
    owners = defaultdict(list)
    for path, parts in plain.items() if named else ():
        owners[frame_key(parts)].append(path)
    matched = sorted(path for path, (_, key) in named.items() if key in owners)
    masks = [path for path in matched if named[path][0] <= _MASK_WORDS]
    binary = [path for path in masks if not named[path][0] & _CONFIDENCE_WORDS]
    if any(len(np.unique(read_mask(p))) > 2 for p in binary[:: len(binary) // _SAMPLED_MASKS + 1]):
        masks = sorted({*masks} - {*binary})  # they hold labels
    by_owner = defaultdict[Path, tuple[Path, ...]](tuple)
    for path in masks:
        for owner in owners[named[path][1]]:
            by_owner[owner] += (path,)
    folders = {path.parent for path in matched}
    if plain:
        others = {path.parent for path in named}
        folders |= {each for each in others if set() < {*split_words(each.name)} <= _NEVER_IMAGES}
    unused = {path for path in named if path.parent in folders} - {*masks}
    return Extras(dict(by_owner), sorted(unused))


def _extra_part(parts: Sequence[str]) -> int | None:
    """Return the index of the innermost name that marks a file as an extra, if there is one.

    A name further in that says "depth" or "rgb" usually overrides it.
    """
    has_role = False
    for index in reversed(range(len(parts))):
        words = set(split_words(parts[index]))
        # In a folder such as `depth_vis`, a file named `depth_0` is still an extra.
        if words & _EXTRA_WORDS and (not has_role or words <= _EXTRA_WORDS | ROLE_WORDS):
            return index
        has_role |= bool(words & (DEPTH_WORDS | IMAGE_WORDS))
        if has_role and index < len(parts) - 1:
            break
    return None
