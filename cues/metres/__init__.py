"""Metres from familiar size: the scale of a depth map, from the objects that it shows."""

from .estimation import Scale, ScaleEstimator, estimate_scale
from .learning import learn_sizes
from .tables import CAMERA, SizeTable, read_size_table

__all__ = [
    "CAMERA",
    "Scale",
    "ScaleEstimator",
    "SizeTable",
    "estimate_scale",
    "learn_sizes",
    "read_size_table",
]
