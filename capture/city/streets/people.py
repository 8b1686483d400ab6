"""People of 1.75 m, standing or in mid-stride. The top takes the main colour, legs the accent."""

import math
from random import Random

import numpy as np

from ....core.arrays import Array
from ..meshes import Material, Mesh, Paint, circle, horizontal_ring
from ..placement import Paints, colours
from ..textures import rough

HEIGHT = 1.75
_TOPS = colours(
    "e6e6e2 22242a 22242a 2b3a5c a82a2a 56606a 3d5c40 c9a24a 7fa3c8 8a6a4a c7738a d0692a 5a3a6a"
)
_TROUSERS = colours("2c3e5c 3b5378 1c1c20 1c1c20 44464a 9a8a6a 4a3c30 6a7f9c")
_SKINS = colours("e8bc9c dba884 c68e68 a06c48 7a4e34 563626")
_HAIRS = colours("191412 191412 3a2618 5c3c22 a8864c 8c8884")
_TORSO = [  # height, half depth, half width, forward shift
    (0.88, 0.115, 0.18, 0.0),
    (1.08, 0.105, 0.16, 0.005),
    (1.3, 0.125, 0.185, 0.012),
    (1.43, 0.09, 0.2, 0.0),
    (1.5, 0.05, 0.07, -0.005),
]
_SKIN, _HAIR = Material(Paint.SKIN), Material(Paint.HAIR)
_DARK = Material((0.12, 0.1, 0.09))


def outfit(random: Random) -> Paints:
    pick = random.choice
    return pick(_TOPS), pick(_TROUSERS), pick(_SKINS), pick(_HAIRS)


def person(random: Random) -> Mesh:
    mesh = Mesh("Person")
    folds = rough(0.22, 4, 16)
    top, trousers = Material(Paint.MAIN, folds, (0.4, 0.9)), Material(Paint.ACCENT, folds)
    stride = random.choice([0.06, random.uniform(0.18, 0.36), -random.uniform(0.18, 0.36)])
    girth = random.uniform(0.95, 1.2)
    skirt, short_sleeves = random.random() < 0.2, random.random() < 0.45

    def trunk(sections: list[tuple[float, float, float, float]], material: Material) -> None:
        outlines = [(circle(8) * (x, y) * girth + (shift, 0), z) for z, x, y, shift in sections]
        mesh.loft([horizontal_ring(*outline) for outline in outlines], material)

    trunk(_TORSO, top)
    if skirt:
        trunk([(0.52, 0.19, 0.22, 0.0), (0.92, 0.11, 0.17, 0.0)], trousers)
    elif not short_sleeves and random.random() < 0.35:  # a coat
        trunk([(0.66, 0.16, 0.21, 0.0), (0.95, 0.115, 0.175, 0.0)], top)
    for side in (-1, 1):
        _add_leg(mesh, side, side * stride, _SKIN if skirt else trousers, 0.8 if skirt else girth)
        shoulder = np.array([0, side * 0.195 * girth, 1.41])
        elbow = shoulder + _limb(-side * stride, 0.3, side * 0.045)
        wrist = elbow + _limb(random.choice([0.25, 0.35, 0.5, 1.5]) - side * stride, 0.25, 0)
        mesh.ball(shoulder - (0, 0, 0.01), (0.062, 0.056, 0.06), top, 6)
        mesh.tube([shoulder, elbow], [0.058, 0.046], top, 6)
        mesh.tube([elbow, wrist], [0.045, 0.03], _SKIN if short_sleeves else top, 6)
        mesh.ball(wrist + 0.2 * (wrist - elbow), (0.042, 0.028, 0.06), _SKIN, 6)
    _add_head(mesh, long_hair=skirt or random.random() < 0.25)
    if random.random() < 0.2:
        mesh.ball((-0.18, 0, 1.22), (0.11, 0.16, 0.22), _DARK, 6)  # a rucksack
    return mesh


def _limb(swing: float, length: float, outwards: float) -> Array:
    """From one joint to the next, swung forwards from straight down."""
    return np.array([length * math.sin(swing), outwards, -length * math.cos(swing)])


def _add_leg(mesh: Mesh, side: int, swing: float, material: Material, girth: float) -> None:
    hip = np.array([0, side * 0.088, 0.95])
    knee = hip + _limb(swing + 0.06, 0.46, side * 0.012)
    ankle = knee + _limb(swing - (0.3 if swing < -0.1 else 0.06), 0.43, side * 0.01)
    ankle[2] = 0.07
    radii = [girth * radius for radius in (0.092, 0.062, 0.058, 0.042)]
    mesh.tube([hip, knee, (2 * knee + ankle) / 3, ankle], radii, material)
    mesh.ball((ankle[0] + 0.05, ankle[1], 0.048), (0.14, 0.052, 0.05), _DARK, 6)


def _add_head(mesh: Mesh, long_hair: bool) -> None:
    mesh.tube([(0, 0, 1.47), (0.012, 0, 1.58)], [0.052, 0.048], _SKIN, 6)
    mesh.ball((0.022, 0, 1.625), (0.096, 0.08, 0.118), _SKIN)
    mesh.ball((-0.004, 0, 1.664), (0.104, 0.089, 0.089), _HAIR)
    if long_hair:
        mesh.ball((-0.045, 0, 1.56), (0.075, 0.105, 0.16), _HAIR, 6)
    for y in (-0.032, 0.032):
        mesh.box((0.09, y - 0.014, 1.635), (0.112, y + 0.014, 1.652), _HAIR)
    mesh.box((0.09, -0.022, 1.568), (0.106, 0.022, 1.578), Material((0.5, 0.25, 0.22)))
