"""Pictures beside a recording that are neither its images nor its depth."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..depth_forms import read_mask
from .names import DEPTH_WORDS, IMAGE_WORDS, ROLE_WORDS, key_of, parts_under, split_words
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
_LOOKED_AT = 4


@dataclass(frozen=True)
class Extras:
    masks: dict[Path, tuple[Path, ...]]  # by the image or depth map that they are named after
    unused: list[Path]

    @property
    def paths(self) -> set[Path]:
        return {*self.unused, *(path for each in self.masks.values() for path in each)}


def find_extras(files: Sequence[Path], roots: Sequence[Path]) -> Extras:
    """A name such as `confidence` only counts if it otherwise matches another file's.

    So `conf_room/1.jpg` stays an image. Each file lies under one of the `roots`, innermost first.
    """
    named: dict[Path, tuple[set[str], tuple[str, ...]]] = {}
    plain = {}
    for path in (path for path in files if path.suffix.lower() in SUFFIXES):
        parts = parts_under(path, next((r for r in roots[:-1] if r in path.parents), roots[-1]))
        if (index := _extra_part(parts)) is None:
            plain[path] = parts
        else:
            own = key_of([parts[index]], _EXTRA_WORDS)
            key = *key_of(parts[:index]), *own, *key_of(parts[index + 1 :])
            named[path] = _EXTRA_WORDS.intersection(split_words(parts[index])), key
    owners = defaultdict(list)
    for path, parts in plain.items() if named else ():
        owners[key_of(parts)].append(path)
    matched = sorted(path for path, (_, key) in named.items() if key in owners)
    masks = [path for path in matched if named[path][0] <= _MASK_WORDS]
    binary = [path for path in masks if not named[path][0] & _CONFIDENCE_WORDS]
    if any(len(np.unique(read_mask(p))) > 2 for p in binary[:: len(binary) // _LOOKED_AT + 1]):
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
    """The innermost name that marks an extra, unless one within it says what the file is."""
    is_settled = False
    for index in reversed(range(len(parts))):
        said = set(split_words(parts[index]))
        # In a folder such as `depth_vis`, a file's own name settles nothing.
        if said & _EXTRA_WORDS and (not is_settled or said <= _EXTRA_WORDS | ROLE_WORDS):
            return index
        is_settled |= bool(said & (DEPTH_WORDS | IMAGE_WORDS))
        if is_settled and index < len(parts) - 1:
            break
    return None
