"""Triangle meshes, built from a few solids. Models are in metres, face +X and stand on Z = 0."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array
from .jit import Vector
from .textures import Texture


class Paint(IntEnum):
    """The colours that each actor chooses for itself."""

    MAIN = 0
    ACCENT = 1
    SKIN = 2
    HAIR = 3


@dataclass(frozen=True)
class Material:
    colour: Vector | Paint = Paint.MAIN  # as displayed, 0 to 1
    texture: Texture | None = None  # projected along the axis nearest to each face's normal
    tile: tuple[float, float] = (1.0, 1.0)  # metres that the texture covers
    origin: Vector = (0.0, 0.0, 0.0)  # a corner of one tile
    gloss: float = 0.0
    glow: float = 0.0  # light given off at night, as a multiple of the colour
    lit_windows: float = 0.0  # share of the tiles whose glass shines at night
    grime: float = 0.0  # strength of the large stains that hide a texture's repeats


@dataclass(eq=False)
class Mesh:
    """Triangles are wound so that (b - a) x (c - a) points out; their backs are not drawn."""

    kind: str
    vertices: list[Array] = field(default_factory=list)
    triangles: list[Array] = field(default_factory=list)
    materials: list[Material] = field(default_factory=list)  # one per triangle
    smooth: list[bool] = field(default_factory=list)  # one per triangle
    solid: tuple[Vector, Vector] | None = None  # the box in which a camera sees nothing
    vertex_count: int = 0

    def add(
        self, vertices: Array, triangles: Array, materials: list[Material], smooth: bool = False
    ) -> None:
        self.vertices.append(vertices)
        self.triangles.append(triangles + self.vertex_count)
        self.materials += materials
        self.smooth += [smooth] * len(triangles)
        self.vertex_count += len(vertices)

    def floor(self, low: Vector, high: Vector, material: Material) -> None:
        """Add a horizontal rectangle that faces up."""
        self.add(np.where(_CORNERS[4:], high, low), _BOX[:2] - 4, [material] * 2)

    def sheets(self, corners: Array, material: Material) -> None:
        """Add flat, convex, two-sided polygons, given as polygons x corners x 3."""
        count, sides, _ = corners.shape
        fan = np.array([(0, side, side + 1) for side in range(1, sides - 1)])
        both = np.concatenate([fan, fan[:, ::-1]]) + sides * np.arange(count)[:, None, None]
        self.add(corners.reshape(-1, 3), both.reshape(-1, 3), [material] * (both.size // 3))

    def box(self, low: Vector, high: Vector, material: Material) -> None:
        corners = np.where(_CORNERS, np.maximum(low, high), np.minimum(low, high))
        self.add(corners, _BOX, [material] * len(_BOX))

    def loft(
        self,
        rings: ArrayLike,
        material: Material,
        smooth: bool = True,
        panels: dict[tuple[int, int], Material] | None = None,
    ) -> None:
        """Add a closed surface through convex rings, given as rings x sides x 3.

        `panels` gives the quad at a (band, side) another material.
        """
        count, sides, _ = np.shape(rings)
        vertices = np.reshape(rings, (-1, 3)).astype(float)
        skin, caps = _loft_triangles(count, sides)
        if np.linalg.det(vertices[np.concatenate([skin, caps])]).sum() < 0:  # inside out
            skin, caps = skin[:, ::-1], caps[:, ::-1]
        materials = [material] * len(skin)
        for (band, side), other in (panels or {}).items():
            first = 2 * (band * sides + side)
            materials[first : first + 2] = other, other
        self.add(vertices, skin, materials, smooth)
        self.add(vertices[:0], caps - len(vertices), [material] * len(caps))

    def tube(
        self, path: ArrayLike, radii: Sequence[float], material: Material, sides: int = 7
    ) -> None:
        """Add a round limb or pole along a path, which must not run parallel to Y."""
        points = np.asarray(path, float)
        along = normalised(np.gradient(points, axis=0))
        first = normalised(along[:, ::-1] * (1, 0, -1))  # square to both the path and Y
        frames = np.stack([first, np.cross(along, first)], axis=1)
        rings = circle(sides) @ frames * np.reshape(radii, (-1, 1, 1))
        self.loft(points[:, None] + rings, material)

    def ball(self, centre: ArrayLike, radii: ArrayLike, material: Material, sides: int = 8) -> None:
        self.loft(sphere(sides) * np.asarray(radii) + np.asarray(centre), material)

    def disc(
        self, centre: Vector, radius: float, thickness: float, material: Material, sides: int = 14
    ) -> None:
        """Add a wheel or a plate, with its axis along Y."""
        rim = np.insert(circle(sides) * radius, 1, thickness / 2, axis=1)
        self.loft([centre + rim, centre + rim * (1, -1, 1)], material)


def normalised(vectors: Array) -> Array:
    unit: Array = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30)
    return unit


@cache
def circle(sides: int) -> Array:
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


@cache
def sphere(sides: int) -> Array:
    """The rings of a unit ball, from the bottom up."""
    latitudes = np.linspace(-1.3, 1.3, sides // 2 + 1)
    return np.array(
        [horizontal_ring(circle(sides) * np.cos(angle), np.sin(angle)) for angle in latitudes]
    )


def horizontal_ring(outline: ArrayLike, height: float) -> Array:
    """Turn an N x 2 outline into an N x 3 ring at this height."""
    return np.insert(np.asarray(outline, float), 2, height, axis=1)


@cache
def _loft_triangles(count: int, sides: int) -> tuple[Array, Array]:
    here = np.arange(count * sides).reshape(count, sides)
    beside = np.roll(here, -1, axis=1)
    skin = np.stack([here[:-1], beside[:-1], beside[1:], here[:-1], beside[1:], here[1:]], axis=-1)
    fan = np.array([(0, side, side + 1) for side in range(1, sides - 1)])
    return skin.reshape(-1, 3), np.concatenate([fan[:, ::-1], fan + here[-1, 0]])


_CORNERS = np.array([(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))], bool)
_BOX = np.concatenate(_loft_triangles(2, 4))[::-1]  # the top comes first
