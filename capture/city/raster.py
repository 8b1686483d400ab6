"""The rasteriser, which finds the nearest triangle and its actor at each pixel.

A projection is a 4 x 4 matrix from the world to (column, row, nearness, 1) * w. Nearness is 1 /
depth for a camera, and the distance towards the sun for a shadow map. Both are linear in screen
space.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Size
from .jit import Vector, affine, inline, kernel, mix, place, scale, vector
from .scene import City

NEAR_PLANE = 0.1  # metres, as in Unreal
NOTHING = -1
ACTOR_SHIFT = 32
FACE_MASK = (1 << ACTOR_SHIFT) - 1
_SEAM = 1e-6  # pixels by which triangles overlap, so that rounding opens no cracks


class Visible(NamedTuple):
    nearness: Array  # float32; minus infinity where there is nothing
    surfaces: Array  # actor << ACTOR_SHIFT | triangle, or NOTHING


def rasterise(city: City, projection: Array, size: Size) -> Visible:
    """Find the nearest surface at each pixel of a (height, width) image, under a projection."""
    order = _front_to_back(city, projection, size)
    actors = city.actors.take(order)
    visible = Visible(np.full(size, -np.inf, np.float32), np.full(size, NOTHING, np.int64))
    models, vertices, triangles = city.geometry[:3]
    _draw(
        order,
        models.take(actors["model"]),
        projection @ actors["to_world"],
        vertices,
        triangles,
        np.empty((np.iinfo(triangles.dtype).max, 4)),
        visible,
    )
    return visible


def _front_to_back(city: City, projection: Array, size: Size) -> Array:
    """The actors whose bounding spheres reach into view."""
    column, row, nearness, w = projection
    planes = np.array([column + w, size[1] * w - column, row + w, size[0] * w - row])
    planes /= np.linalg.norm(planes[:, :3], axis=1, keepdims=True)
    inside = np.einsum("pi,in->pn", planes[:, :3], city.centres) + planes[:, 3:]
    actors = np.flatnonzero((inside.min(axis=0) > -city.radii) & city.present)
    away = np.einsum("i,in->n", (w - nearness)[:3], city.centres)[actors]
    order: Array = actors[np.argsort(away, kind="stable")]
    return order


@kernel
def _draw(
    actors: Array,
    models: Array,
    matrices: Array,
    vertices: Array,
    triangles: Array,
    screen: Array,
    visible: Visible,
) -> None:
    for index in range(len(actors)):
        model, matrix = models[index], matrices[index]
        if _is_hidden(model.box, matrix, visible.nearness):
            continue
        first = model.vertices[0]
        for vertex in range(model.vertices[1] - first):
            point = vector(vertices[first + vertex])
            w = affine(matrix[3], point)
            seen = scale(place(matrix, point), 1.0 / w if w >= NEAR_PLANE else 1.0)
            screen[vertex, 0], screen[vertex, 1], screen[vertex, 2] = seen
            screen[vertex, 3] = w
        for triangle in range(model.triangles[0], model.triangles[1]):
            surface = actors[index] << ACTOR_SHIFT | triangle
            a = screen[triangles[triangle, 0]]
            b = screen[triangles[triangle, 1]]
            c = screen[triangles[triangle, 2]]
            if min(a[3], b[3], c[3]) >= NEAR_PLANE:
                _fill(vector(a), vector(b), vector(c), surface, visible)
            elif max(a[3], b[3], c[3]) >= NEAR_PLANE:
                while a[3] < NEAR_PLANE or c[3] >= NEAR_PLANE:  # until a is in front, and c behind
                    a, b, c = b, c, a
                second = vector(b) if b[3] >= NEAR_PLANE else _cut(a, b)
                _fill(vector(a), second, _cut(a, c), surface, visible)
                if b[3] >= NEAR_PLANE:
                    _fill(second, _cut(b, c), _cut(a, c), surface, visible)


@inline
def _cut(front: Array, behind: Array) -> Vector:
    """Where an edge meets the near plane, on screen. Only `front` has been divided by its w."""
    share = (front[3] - NEAR_PLANE) / (front[3] - behind[3])
    return scale(mix(scale(vector(front), front[3]), vector(behind), share), 1.0 / NEAR_PLANE)


@inline
def _is_hidden(box: Array, matrix: Array, nearness: Array) -> bool:
    """Whether what is already drawn covers a model's bounding box."""
    left = top = math.inf
    right = bottom = nearest = -math.inf
    for corner in range(8):
        point = box[corner & 1, 0], box[corner >> 1 & 1, 1], box[corner >> 2, 2]
        w = affine(matrix[3], point)
        if w < NEAR_PLANE:
            return False
        x, y, near = scale(place(matrix, point), 1.0 / w)
        left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
        nearest = max(nearest, near)
    first, stop = _pixels(left, right, nearness.shape[1])
    first_row, stop_row = _pixels(top, bottom, nearness.shape[0])
    for row in range(first_row, stop_row):
        line, uncovered = nearness[row, first:stop], 0
        for column in range(len(line)):
            uncovered += line[column] < np.float32(nearest)
        if uncovered:
            return False
    return True


@inline
def _pixels(low: float, high: float, count: int) -> tuple[int, int]:
    """The range of pixels whose centres lie between two coordinates."""
    first = math.ceil(min(1.0 * count, max(0.0, low - _SEAM)))
    return first, max(math.floor(min(count - 1.0, max(-1.0, high + _SEAM))) + 1, first)


@inline
def _fill(a: Vector, b: Vector, c: Vector, surface: int, visible: Visible) -> None:
    area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
    height, width = visible.nearness.shape
    left, right = min(a[0], b[0], c[0]), max(a[0], b[0], c[0])
    first, stop = _pixels(left, right, width)
    first_row, stop_row = _pixels(min(a[1], b[1], c[1]), max(a[1], b[1], c[1]), height)
    if (area < 1e-9) | (first == stop) | (first_row == stop_row):
        return
    per_column = ((b[2] - a[2]) * (c[1] - a[1]) - (c[2] - a[2]) * (b[1] - a[1])) / area
    per_row = ((c[2] - a[2]) * (b[0] - a[0]) - (b[2] - a[2]) * (c[0] - a[0])) / area
    for row in range(first_row, stop_row):
        span = _narrow(_narrow(_narrow((left, right), a, b, row), b, c, row), c, a, row)
        first, stop = _pixels(span[0], span[1], width)
        start = a[2] + (first - a[0]) * per_column + (row - a[1]) * per_row
        nearness, surfaces = visible.nearness[row, first:stop], visible.surfaces[row, first:stop]
        for column in range(len(nearness)):
            near = np.float32(start + column * per_column)
            if near > nearness[column]:
                nearness[column], surfaces[column] = near, surface


@inline
def _narrow(span: tuple[float, float], start: Vector, end: Vector, row: int) -> tuple[float, float]:
    """The part of a row's span that lies inside one edge."""
    drop = end[1] - start[1]
    crossing = start[0] + (row - start[1]) * ((end[0] - start[0]) / drop)
    return (
        max(span[0], crossing) if drop < -_SEAM else span[0],
        min(span[1], crossing) if drop > _SEAM else span[1],
    )
