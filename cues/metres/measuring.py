"""Measuring objects and the camera's height in a depth map, in units of its median depth."""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Depth
from ...core.geometry import Intrinsics, median_depth, unproject
from ...core.images import mean_log_depth
from ..objects.class_tables import spellings
from ..segmenters import Objects
from .tables import CAMERA, Side

_BORDER = 0.025  # of the shorter side; a box that comes nearer to the edge counts as cut off
_FEWEST_POINTS = 10  # of depth on an object
_FEWEST_PIXELS = 12  # along a side; a pixel more or less would change a shorter one too much
_FLOOR_CELLS = 120 * 160
_NORMAL_STEP = 3  # cells to either side
_LEAST_FLOOR = 0.04  # of the cells that have depth


@dataclass(frozen=True)
class Measurement:
    """One object, or the camera's height. `sides` are in units of the image's median depth."""

    name: str
    sides: dict[Side, float]
    box: list[int] | None = None  # left, top, right and bottom, in pixels


def measure(objects: Objects, depth: Depth, focal: float) -> list[Measurement]:
    """Measure each object that has depth, and the camera's height if the floor is in view.

    Args:
        objects: The image's masks.
        depth: Height x width, in any unit. Pixels of 0 or infinity are left out.
        focal: The focal length in pixels.
    """
    depth = depth / np.float32(median_depth(depth))
    (rows, columns), measurements = depth.shape, []
    border = _BORDER * min(rows, columns)
    for k, (top, left, bottom, right) in enumerate(objects.boxes.tolist()):
        on_it = depth[top:bottom, left:right][objects.labels[top:bottom, left:right] == k + 1]
        on_it = on_it[(on_it > 0) & np.isfinite(on_it)]
        if len(on_it) < _FEWEST_POINTS or not (names := spellings(objects.names[k])):
            continue
        has_whole_height = border <= top and bottom <= rows - border
        is_whole = has_whole_height and border <= left and right <= columns - border
        pixels: dict[Side, float] = {"height": bottom - top} if has_whole_height else {}
        pixels["diagonal" if is_whole else "cut diagonal"] = math.hypot(bottom - top, right - left)
        per_pixel = float(np.median(on_it)) / focal
        sides = {side: n * per_pixel for side, n in pixels.items() if n >= _FEWEST_PIXELS}
        measurements.append(Measurement(names[0], sides, [left, top, right, bottom]))
    if height := camera_height(depth, focal):
        measurements.append(Measurement(CAMERA, {"height": height}))
    return measurements


def camera_height(depth: Depth, focal: float) -> float | None:
    """The camera's distance from the floor in the depth's unit, or None if no floor is in view.

    The floor is the lowest surface that faces upwards. The camera must be roughly upright.
    """
    points, normals = _surface(depth, focal)
    up = np.array([0, -0.97, -0.24])  # for a camera that looks a little downwards
    for least_cosine in 0.8, 0.9, 0.96, 0.98, 0.98:
        if not len(facing_up := normals[normals @ up > least_cosine]):
            return None
        up = facing_up.sum(axis=0) / np.linalg.norm(facing_up.sum(axis=0))
    below = points @ -up
    floor = points[(normals @ up > 0.95) & (below > 0.88 * np.percentile(below, 99))]
    if len(floor) < max(_LEAST_FLOOR * len(points), _FEWEST_POINTS):
        return None
    for _ in range(3):  # each fit of the plane drops what lies far from it, such as a low step
        centre = floor.mean(axis=0)
        normal = np.linalg.svd(floor - centre, full_matrices=False)[2][2]
        distances = np.abs((floor - centre) @ normal)
        floor = floor[distances <= 2.5 * np.median(distances) + 1e-6]
    return float(abs(centre @ normal))


def _surface(depth: Depth, focal: float) -> tuple[Array, Array]:
    """Points on a coarse grid, and their unit normals towards the camera. Both are n x 3."""
    shrink = min(1, math.sqrt(_FLOOR_CELLS / depth.size))
    rows, columns = (max(1, round(side * shrink)) for side in depth.shape)
    camera = Intrinsics(focal * shrink, focal * shrink, (columns - 1) / 2, (rows - 1) / 2)
    points = unproject(np.exp(mean_log_depth(depth, (rows, columns))), camera)
    step, inner = 2 * _NORMAL_STEP, slice(_NORMAL_STEP, -_NORMAL_STEP)
    down = points[step:, inner] - points[:-step, inner]
    across = points[inner, step:] - points[inner, :-step]
    normals, points = np.cross(down, across), points[inner, inner]
    lengths = np.linalg.norm(normals, axis=-1)
    is_known = (lengths > 0) & np.isfinite(points[..., 2])
    return points[is_known], normals[is_known] / lengths[is_known, None]
