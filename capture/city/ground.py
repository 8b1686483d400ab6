"""Precomputed maps of the ground's light: shade under objects, and light under street lamps."""

from typing import NamedTuple

import cv2
import numpy as np

from ...core.arrays import Array
from .placement import BLOCK, STREETS, Placement

START = (STREETS[0] - 1) * BLOCK  # of both maps, along X and along Y
EXTENT = (len(STREETS) + 1) * BLOCK
SHADE_CELL, LAMP_CELL = 0.3, 1.0
SKY_HIDDEN = {
    **dict.fromkeys(["Car", "Bus", "Truck"], 245),
    **dict.fromkeys(["Bench", "Bush", "Hedge", "Thicket"], 130),
    "Person": 120,
    "Tree": 55,
}


class GroundMaps(NamedTuple):
    """Two uint8 maps, indexed [Y, X]."""

    shade: Array
    lamplight: Array


def ground_maps(placements: list[Placement], bounds: Array) -> GroundMaps:
    shade = np.zeros((round(EXTENT / SHADE_CELL),) * 2, np.uint8)
    lamps = np.zeros((round(EXTENT / LAMP_CELL),) * 2, np.float32)
    footprints = np.rint((bounds[..., :2] - START) / SHADE_CELL).astype(int).tolist()
    for placed, ((left, low), (right, high)) in zip(placements, footprints, strict=True):
        if hidden := SKY_HIDDEN.get(placed.mesh.kind):
            under = shade[low : high + 1, left : right + 1]
            np.maximum(under, hidden, out=under)
        elif placed.mesh.kind == "StreetLamp":
            cells = SHADE_CELL / LAMP_CELL / 2
            lamps[round((low + high) * cells), round((left + right) * cells)] = 1
    bright, faint = (cv2.GaussianBlur(lamps, (0, 0), reach) for reach in (3.8, 10))
    pools = 15_000 * bright + 9_000 * faint
    return GroundMaps(cv2.GaussianBlur(shade, (5, 5), 0), np.minimum(pools, 255).astype(np.uint8))
