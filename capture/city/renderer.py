"""Rendering one view of the city: colour, depth and instances.

Depth and instances are sampled at each pixel's centre. For anti-aliasing, colour is also sampled at
the pixel's four corners, wherever they show a different surface.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
from dask.system import CPU_COUNT

from ...core.arrays import Array, Depth, Rgb, Size
from .jit import kernel
from .raster import ACTOR_SHIFT, NEAR_PLANE, Visible, rasterise
from .scene import City
from .shading import Stage, shade
from .shadows import shadow_maps
from .view import View
from .weather import Weather, light_of

_THREADS = min(CPU_COUNT, 8)
_POOL = ThreadPoolExecutor(_THREADS, thread_name_prefix="city")
_BAND = 8  # consecutive rows that one thread shades
_DIMMEST_DAY = 90  # mean grey level, just above the minimum that plans expect by day
_GAINS = np.linspace(1, 3, 21)
_HALF_A_PIXEL_BACK = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])


class Rendering(NamedTuple):
    """The three images that `render` returns, each of height x width."""

    rgb: Rgb
    depth: Depth  # metres along the optical axis; infinity is sky
    instances: Array  # int32: the actor at each pixel, or -1 for sky


def render(city: City, view: View, weather: Weather) -> Rendering:
    """Render a view of the city. The result depends only on the arguments."""
    if (actor := city.enclosing(view.eye)) is not None:
        return Rendering(
            np.full((*view.size, 3), 8, np.uint8),
            np.full(view.size, NEAR_PLANE, np.float32),
            np.full(view.size, actor, np.int32),
        )
    height, width = view.size
    rays = view.rays()
    corner_rays = rays @ _HALF_A_PIXEL_BACK
    drawing = _POOL.submit(_rasterise_view, city, view.eye, corner_rays, (height + 1, width + 1))
    centres = _rasterise_view(city, view.eye, rays, view.size)
    shadows = shadow_maps(city, weather.sun, view.eye)
    light = light_of(weather, city.seed)
    stage = Stage(city.geometry, city.actors, city.ground, light, *shadows, view.eye)
    corners = drawing.result()

    rgb = np.empty((height, width, 3), np.uint8)
    corner_rgb = np.empty((height + 1, width + 1, 3), np.uint8)
    everywhere, on_edges = np.ones(view.size, bool), _edges(centres.surfaces, corners.surfaces)

    def colour(thread: int) -> None:
        rows = np.flatnonzero(np.arange(height + 1) // _BAND % _THREADS == thread)
        shade(stage, rays, centres, everywhere, rows[rows < height], rgb)
        shade(stage, corner_rays, corners, on_edges, rows, corner_rgb)

    others = _POOL.map(colour, range(1, _THREADS))
    colour(0)
    list(others)
    _blend_corners(rgb, centres.surfaces, corner_rgb, corners.surfaces)
    glare = min(max(weather.glare, 0), 1)
    rgb = _brightened(rgb, _DIMMEST_DAY * (1 - light.lamps) * (1 - 0.2 * glare))
    with np.errstate(divide="ignore"):
        depth = np.reciprocal(np.maximum(centres.nearness, 0))
    return Rendering(rgb, depth, (centres.surfaces >> ACTOR_SHIFT).astype(np.int32))


def _brightened(rgb: Rgb, min_brightness: float) -> Rgb:
    """Imitate automatic exposure, without which a day under trees would be as dark as night."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    if cv2.mean(grey)[0] >= min_brightness:
        return rgb
    shares = np.bincount(grey.ravel().astype(int), minlength=256) / grey.size
    means = np.minimum(np.outer(_GAINS, np.arange(256)), 255) @ shares
    return np.asarray(
        cv2.convertScaleAbs(rgb, alpha=float(np.interp(min_brightness, means, _GAINS)))
    )


def _rasterise_view(city: City, eye: Array, rays: Array, size: Size) -> Visible:
    to_pixels = np.linalg.inv(rays)
    column, row, depth = np.column_stack([to_pixels, -to_pixels @ eye])
    return rasterise(city, np.array([column, row, (0, 0, 0, 1), depth]), size)


def _edges(centres: Array, corners: Array) -> Array:
    """The corners that show another surface than a pixel beside them."""
    height, width = centres.shape
    edges = np.zeros(corners.shape, bool)
    for down, across in np.ndindex(2, 2):
        window = np.s_[down : down + height, across : across + width]
        edges[window] |= corners[window] != centres
    return edges


@kernel
def _blend_corners(rgb: Array, centres: Array, corner_rgb: Array, corners: Array) -> None:
    for row in range(rgb.shape[0]):
        for column in range(rgb.shape[1]):
            here, weight, red, green, blue = rgb[row, column], 0, 0, 0, 0
            for corner in range(4):
                y, x = row + (corner >> 1), column + (corner & 1)
                if corners[y, x] != centres[row, column]:
                    weight += 1
                    red += corner_rgb[y, x, 0]
                    green += corner_rgb[y, x, 1]
                    blue += corner_rgb[y, x, 2]
            if weight:  # each corner is a sixth of the pixel
                here[0] = (here[0] * (6 - weight) + red + 3) // 6
                here[1] = (here[1] * (6 - weight) + green + 3) // 6
                here[2] = (here[2] * (6 - weight) + blue + 3) // 6
