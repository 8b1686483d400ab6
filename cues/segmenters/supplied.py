"""Segmenters that read existing masks, from a capture or from another tool."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from ...core.errors import DepthcueError
from ...core.files import files_under, fingerprint
from ...core.images import read_header
from ...core.text import read_text
from ...datasets import Frame, read_instances
from ..base import CueInput
from .base import Objects

_FLAT = 0.3  # in metres; anything lower than this and wider than _WIDE is ground
_WIDE = 3.0


class RecordedMasks:
    """Reads the instance masks that were recorded during a capture."""

    weights = "recorded"

    def __init__(self) -> None:
        self.classes: list[str] = []

    def __call__(self, subjects: Sequence[CueInput]) -> Iterator[Objects]:
        return (recorded_objects(_frame_of(subject))[0] for subject in subjects)


def recorded_objects(frame: Frame) -> tuple[Objects, list[list[float]]]:
    """Return a frame's recorded objects, and each one's height, width and length in metres."""
    labels, things = read_instances(frame)
    upright = {
        str(k): thing
        for k, thing in enumerate(things)
        if thing.size[2] > _FLAT or max(thing.size) < _WIDE
    }
    found = Objects.largest(
        labels, [str(k) if str(k) in upright else None for k in range(len(things))]
    )
    kept = [upright[k] for k in found.names]
    sizes = [[thing.size[2], *sorted(thing.size[:2])] for thing in kept]
    return Objects(found.labels, [thing.kind for thing in kept]), sizes


class FolderMasks:
    """Reads each frame's label map from `ID.png`, and its names from `ID.json` or `labels.json`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def weights(self) -> str:
        files = sorted(files_under(self._folder))
        return fingerprint([(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files])

    @cached_property
    def classes(self) -> list[str]:
        lists = sorted(path for path in files_under(self._folder) if path.suffix == ".json")
        return list(dict.fromkeys(name for path in lists for name in _read_names(path).values()))

    def __call__(self, subjects: Sequence[CueInput]) -> Iterator[Objects]:
        for subject in subjects:
            path = self._folder / f"{_frame_of(subject).id}.png"
            size = read_header(path).size
            with Image.open(path) as image:  # unlike OpenCV, it keeps a palette's indices
                labels = np.array(image)
            if labels.ndim != 2 or size != subject.size:
                raise DepthcueError(
                    f"{path} is not a label map of {subject.size[1]}x{subject.size[0]} pixels.",
                    "Save it as a single channel of integers, at the size of the frame.",
                )
            own = path.with_suffix(".json")
            names = _read_names(own if own.exists() else self._folder / "labels.json")
            shifted = labels.astype(np.int32) + 1  # a semantic map's 0 may be a class
            yield Objects.largest(shifted, [names.get(k) for k in range(shifted.max())])


def _read_names(path: Path) -> dict[int, str]:
    try:
        names = json.loads(read_text(path))
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return {int(k): name for k, name in pairs if not re.fullmatch("(?i)_*background_*", name)}
    except ValueError, AttributeError, TypeError:
        raise DepthcueError(
            f"{path} is not a JSON list or mapping of class names.",
            'Write {"1": "car", "2": "person"}, or a list of names.',
        ) from None


def _frame_of(subject: CueInput) -> Frame:
    if subject.frame is None:
        raise DepthcueError(
            "These cues use masks that were supplied with a data set, and this image has none.",
            "To predict other images, extract the cues with a network as --segmenter, and train "
            "again.",
        )
    return subject.frame
