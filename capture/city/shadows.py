"""Shadow maps: the city as the sun sees it, finely around the camera and coarsely everywhere."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from .jit import Vector
from .placement import BLOCK, STREETS
from .raster import rasterise
from .scene import City
from .view import axes

_CELL = 32.0  # cameras in one cube of this size share a fine map


class ShadowMap(NamedTuple):
    nearness: Array  # of what the sun's light meets first, in metres
    projection: Array
    texel: float  # metres


def shadow_maps(city: City, sun: Vector, eye: Array) -> tuple[ShadowMap, ShadowMap]:
    """The fine map and the coarse one."""
    x, y, z = np.rint(eye / _CELL) * _CELL
    middle = (STREETS[0] + STREETS[-1]) / 2 * BLOCK
    return (
        _shadow_map(city, city.edits, sun, (x, y, z), 0.11, 1024),
        _shadow_map(city, city.edits, sun, (middle, middle, 0.0), 0.8, 1536),
    )


@lru_cache(maxsize=4)
def _shadow_map(
    city: City, edits: int, sun: Vector, centre: Vector, texel: float, side: int
) -> ShadowMap:
    forward, right, up = axes(sun).T
    projection = np.eye(4)
    projection[:3, :3] = right / texel, -up / texel, -forward
    # Whole texels only, so that a shadow's edge stays put from one map to the next.
    projection[:2, 3] = side // 2 - np.rint(projection[:2, :3] @ centre)
    return ShadowMap(rasterise(city, projection, (side, side)).nearness, projection, texel)
