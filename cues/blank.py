"""Cue N: a constant. A model that sees only this can learn no more than the mean depth map."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Rgb, Size
from .base import Cue, CueArrays


@dataclass(frozen=True)
class Blank(Cue):
    letter = "N"
    name = "blank"
    channels = 1
    version = 1
    is_stored = False

    def encode(self, rgb: Rgb) -> CueArrays:
        return {}

    def decode(self, stored: CueArrays, size: Size) -> Array:
        return np.full((1, 1, 1), 100, np.float32)
