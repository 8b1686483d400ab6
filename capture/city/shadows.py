"""Shadow maps: a fine one around the camera, and a coarse one of the whole city."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...core.arrays import Array
from .jit import Vector
from .placement import BLOCK, STREETS
from .raster import rasterise
from .scene import City
from .view import axes

_CELL = 30.0  # cameras in one cube of this size share a fine map


class ShadowMap(NamedTuple):
    nearness: Array  # of what the sun's light meets first, in metres
    projection: Array
    texel: float  # metres


# The coarse map and the fine one in use, each under the arguments that it was drawn for.
_latest: WeakKeyDictionary[City, dict[object, ShadowMap]] = WeakKeyDictionary()
_UNUSED = ShadowMap(np.zeros((2, 2), np.float32), np.eye(4), 1.0)


def shadow_maps(city: City, sun: Vector, eye: Array) -> tuple[ShadowMap, ShadowMap]:
    """Return the fine and the coarse shadow map, reusing the last ones if they still apply."""
    if axes(sun)[2, 0] >= 0:  # the sun is down
        return _UNUSED, _UNUSED
    x, y, z = np.rint(eye / _CELL) * _CELL
    middle = (STREETS[0] + STREETS[-1]) / 2 * BLOCK
    old, new = _latest.get(city, {}), {}
    for settings in (((x, y, z), 0.11, 1024), ((middle, middle, 0.0), 0.8, 1536)):
        key: object = city.edits, sun, settings
        new[key] = old.get(key) or _shadow_map(city, sun, *settings)
    _latest[city] = new
    fine, coarse = new.values()
    return fine, coarse


def _shadow_map(city: City, sun: Vector, centre: Vector, texel: float, side: int) -> ShadowMap:
    forward, right, up = axes(sun).T
    projection = np.eye(4)
    projection[:3, :3] = right / texel, -up / texel, -forward
    # Whole texels only, so that a shadow's edge stays put from one map to the next.
    projection[:2, 3] = side // 2 - np.rint(projection[:2, :3] @ centre)
    return ShadowMap(rasterise(city, projection, (side, side)).nearness, projection, texel)
