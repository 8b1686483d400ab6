"""Street furniture: lamps, signs, traffic lights, hydrants, bins and benches.

The road is towards +X, and runs along Y.
"""

from functools import cache

import numpy as np

from ..meshes import Material, Mesh
from ..placement import colours
from ..textures import COLOUR, WHITE, Texture, draw_text, mottled, paint, polar

_STEEL = Material((0.42, 0.44, 0.45), gloss=0.4)
_IRON = Material((0.13, 0.15, 0.14), gloss=0.4)
_BULB = Material((1.0, 0.92, 0.74), glow=8.0)
_WOOD = Material((0.5, 0.35, 0.22))


def street_lamp(tall: bool) -> Mesh:
    mesh = Mesh("StreetLamp")
    if tall:
        path = [(0, 0, 0), (0, 0, 6.6), (0.4, 0, 7.3), (1.7, 0, 7.6)]
        mesh.tube(path, [0.11, 0.07, 0.055, 0.045], _STEEL)
        mesh.ball((1.9, 0, 7.62), (0.45, 0.18, 0.09), _STEEL, 6)
        mesh.ball((1.95, 0, 7.53), (0.3, 0.15, 0.1), _BULB, 6)
    else:
        heights, radii = (0, 0.9, 1.1, 4.1), [0.13, 0.1, 0.06, 0.045]
        mesh.tube([(0, 0, height) for height in heights], radii, _IRON)
        mesh.tube([(0, 0, 4.1), (0, 0, 4.55)], [0.12, 0.22], _BULB, 6)
        mesh.tube([(0, 0, 4.55), (0, 0, 4.8)], [0.29, 0.03], _IRON, 6)
    return mesh


def traffic_light(lit: int) -> Mesh:
    mesh = Mesh("TrafficLight")
    mesh.tube([(0, 0, 0), (0, 0, 5.4)], [0.1, 0.07], _STEEL)
    mesh.tube([(0, 0, 5.0), (2.4, 0, 5.3)], [0.06, 0.04], _STEEL)
    for x, middle in ((0.28, 3.0), (2.3, 4.9)):
        mesh.box((x - 0.18, -0.13, middle - 0.52), (x + 0.18, 0.13, middle + 0.52), _IRON)
        for place, (r, g, b) in enumerate(colours("ff2a1a ffb01a 2aff8a")):
            lens = Material((r, g, b), glow=5) if place == lit else Material((r / 4, g / 4, b / 4))
            mesh.disc((x, 0, middle + 0.32 * (1 - place)), 0.115, 0.3, lens, 8)
    return mesh


def sign(text: str) -> Mesh:
    mesh = Mesh("Sign")
    colour, sides = {"STOP": ((0.75, 0.1, 0.1), 8), "P": ((0.1, 0.28, 0.68), 4)}.get(
        text, ((0.78, 0.12, 0.1), 16)
    )
    mesh.tube([(0, 0, 0), (0, 0, 2.3)], [0.035, 0.035], _STEEL, 6)
    face = Material(colour, _sign_face(text), (0.76, 0.76), (-0.38, 0, 2.17))
    mesh.disc((0, 0, 2.55), 0.38, 0.04, face, sides)
    return mesh


@cache
def _sign_face(text: str) -> Texture:
    canvas = mottled(0.01)
    if text.isdecimal():  # a speed limit: black on white, in a ring
        ink = canvas * 0
        draw_text(ink, text, (0.5, 0.5), 0.36)
        canvas = np.where(polar()[0][..., None] < 0.76, WHITE * 0.85 - ink, COLOUR)
    elif text:
        draw_text(canvas, text, (0.5, 0.5), 0.45 if len(text) == 1 else 0.25)
    else:  # no entry
        paint(canvas, 0.15, 0.85, 0.42, 0.58, WHITE * 0.85)
    return Texture(canvas)


def hydrant() -> Mesh:
    mesh, red = Mesh("Hydrant"), Material((0.72, 0.13, 0.1), gloss=0.5)
    heights, radii = (0, 0.06, 0.58, 0.6, 0.72, 0.8), [0.15, 0.1, 0.1, 0.14, 0.08, 0.02]
    mesh.tube([(0, 0, height) for height in heights], radii, red, 8)
    mesh.disc((0, 0, 0.46), 0.055, 0.36, red, 6)
    return mesh


def litter_bin() -> Mesh:
    mesh = Mesh("Bin")
    mesh.tube([(0, 0, 0), (0, 0, 0.85)], [0.22, 0.28], Material((0.18, 0.3, 0.22), gloss=0.4), 10)
    mesh.tube([(0, 0, 0.85), (0, 0, 1.0)], [0.3, 0.16], _IRON, 10)
    return mesh


def bench() -> Mesh:
    mesh = Mesh("Bench")
    for slat in range(3):
        x, z = 0.15 * slat - 0.18, 0.54 + 0.13 * slat
        mesh.box((x, -0.9, 0.42), (x + 0.12, 0.9, 0.46), _WOOD)
        mesh.box((-0.23, -0.9, z), (-0.19, 0.9, z + 0.1), _WOOD)
    for y in (-0.8, 0.74):
        mesh.box((-0.28, y, 0), (-0.22, y + 0.06, 0.9), _IRON)
        mesh.box((0.16, y, 0), (0.22, y + 0.06, 0.42), _IRON)
    return mesh
