"""Trees, bushes and hedges: lumpy solids, with loose leaves that roughen their outlines."""

from functools import cache
from random import Random

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ....core.arrays import Array
from ..meshes import Material, Mesh, Paint, circle, horizontal_ring, normalised, sphere
from ..placement import PANEL, Paints, colours, painted
from ..textures import ACCENT, COLOUR, SIDE, Texture, noise, rough

_GREENS = colours("5f8038 4c7040 718c3e 80923f 43633a 66834a 587645 8f9445 4e6c52 6f7f48")
_EVERGREENS = colours("3c5a38 35523e 48654a 42602f 55705f")
_TIPS = colours("9aab4c 87a355 b0ad55 7d9c62 a8b47e")
_AUTUMN = colours("a08a38 96632f 74423a")
_BARK = Material((0.3, 0.26, 0.21), rough(0.3), (0.5, 2.0))

Rng = np.random.Generator


def leaf_paints(random: Random, evergreen: bool = False, light: float = 1.0) -> Paints:
    """The colours of the leaves and of their young tips."""
    turning = not evergreen and random.random() < 0.07
    r, g, b = random.choice(_AUTUMN if turning else _EVERGREENS if evergreen else _GREENS)
    light *= random.uniform(0.8, 1.15)
    main = r * light, g * light, b * light
    return painted(main, main if evergreen or light < 0.8 else random.choice(_TIPS))


def street_tree(random: Random) -> Mesh:
    """About 7 m tall."""
    fork, spread, rise = random.uniform(2.6, 3.3), random.uniform(0.9, 1.5), random.uniform(2.4, 4)
    return _broadleaf(random, fork, spread, rise, boughs=8, radius=0.9, spray=0.22)


def forest_tree(random: Random) -> Mesh:
    """About 14 m tall, with a crown that is wide enough to reach over a road."""
    fork, spread, rise = random.uniform(4.2, 5), random.uniform(2.6, 3.8), random.uniform(5, 7.5)
    return _broadleaf(random, fork, spread, rise, boughs=11, radius=1.9, spray=0.45)


def conifer(random: Random) -> Mesh:
    """About 11 m tall, with tiers of branches nearly down to the ground."""
    mesh, rng, needles = Mesh("Tree"), _numpy_rng(random), _foliage(3, 3.0)
    height, width = random.uniform(10, 12), random.uniform(1.7, 2.6)
    mesh.tube([(0, 0, 0), (0, 0, 2)], [0.2, 0.16], _BARK)
    rings = []
    for tier, share in enumerate(np.linspace(0, 0.98, 14)):
        radii = width * (1 - share) * (0.55 if tier % 2 else 0.9) * rng.uniform(0.7, 1.1, (8, 1))
        rings.append(horizontal_ring(circle(8) * radii, 1.2 + share * (height - 1.2)))
    mesh.loft(rings, needles)
    shares = 1 - np.sqrt(rng.uniform(0.005, 1, 300))
    outwards = normalised(rng.normal(size=(300, 2))) * (width * (1 - shares))[:, None]
    spots = np.column_stack([outwards, 1.2 + shares * (height - 1.2)])
    _add_sprays(mesh, rng, spots, (0.45, 0.45, 0.25), needles)
    return mesh


def bush(random: Random) -> Mesh:
    """About 2 m tall and 2.5 m wide."""
    mesh, rng, leaves = Mesh("Bush"), _numpy_rng(random), _foliage(random.choice([3, 5]), 1.5)
    for centre in (0.45, 0, 0.45), (-0.3, 0.45, 0.5), (-0.3, -0.45, 0.5), (0, 0, 1.25):
        spot = centre + rng.uniform(-0.2, 0.2, 3)
        _add_clump(mesh, rng, spot, random.uniform(0.6, 0.8), 48, 0.14, leaves)
    return mesh


def hedge(random: Random, wildness: float) -> Mesh:
    """One panel, 1.6 m tall, behind X = 0. A clipped hedge has a wildness of 0.03 m."""
    mesh, rng, leaves = Mesh("Hedge"), _numpy_rng(random), _foliage(random.choice([3, 5]), 1.8)
    outline = [
        (0, -0.1),
        (0.03, 0.7),
        (-0.03, 1.4),
        (-0.2, 1.6),
        (-0.8, 1.6),
        (-1, 1.3),
        (-1, -0.1),
    ]
    rings = np.array([[(x, y, z) for x, z in outline] for y in np.linspace(0, PANEL, 17)])
    rings += rng.normal(0, wildness, rings.shape).clip(-0.2, 0.2)
    mesh.loft(rings, leaves)
    spots = rings[rng.integers(0, 17, 320), rng.integers(1, 5, 320)]
    spots += rng.uniform(-1, 1, spots.shape) * (wildness, 0.3, 0.06 + wildness)
    spots[:130, 2] *= rng.random(130)
    _add_sprays(mesh, rng, spots, 0.07 + 0.7 * wildness, leaves)
    return mesh


