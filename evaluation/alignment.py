"""Per-frame alignment of relative depth to the ground truth.

An alignment takes the predicted and true values of the valid pixels as flat arrays, and returns the
aligned prediction. Aligned scores measure the shape of a depth map, not its accuracy in metres.
"""

from collections.abc import Callable

import numpy as np

from ..core.arrays import Array
from ..core.geometry import fast_median

Align = Callable[[Array, Array], Array]


def _median_scaling(predicted: Array, true: Array) -> Array:
    median = fast_median(predicted)
    return predicted * (fast_median(true) / median) if 0 < median < np.inf else predicted


def _scale_and_shift(predicted: Array, true: Array) -> Array:
    finite = np.nan_to_num(predicted.astype(np.float64), posinf=1e9, neginf=-1e9)
    centred = finite - finite.mean()
    slope = centred @ true / (centred @ centred or 1)
    return np.asarray(true.mean() + slope * centred, true.dtype)


def _inverse_scale_and_shift(predicted: Array, true: Array) -> Array:
    return np.asarray(1 / _scale_and_shift(predicted, 1 / true).clip(1e-8), true.dtype)


ALIGNMENTS: dict[str, Align] = {
    "none": lambda predicted, true: predicted,
    "median": _median_scaling,  # depth with an unknown scale, as from monodepth2
    "affine": _scale_and_shift,  # depth with an unknown scale and shift
    "disparity": _inverse_scale_and_shift,  # the same for inverse depth, as from MiDaS
}
