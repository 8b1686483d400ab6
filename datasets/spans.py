"""Row numbers as [start, stop] pairs, so that their size does not grow with a sequence's."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array

Spans = list[list[int]]


def to_spans(rows: ArrayLike) -> Spans:
    numbers = np.unique(rows).astype(int)
    first = np.diff(numbers, prepend=-2) > 1
    return [
        [int(a), int(b) + 1]
        for a, b in zip(numbers[first], numbers[np.roll(first, -1)], strict=True)
    ]


def from_spans(spans: Spans) -> Array:
    return np.concatenate([np.arange(0), *(np.arange(start, stop) for start, stop in spans)])
