"""Run-length encoding of row numbers as [start, stop] pairs, which keeps the catalogue small."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array

Spans = list[list[int]]


def to_spans(rows: ArrayLike) -> Spans:
    """Encode a set of row numbers: [0, 1, 2, 7] becomes [[0, 3], [7, 8]]."""
    numbers = np.unique(rows).astype(int)
    first = np.diff(numbers, prepend=-2) > 1
    return [
        [int(a), int(b) + 1]
        for a, b in zip(numbers[first], numbers[np.roll(first, -1)], strict=True)
    ]


def from_spans(spans: Spans) -> Array:
    """Decode [start, stop] pairs to an array of row numbers."""
    return np.concatenate([np.arange(0), *(np.arange(start, stop) for start, stop in spans)])
