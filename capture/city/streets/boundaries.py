"""Walls, fences and other roadside barriers, as panels that run along Y behind X = 0."""

from functools import cache

import numpy as np

from ..jit import Vector
from ..meshes import Material, Mesh, Paint
from ..placement import PANEL, colours
from ..textures import COLOUR, WHITE, Texture, grass, masonry, mottled, rough

WALL_COLOURS = {
    "brick": colours("8f4a38 a35f45 7a4638 b08262 96553f"),
    "stone": colours("b07e6a a39a88 8a8378 b9a582 96695a"),
    "plaster": colours("e6e2d8 d8cdb4 bfc4bd e0c9a0 f0eee8 9a9890"),
    "concrete": colours("a8a8a4 8d9094 c2beb4 77786f"),
}
FENCE_COLOURS = colours("5a4330 7d6548 3a2f26 8c867a e4e2da 2c4634 25272a 6d7276")
_CONCRETE = Material((0.62, 0.61, 0.57), rough(0.1), (2, 2), grime=2)
_STEEL = Material((0.62, 0.64, 0.65), gloss=0.3)


@cache
def wall_material(finish: str) -> Material:
    """A wall without windows, in one of the finishes of WALL_COLOURS."""
    if finish == "brick":
        canvas = masonry(24, 8, COLOUR * 0.4 + WHITE * 0.14, 0.2)
    elif finish == "stone":
        canvas = masonry(8, 4, COLOUR * 0.3, 0.22) * mottled(0.12, 16)
    else:
        canvas = mottled(0.03) if finish == "plaster" else masonry(1, 1, COLOUR * 0.4, 0.02)
    return Material(Paint.MAIN, Texture(canvas), (2, 2), grime=0.6 if finish == "plaster" else 1.8)


def wall(finish: str, piers: bool) -> Mesh:
    """One panel of a wall that is 2 m tall."""
    mesh = Mesh("Wall")
    mesh.box((-0.35, 0, -0.1), (0, PANEL, 1.92), wall_material(finish))
    mesh.box((-0.4, 0, 1.92), (0.05, PANEL, 2), _CONCRETE)
    for y in (0, PANEL / 2) if piers else ():
        mesh.box((-0.45, y, -0.1), (0.1, y + 0.5, 2.1), wall_material(finish))
    return mesh


def fence(slat: float, gap: float, plinth: float) -> Mesh:
    """1.3 m tall: upright slats or bars of that width, on a low wall if `plinth` is its height."""
    mesh, paint = Mesh("Fence"), Material(Paint.MAIN, rough(0.2), (0.6, 5), grime=1.5)
    low = plinth + 0.05
    outline = np.array([(-0.1, 0, low), (-0.1, slat, low), (-0.1, slat, 1.3), (-0.1, 0, 1.3)])
    mesh.sheets(outline + np.arange(0, PANEL - slat, slat + gap)[:, None, None] * (0, 1, 0), paint)
    for z in (low + 0.12, 1.1):
        mesh.box((-0.15, 0, z), (-0.11, PANEL, z + 0.06), paint)
    half, post = (0.15, _CONCRETE) if plinth else (0.045, paint)
    for y in np.arange(0, PANEL, PANEL / 3):
        mesh.box((-0.12 - half, y, -0.1), (half - 0.12, y + 2 * half, 1.38), post)
    if plinth:
        mesh.box((-0.24, 0, -0.1), (0, PANEL, plinth), _CONCRETE)
    return mesh


def guard_rail() -> Mesh:
    mesh = Mesh("GuardRail")
    for low in (0.32, 0.48):
        outline = (-0.08, low), (0, low + 0.05), (0, low + 0.11), (-0.08, low + 0.16)
        _extrude(mesh, outline, _STEEL)
    for y in np.arange(0, PANEL, PANEL / 3):
        mesh.box((-0.18, y, -0.1), (-0.08, y + 0.07, 0.6), _STEEL)
    return mesh


def marker_post() -> Mesh:
    mesh = Mesh("Post")
    mesh.box((-0.06, -0.04, 0), (0.06, 0.04, 0.95), Material((0.9, 0.9, 0.88)))
    mesh.box((-0.065, -0.045, 0.58), (0.065, 0.045, 0.8), Material((0.08, 0.08, 0.08)))
    return mesh


def track() -> Mesh:
    """Rails at the standard gauge, on sleepers and ballast 3.2 m wide."""
    mesh = Mesh("Track")
    ballast = Material((0.5, 0.44, 0.38), rough(0.45, 64), (3, 3), grime=2)
    _extrude(mesh, ((0, 0), (-0.3, 0.08), (-2.9, 0.08), (-3.2, 0)), ballast)
    for y in np.arange(0, PANEL, PANEL / 14):
        mesh.floor((-2.8, y, 0.1), (-0.4, y + 0.26, 0.1), Material((0.3, 0.24, 0.2)))
    for x in (-0.88, -2.385):
        mesh.box((x, 0, 0.08), (x + 0.07, PANEL, 0.24), Material((0.33, 0.22, 0.16), gloss=0.5))
    return mesh


def embankment(length: float) -> Mesh:
    """A grassy bank, 3 m tall and 12 m across, that sinks to the ground at both ends."""
    mesh, turf = Mesh("Embankment"), Material(Paint.MAIN, grass(), (4, 4), grime=2.5)
    outline = (0, -0.05), (-2, 0.4), (-4.5, 0.92), (-6, 1), (-8, 0.85), (-12, -0.05)
    heights = 0.02, 2.2, 3, 2.8, 3, 2.7, 2.9, 2, 0.02
    stations = zip(np.linspace(0, length, len(heights)), heights, strict=True)
    mesh.loft([[(x, y, z * top) for x, z in outline] for y, top in stations], turf)
    return mesh


def _extrude(mesh: Mesh, outline: tuple[tuple[float, float], ...], material: Material) -> None:
    rings: list[list[Vector]] = [[(x, y, z) for x, z in outline] for y in (0, PANEL)]
    mesh.loft(rings, material, smooth=False)
