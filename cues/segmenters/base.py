"""What every segmenter is."""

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
    """Pixels of value k show an object of the class `names[k - 1]`. 0 is the background."""

    labels: Array
    names: list[str]

    @classmethod
    def largest(cls, labels: Array, names: Sequence[str | None]) -> Objects:
        """From a map of any numbers: the named objects that show, largest first."""
        areas = np.bincount(labels.ravel(), minlength=len(names) + 1)
        order = np.argsort(-areas[1 : len(names) + 1], kind="stable")
        kept = [k for k in order.tolist() if areas[k + 1] and names[k]][:MOST_OBJECTS]
        numbers = np.zeros(len(areas), np.uint8)
        numbers[np.array(kept, int) + 1] = np.arange(1, len(kept) + 1)
        return cls(numbers.take(labels), [str(names[k]) for k in kept])

    @classmethod
    def of_masks(cls, masks: Sequence[Array] | Array, names: Sequence[str], size: Size) -> Objects:
        """Where masks overlap, the smaller wins, as the larger tends to include what hides it."""
        labels = np.zeros(size, np.uint16)
        for k in sorted(range(len(names)), key=lambda k: -np.count_nonzero(masks[k])):
            labels[masks[k]] = k + 1
        return cls.largest(labels, names)

    @cached_property
    def areas(self) -> Array:
        return np.bincount(self.labels.ravel(), minlength=len(self.names) + 1)[1:]

    @cached_property
    def boxes(self) -> Array:
        """Top, left, bottom and right of each, the last two exclusive."""
        from scipy.ndimage import find_objects

        found = find_objects(self.labels, len(self.names))
        return np.array([(y.start, x.start, y.stop, x.stop) for y, x in found], int).reshape(-1, 4)


class Segmenter(Protocol):
    @property
    def weights(self) -> str:
        """Changes whenever its results may."""

    @property
    def classes(self) -> list[str]:
        """As far as they are known beforehand."""

    def __call__(self, subjects: Sequence[CueInput]) -> Iterator[Objects]: ...
