"""Weather, and the light and sky that follow from it. Light is linear RGB."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from ...core.arrays import Array
from .jit import Vector
from .textures import noise
from .view import axes

_SKY_SIDE = 512
_CLEAR_AIR = 0.0005  # extinction per metre; even without fog, distant things look paler


@dataclass(frozen=True)
class Weather:
    """The sun, fog and clouds. They change the colours, but never depth or instances."""

    sun: Vector = (-45.0, 30.0, 0.0)  # its light's (pitch, yaw, roll); a positive pitch is night
    fog: float = 0.0  # Unreal's fog density
    overcast: float = 0.0  # 0 is a few clouds; at 1 they hide the sun
    glare: float = 0.0  # at 1, shadows are deep and the sky is white, as in a cheap camera

    @property
    def is_night(self) -> bool:
        return self.sun[0] > 0

    @property
    def extinction(self) -> float:
        """Per metre. 5% of contrast is left at 80 m for a fog of 0.05, and at 500 m for 0.02."""
        return 15 * min(max(self.fog, 0.0), 10.0) ** 2


class Light(NamedTuple):
    to_sun: Vector
    sun: Vector
    from_above: Vector
    from_below: Vector
    haze: Vector
    extinction: float
    sky_extinction: float  # the optical depth of the fog straight up
    lamps: float  # 0 by day, 1 at night
    sky: Array  # a dome: see `dome_directions`
    surroundings: Array  # a dome with a skyline, for reflections


@lru_cache(maxsize=4)
def light_of(weather: Weather, seed: int) -> Light:
    """Compute the light and the sky for a weather. The seed chooses the clouds."""
    to_sun = -axes(weather.sun)[:, 0]
    day = float(_ramp(to_sun[2], -0.03, 0.2))
    noon = _ramp(to_sun[2], 0.05, 0.55)
    clear = math.exp(-45 * weather.extinction)
    sun = _blend((2.3, 1.2, 0.5), (2.1, 1.9, 1.58), noon) * _ramp(to_sun[2], 0.0, 0.1)
    overcast, glare = np.clip([weather.overcast, weather.glare], 0, 1).tolist()
    sun = sun * (1 - overcast) * (1 + 0.9 * glare)
    skylight = _blend((0.95, 0.97, 1.0), (0.72, 0.79, 0.93), clear)
    skylight = _blend(skylight, (1.4, 1.42, 1.48), overcast)
    shadows = 1 - 0.7 * glare * (1 - overcast)
    horizon = _blend((0.95, 0.7, 0.52), (0.72, 0.85, 1.02), noon)
    haze = _blend((0.022, 0.021, 0.028), _blend((0.74, 0.77, 0.8), horizon, clear), day)
    haze = _blend(haze, (0.8, 0.82, 0.85), overcast * day)
    sky = _sky(seed, to_sun, sun, haze, day, overcast)
    return Light(
        to_sun=_vector(to_sun),
        sun=_vector(sun * clear),
        from_above=_vector(_blend((0.022, 0.028, 0.05), skylight * shadows, day)),
        from_below=_vector(_blend((0.012, 0.011, 0.012), (0.58, 0.52, 0.44), day) * shadows),
        haze=_vector(haze),
        extinction=_CLEAR_AIR * shadows + weather.extinction,
        sky_extinction=60.0 * weather.extinction,
        lamps=1 - float(_ramp(to_sun[2], 0.0, 0.08)),
        sky=sky * np.float32(1 + 3.5 * glare * day),
        surroundings=_surroundings(sky, day),
    )


def dome_directions(side: int) -> Array:
    """Each texel's direction in Lambert's equal-area map, with the zenith in the middle."""
    y, x = np.indices((side, side), np.float32) * np.float32(2 / (side - 1)) - 1
    squared = np.minimum(x * x + y * y, 1)
    stretch = 2 * np.sqrt(1 - squared)
    return np.dstack([x * stretch, y * stretch, 1 - 2 * squared])


def _sky(
    seed: int, to_sun: Array, sun: Array, horizon: Array, day: float, overcast: float
) -> Array:
    directions = dome_directions(_SKY_SIDE)
    height = np.maximum(directions[..., 2:], 0)
    zenith = _blend((0.002, 0.004, 0.012), (0.1, 0.27, 0.8), day)
    sky = _blend(_blend(zenith, horizon, overcast), horizon, np.exp(-4.5 * height))

    overhead = directions[..., :2] / (height + 0.18) * 60 + 256  # a flat layer, seen from below
    layer = noise(abs(seed), 8, 256, side=512, falloff=0.55)
    cloud = cv2.remap(layer, overhead, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    cloud = cloud[..., None]
    lit = _blend((0.016, 0.016, 0.022), (0.75, 0.78, 0.85), day) + 0.45 * sun
    cover = _ramp(cloud + overcast, 0.1, 1.1) * _ramp(height, 0.0, 0.2)
    sky = _blend(sky, lit * (1 - 0.5 * _ramp(cloud, 0.8, 2.4)), cover)

    off_sun = 1 - np.einsum("yxi,i->yx", directions, to_sun)[..., None]
    sky += sun * (0.25 * np.exp(-25 * off_sun) + 6 * np.exp(-1500 * off_sun) * (1 - cover))
    return sky.astype(np.float32)


def _surroundings(sky: Array, day: float) -> Array:
    side = _SKY_SIDE // 4
    x, y, z = np.moveaxis(dome_directions(side), -1, 0)
    house = ((np.arctan2(y, x) / np.pi + 1) * 11.99).astype(int)
    heights, shades = np.random.default_rng(0).uniform((0.02, 0.04), (0.45, 0.4), (24, 2)).T
    walls = np.where(z > 0, shades[house], 0.08)[..., None] * (1, 0.93, 0.85) * (0.04 + day)
    small = cv2.resize(sky, (side, side), interpolation=cv2.INTER_AREA)
    dome = np.where((z < heights[house])[..., None], walls, small).astype(np.float32)
    return cv2.GaussianBlur(dome, (3, 3), 0)


def _ramp(value: Array, low: float, high: float) -> Array:
    share = np.clip((value - low) / (high - low), 0, 1)
    smooth: Array = share * share * (3 - 2 * share)
    return smooth


def _blend(a: Vector | Array, b: Vector | Array, share_of_b: float | Array) -> Array:
    blended: Array = np.add(a, np.subtract(b, a) * share_of_b)
    return blended


def _vector(array: Array) -> Vector:
    return float(array[0]), float(array[1]), float(array[2])