def thicket(random: Random) -> Mesh:
    """A closed row of crowns, 30 m along Y and 12 m tall: a wood's depths, or a far tree line."""
    mesh, rng, leaves = Mesh("Thicket"), _numpy_rng(random), _foliage(5, 7.0)
    for y in np.linspace(-12, 12, 6):
        for z, radius in (2.2, 4.3), (random.uniform(6, 10), random.uniform(3, 4)):
            spot = random.uniform(-1, 1), y + random.uniform(-1, 1), z
            _add_clump(mesh, rng, spot, radius, 20, 0.9, leaves)
    return mesh


def _broadleaf(
    random: Random,
    fork: float,
    spread: float,
    rise: float,
    boughs: int,
    radius: float,
    spray: float,
) -> Mesh:
    mesh, rng = Mesh("Tree"), _numpy_rng(random)
    leaves, girth = _foliage(random.choice([3, 5]), 2 + radius), 0.07 + 0.1 * radius
    top = (random.uniform(-0.2, 0.2), random.uniform(-0.2, 0.2), fork)
    mesh.tube([(0, 0, 0), (0, 0, 0.4), top], [1.4 * girth, girth, 0.8 * girth], _BARK)
    for bough in range(boughs):
        angle, height = 2.4 * bough + random.random(), bough / (boughs - 1)
        reach = spread * (1.1 - height**2)
        up = 1.1 * radius + rise * height
        end = np.add(top, (reach * np.cos(angle), reach * np.sin(angle), up))
        mesh.tube(np.array([top, end]), [0.5 * girth, 0.04], _BARK, 3)
        _add_clump(mesh, rng, end, radius * random.uniform(0.8, 1.15), 36, spray, leaves)
    return mesh


def _add_clump(
    mesh: Mesh,
    rng: Rng,
    centre: ArrayLike,
    radius: float,
    sprays: int,
    spray: float,
    leaves: Material,
) -> None:
    lumps = rng.uniform(0.65, 1.1, (*sphere(6).shape[:2], 1))
    mesh.loft(np.add(centre, sphere(6) * lumps * radius), leaves)
    around = normalised(rng.normal(size=(sprays, 3))) * rng.uniform(0.8, 1.25, (sprays, 1))
    _add_sprays(mesh, rng, np.add(centre, around * radius), spray, leaves)


def _add_sprays(mesh: Mesh, rng: Rng, spots: Array, size: ArrayLike, leaves: Material) -> None:
    corners = spots[:, None] + rng.uniform(-1, 1, (len(spots), 3, 3)) * np.asarray(size)
    mesh.sheets(corners, leaves)


def _numpy_rng(random: Random) -> Rng:
    return np.random.default_rng(random.getrandbits(32))


@cache
def _foliage(leaf: int, tile: float) -> Material:
    return Material(Paint.MAIN, _leaves(leaf), (tile, tile), grime=2.2)


@cache
def _leaves(length: int) -> Texture:
    """Light and dark leaves in clusters, with black gaps. `length` is half a leaf, in texels."""
    rng, count = np.random.default_rng(length), 45_000 // length**2
    places, angles = rng.integers(0, SIDE, (count, 2)), rng.uniform(0, np.pi, count)
    halves = np.rint(np.column_stack([np.cos(angles), np.sin(angles)]) * length * 0.6).astype(int)
    shades = np.full((SIDE, SIDE), 0.08, np.float32)
    ends = (places - halves).tolist(), (places + halves).tolist(), rng.random(count).tolist()
    for start, end, shade in zip(*ends, strict=True):
        cv2.line(shades, start, end, (0.2 + 1.3 * shade**2,), length - 1)
    lit = (shades * (1 + 0.6 * noise(length, 8, 32, SIDE, 0.9)).clip(0.1))[..., None]
    return Texture(np.minimum(lit, 1.1) * COLOUR + (lit - 0.9).clip(0) * ACCENT)
