"""The segmenter interface and its result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ...core.arrays import Array, Size
from ..base import CueInput

MOST_OBJECTS = 255  # a label is a byte


@dataclass(frozen=True)
class Objects:
    """An H x W label map. Value k marks an object of class `names[k - 1]`, and 0 the background."""

    labels: Array
    names: list[str]

    @classmethod
    def largest(cls, labels: Array, names: Sequence[str | None]) -> Objects:
        """Renumber a label map by area, keeping the 255 largest objects that have a name."""
        areas = np.bincount(labels.ravel(), minlength=len(names) + 1)
        order = np.argsort(-areas[1 : len(names) + 1], kind="stable")
        kept = [k for k in order.tolist() if areas[k + 1] and names[k]][:MOST_OBJECTS]
        numbers = np.zeros(len(areas), np.uint8)
        numbers[np.array(kept, int) + 1] = np.arange(1, len(kept) + 1)
        return cls(numbers.take(labels), [str(names[k]) for k in kept])

    @classmethod
    def of_masks(cls, masks: Sequence[Array] | Array, names: Sequence[str], size: Size) -> Objects:
        """Merge boolean masks. Where they overlap the smaller wins, as it is usually in front."""
        labels = np.zeros(size, np.uint16)
        for k in sorted(range(len(names)), key=lambda k: -np.count_nonzero(masks[k])):
            labels[masks[k]] = k + 1
        return cls.largest(labels, names)

    @cached_property
    def areas(self) -> Array:
        return np.bincount(self.labels.ravel(), minlength=len(self.names) + 1)[1:]

    @cached_property
    def boxes(self) -> Array:
        """Each object's top, left, bottom and right in pixels. The last two are exclusive."""
        from scipy.ndimage import find_objects

        found = find_objects(self.labels, len(self.names))
        return np.array([(y.start, x.start, y.stop, x.stop) for y, x in found], int).reshape(-1, 4)


class Segmenter(Protocol):
    """A callable that yields the objects of each image."""

    @property
    def weights(self) -> str:
        """A hash that changes whenever the results might."""

    @property
    def classes(self) -> list[str]:
        """The class names that are known before any image is segmented."""

    def __call__(self, subjects: Sequence[CueInput]) -> Iterator[Objects]: ...
