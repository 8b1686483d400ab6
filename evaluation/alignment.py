"""Fitting relative depth to each frame's truth. Such scores say nothing of metres."""

from collections.abc import Callable

import numpy as np

from ..core.arrays import Array

Align = Callable[[Array, Array], Array]


def _by_median(predicted: Array, true: Array) -> Array:
    middle = np.median(predicted)
    return predicted * (np.median(true) / middle) if 0 < middle < np.inf else predicted


def _by_line(predicted: Array, true: Array) -> Array:
    finite = np.nan_to_num(predicted.astype(np.float64), posinf=1e9, neginf=-1e9)
    spread = finite - finite.mean()
    slope = spread @ true / (spread @ spread or 1)
    return np.asarray(true.mean() + slope * spread, true.dtype)


def _by_inverse_line(predicted: Array, true: Array) -> Array:
    return np.asarray(1 / _by_line(predicted, 1 / true).clip(1e-8), true.dtype)


ALIGNMENTS: dict[str, Align] = {
    "none": lambda predicted, true: predicted,
    "median": _by_median,  # depth up to a scale, as monodepth2 gives
    "affine": _by_line,  # up to a scale and a shift
    "disparity": _by_inverse_line,  # inverse depth up to both, as MiDaS and Depth Anything give
}
