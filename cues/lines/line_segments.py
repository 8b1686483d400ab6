"""Line segment detection, by growing regions of pixels whose gradients point the same way.

The idea comes from Burns et al. (1986) and from von Gioi's LSD. This version is several times
faster than OpenCV's LSD, because it computes no angles and seeds only edges with a useful slant.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from ...core.arrays import Array

WEAKEST = 5.2  # grey levels per pixel; below this, rounding errors can exceed the tolerance
TOLERANCE = math.cos(math.radians(22.5))  # between a pixel's gradient and its region's
# Pairs of tolerance and minimum density. A region that fills too little of its bounding rectangle
# is curved, so it is grown again with a tighter tolerance.
TRIES = (TOLERANCE, 0.7), (math.cos(math.radians(11)), 0.4), (math.cos(math.radians(5.5)), 0.0)
LEAST_PIXELS = 10
_LEVELS = 361  # no gradient is stronger


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with numba. Its disk cache notices changes only in the function's own file."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


@kernel
def grow_segments(grey: Array, least_slant: float, most_slant: float) -> Array:
    """Return the end points of the straight edges in a uint8 image: n x 2 x (x, y), in pixels.

    It searches between the two slants, in radians from horizontal, but may also return others.
    """
    width = grey.shape[1] + 1
    across, down, strengths = _gradients(grey)
    seeds = _seeds(across, down, strengths, width, least_slant, most_slant)
    free, region = strengths > 0, np.empty(len(strengths), np.uint32)
    ends, count = np.empty((len(seeds), 2, 2)), 0
    for seed in seeds:
        if not free[seed]:
            continue
        for tolerance, least_density in TRIES:
            size = _grow(seed, across, down, free, width, tolerance, region)
            if size < LEAST_PIXELS:
                break
            if _fit(region[:size], strengths, width, ends[count]) >= least_density:
                count += 1
                break
            free[region[:size]] = True
    return ends[:count]


@kernel
def _gradients(grey: Array) -> tuple[Array, Array, Array]:
    """Return the unit gradient (x and y) and its strength at each pixel corner, as flat arrays.

    The strength is 0 for weak gradients and at the border, so that regions stop there.
    """
    height, width = grey.shape
    shape = height + 1, width + 1
    across, down = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    strengths = np.zeros(shape, np.float32)
    for row in range(height - 1):
        above, below = grey[row], grey[row + 1]
        to_across, to_down = across[row + 1, 1:], down[row + 1, 1:]
        to_strengths = strengths[row + 1, 1:]
        for k in range(width - 1):
            falling = np.float32(below[k + 1]) - np.float32(above[k])
            rising = np.float32(above[k + 1]) - np.float32(below[k])
            x, y = falling + rising, falling - rising
            twice = np.sqrt(x * x + y * y) + np.float32(1e-6)
            to_across[k], to_down[k] = x / twice, y / twice
            to_strengths[k] = twice * np.float32(0.5) * np.float32(twice > np.float32(2 * WEAKEST))
    return across.ravel(), down.ravel(), strengths.ravel()


@kernel
def _seeds(
    across: Array, down: Array, strengths: Array, width: int, least: float, most: float
) -> Array:
    """Return the points on an edge of a wanted slant that continues both ways, strongest first."""
    low, high = math.sin(least), math.sin(most)
    places, count = np.empty(len(strengths), np.uint32), 0
    for place in range(len(strengths)):  # without a branch, which would be mispredicted
        places[count] = place
        count += (strengths[place] > 0) & (abs(across[place]) > low) & (abs(across[place]) < high)
    kept = 0
    for place in places[:count]:
        x, y = across[place], down[place]
        step = round(y) - round(x) * width  # to the next place along the edge
        before, after = place - step, place + step
        places[kept] = place
        kept += (x * across[before] + y * down[before] > TOLERANCE) & (
            x * across[after] + y * down[after] > TOLERANCE
        )
    starts = np.zeros(_LEVELS + 2, np.int64)  # a counting sort
    for place in places[:kept]:
        starts[_LEVELS + 1 - int(strengths[place])] += 1
    starts, seeds = starts.cumsum(), np.empty(kept, np.uint32)
    for place in places[:kept]:
        level = _LEVELS - int(strengths[place])
        seeds[starts[level]] = place
        starts[level] += 1
    return seeds


@kernel
def _grow(
    seed: int, across: Array, down: Array, free: Array, width: int, tolerance: float, region: Array
) -> int:
    """Add free neighbours to `region` while they match its mean direction, and return its size."""
    region[0], free[seed] = seed, False
    x, y, size, done = across[seed], down[seed], 1, 0
    while done < size:
        centre, known, least = region[done], size, tolerance * math.sqrt(x * x + y * y)
        for step in -width - 1, -width, 1 - width, -1, 1, width - 1, width, width + 1:
            place = np.uint32(centre + step)
            joins = free[place] & (x * across[place] + y * down[place] > least)
            region[size] = place
            free[place] &= not joins
            size += joins
        for k in range(known, size):
            x, y = x + across[region[k]], y + down[region[k]]
        done += 1
    return size


@kernel
def _fit(region: Array, strengths: Array, width: int, ends: Array) -> float:
    """Write the ends of the region's main axis, and return its density in its bounding box."""
    total = x = y = xx = xy = yy = 0.0
    for place in region:
        row, column = divmod(place, np.uint32(width))
        weight = np.float64(strengths[place])
        total, x, y = total + weight, x + weight * column, y + weight * row
        xx, xy = xx + weight * column * column, xy + weight * column * row
        yy += weight * row * row
    x, y = x / total, y / total
    angle = math.atan2(2 * (xy / total - x * y), (xx - yy) / total - x * x + y * y) / 2
    cos, sin = math.cos(angle), math.sin(angle)
    first = last = left = right = 0.0
    for place in region:
        row, column = divmod(place, np.uint32(width))
        along, aside = (column - x) * cos + (row - y) * sin, (row - y) * cos - (column - x) * sin
        first, last = min(first, along), max(last, along)
        left, right = min(left, aside), max(right, aside)
    for end, along in enumerate((first, last)):  # a corner lies half a pixel before its pixel
        ends[end, 0], ends[end, 1] = x + along * cos - 0.5, y + along * sin - 0.5
    return len(region) / ((last - first) * max(right - left, 1.0))
