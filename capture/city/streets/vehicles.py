"""Cars, buses and trucks, centred on the origin."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ..meshes import Material, Mesh, horizontal_ring
from ..placement import colours
from ..textures import (
    ACCENT,
    BLACK,
    COLOUR,
    GLASS,
    WHITE,
    Texture,
    draw_text,
    mottled,
    paint,
    polar,
)

CAR_COLOURS = colours(
    "e8e8e6 e8e8e6 b4b7ba b4b7ba 7c8084 45484c 1c1d20 1c1d20 a3191c 6b1a20 1f3f8a 1b2a48 "
    "5f87b0 2c4a38 b8a888 e5b21c c2551c"
)
BUS_COLOURS = colours("b8201e 1f5aa6 e0b020 2f7d4a e4e4e0")

_PAINT = Material(gloss=1.0)
_GLASS = Material((0.07, 0.09, 0.1), gloss=2.0)
_PLASTIC = Material((0.09, 0.09, 0.095))
_HEADLIGHT = Material((0.88, 0.9, 0.88), gloss=1.0, glow=5.0)
_TAIL_LIGHT = Material((0.7, 0.06, 0.05), gloss=1.0, glow=4.0)


class Shape(NamedTuple):
    """Metres. The cabin's ends are given along X, at the belt line and at the roof."""

    length: float
    width: float
    belt: float
    height: float
    wheel: float  # radius
    cabin: tuple[float, float]
    roof: tuple[float, float]


SHAPES = [
    Shape(4.6, 1.8, 0.93, 1.44, 0.33, (-1.7, 1.1), (-0.98, 0.28)),  # saloon
    Shape(4.0, 1.74, 0.92, 1.47, 0.31, (-1.88, 1.05), (-1.42, 0.25)),  # hatchback
    Shape(4.7, 1.9, 1.1, 1.72, 0.38, (-2.24, 1.08), (-1.9, 0.42)),  # off-roader
    Shape(4.7, 1.8, 0.94, 1.49, 0.33, (-2.24, 1.12), (-1.78, 0.32)),  # estate
    Shape(4.4, 1.84, 0.85, 1.3, 0.33, (-1.75, 0.8), (-0.8, 0.0)),  # coupe
    Shape(3.5, 1.63, 0.92, 1.5, 0.29, (-1.66, 1.05), (-1.36, 0.35)),  # city car
    Shape(4.9, 1.92, 1.08, 1.82, 0.35, (-2.36, 1.65), (-2.12, 0.75)),  # people carrier
]


def car(shape: Shape) -> Mesh:
    mesh = Mesh("Car")
    _add_body(mesh, shape)
    _add_cabin(mesh, shape)
    nose, half, belt = shape.length / 2, shape.width / 2, shape.belt
    for side in (-1, 1):
        lamp = side * (half - 0.33)
        mesh.ball((nose - 0.17, lamp, belt - 0.25), (0.17, 0.23, 0.08), _HEADLIGHT, 6)
        mesh.ball((0.11 - nose, lamp, belt - 0.17), (0.14, 0.26, 0.09), _TAIL_LIGHT, 6)
        mirror = (shape.cabin[1] - 0.3, side * (half + 0.04), belt + 0.07)
        mesh.ball(mirror, (0.06, 0.12, 0.07), _PAINT, 6)
    mesh.box((nose - 0.1, -0.36, belt - 0.37), (nose + 0.005, 0.36, belt - 0.23), _grille())
    mesh.box((nose - 0.1, -0.55, 0.27), (nose + 0.005, 0.55, 0.41), _grille())
    mesh.box((0.1 - nose, -0.66, 0.25), (-0.01 - nose, 0.66, 0.4), _PLASTIC)
    _add_plate(mesh, nose, 0.39)
    _add_plate(mesh, -nose, belt - 0.38)
    _add_wheels(mesh, [0.85 - nose, nose - 0.85], half, shape.wheel)
    return mesh


def _add_body(mesh: Mesh, shape: Shape) -> None:
    nose, belt = shape.length / 2, shape.belt
    stations = [  # X, share of the full width, underside, top
        (-nose, 0.8, 0.33, belt - 0.12),
        (0.12 - nose, 0.93, 0.25, belt),
        (0.6 - nose, 1.0, 0.2, belt + 0.03),
        (min(shape.cabin[1], nose - 0.85), 1.0, 0.19, belt + 0.02),
        (nose - 0.5, 0.98, 0.2, belt - 0.07),
        (nose - 0.15, 0.9, 0.21, belt - 0.15),
        (nose, 0.7, 0.26, belt - 0.27),
    ]
    profile = [(0.92, 0.0), (1.0, 0.25), (1.0, 0.68), (0.92, 0.93), (0.6, 1.02)]
    profile += [(-across, up) for across, up in reversed(profile)]
    rings = [
        [(x, across * share * shape.width / 2, low + up * (top - low)) for across, up in profile]
        for x, share, low, top in stations
    ]
    doors = replace(_PAINT, texture=_doors(), tile=(shape.length, belt), origin=(-nose, 0, 0))
    mesh.loft(rings, _PAINT, panels={(2, side): doors for side in (0, 1, 2, 6, 7, 8)})


def _add_cabin(mesh: Mesh, shape: Shape) -> None:
    def outline(ends: tuple[float, float], share: float) -> list[tuple[float, float]]:
        (rear, front), half = ends, share * shape.width / 2
        pillar = sum(shape.roof) / 2 - 0.05
        right = [(front, half * 0.4), (front - 0.1, half - 0.07), (front - 0.22, half)]
        right += [(pillar + 0.05, half), (pillar - 0.05, half)]
        right += [(rear + 0.36, half), (rear + 0.06, half - 0.1), (rear, half * 0.4)]
        return right + [(x, -y) for x, y in reversed(right)]

    crown = shape.roof[0] + 0.25, shape.roof[1] - 0.22
    rings = [
        horizontal_ring(outline(shape.cabin, 0.92), shape.belt - 0.06),
        horizontal_ring(outline(shape.roof, 0.74), shape.height - 0.07),
        horizontal_ring(outline(crown, 0.58), shape.height),
    ]
    panels = {(0, side): _GLASS for side in (0, 2, 4, 6, 7, 8, 10, 12, 14, 15)}
    mesh.loft(rings, _PAINT, panels=panels | {(0, 3): _PLASTIC, (0, 11): _PLASTIC})


def bus(length: float) -> Mesh:
    mesh = Mesh("Bus")
    nose, half, height = length / 2, 1.25, 3.1
    flank = replace(_PAINT, texture=_bus_flank(), tile=(length, height), origin=(-nose, 0, 0))
    end = replace(_PAINT, texture=_cab_front("42 CITY"), tile=(2.5, height), origin=(0, half, 0))
    _add_cab(mesh, -nose, nose, half, height, replace(flank, lit_windows=1), end)
    mesh.box((-2.5, -0.8, height), (0.5, 0.8, height + 0.22), Material((0.8, 0.8, 0.8)))
    _add_lights(mesh, nose, half)
    _add_wheels(mesh, [2.7 - nose, nose - 2.4], half, 0.48)
    return mesh


def truck(length: float) -> Mesh:
    mesh = Mesh("Truck")
    nose, half, height = length / 2, 1.1, 2.45
    door = replace(_PAINT, texture=_cab_front(""), tile=(1.7, height), origin=(nose, 0, 0))
    _add_cab(
        mesh,
        nose - 1.7,
        nose,
        half,
        height,
        door,
        replace(door, tile=(2.2, height), origin=(0, half, 0)),
    )
    load = Material((0.88, 0.88, 0.86), _cargo(), (length - 1.85, 2.3), (-nose, 0, 1.0), grime=1)
    mesh.box((-nose, -half - 0.08, 1.0), (nose - 1.85, half + 0.08, 3.3), load)
    mesh.box((-nose, 0.12 - half, 0.45), (nose - 1.7, half - 0.12, 1.0), _PLASTIC)
    _add_lights(mesh, nose, half)
    _add_wheels(mesh, [1.5 - nose, nose - 1.0], half, 0.44)
    return mesh


def _add_cab(
    mesh: Mesh, rear: float, front: float, half: float, top: float, flank: Material, end: Material
) -> None:
    """A box with rounded edges."""

    def outline(inset: float) -> list[tuple[float, float]]:
        ahead, behind, y = front - inset, rear + inset, half - inset
        right = [(ahead, y - 0.12), (ahead - 0.12, y), (behind + 0.12, y), (behind, y - 0.12)]
        return right + [(x, -y) for x, y in reversed(right)]

    rings = [
        horizontal_ring(outline(0), 0.33),
        horizontal_ring(outline(0), top - 0.15),
        horizontal_ring(outline(0.15), top),
    ]
    panels = {(0, 1): flank, (0, 5): flank, (0, 3): end, (0, 7): end}
    mesh.loft(rings, _PAINT, smooth=False, panels=panels)


def _add_lights(mesh: Mesh, nose: float, half: float) -> None:
    for side in (-1, 1):
        mesh.ball((nose, side * (half - 0.35), 0.78), (0.05, 0.19, 0.1), _HEADLIGHT, 6)
        mesh.ball((-nose, side * (half - 0.3), 0.85), (0.05, 0.12, 0.14), _TAIL_LIGHT, 6)
        mesh.ball((nose - 0.1, side * (half + 0.12), 2.0), (0.05, 0.1, 0.22), _PLASTIC, 6)
    _add_plate(mesh, nose, 0.48)
    _add_plate(mesh, -nose, 0.55)


def _add_plate(mesh: Mesh, x: float, low: float) -> None:
    plate = Material((0.1, 0.1, 0.1), _plate(), (0.5, 0.5), (0, 0.25, low - 0.19))
    mesh.box((x - 0.02, -0.25, low), (x + 0.02, 0.25, low + 0.12), plate)


def _add_wheels(mesh: Mesh, axles: list[float], half: float, radius: float) -> None:
    for x in axles:
        mesh.disc((x, 0, radius + 0.05), radius + 0.045, 2 * half + 0.01, _PLASTIC)  # the arches
        tyre = Material((0.13, 0.13, 0.13), _wheel(), (2 * radius,) * 2, (x - radius, 0, 0))
        for side in (-1, 1):
            mesh.disc((x, side * (half - 0.1), radius), radius, 0.24, tyre)


def _grille() -> Material:
    return Material((0.07, 0.07, 0.07), _slats(), (1, 0.05))


@cache
def _slats() -> Texture:
    canvas = mottled(0)
    paint(canvas, 0, 1, 0, 0.2, WHITE * 0.15)
    return Texture(canvas)


@cache
def _wheel() -> Texture:
    canvas, (radius, angle) = mottled(0.1), polar()
    spokes = (np.cos(5 * angle) > 0.1) | (radius < 0.2) | (radius > 0.58)
    canvas[spokes & (radius < 0.66)] = WHITE * 0.5
    return Texture(canvas)


@cache
def _plate() -> Texture:
    ink = mottled(0) * 0
    draw_text(ink, "DC 4817", (0.5, 0.5), 0.15)
    return Texture(WHITE * 0.85 - ink)


@cache
def _doors() -> Texture:
    canvas = mottled(0)
    paint(canvas, 0, 1, 0, 0.3, COLOUR * 0.3)
    paint(canvas, 0, 1, 0.48, 0.5, COLOUR * 0.6)
    for seam in (0.29, 0.495, 0.705):
        paint(canvas, seam, seam + 0.005, 0.3, 1, COLOUR * 0.25)
    for handle in (0.32, 0.53):
        paint(canvas, handle, handle + 0.04, 0.81, 0.85, COLOUR * 0.2 + WHITE * 0.1)
    return Texture(canvas)


@cache
def _bus_flank() -> Texture:
    canvas = mottled(0.01)
    paint(canvas, 0, 1, 0.34, 0.38, WHITE * 0.8)
    paint(canvas, 0, 1, 0.86, 1, WHITE * 0.8)
    paint(canvas, 0.02, 0.98, 0.43, 0.84, BLACK)
    for window in np.arange(0.03, 0.95, 0.135):
        paint(canvas, window, window + 0.125, 0.45, 0.82, GLASS)
    for door in (0.44, 0.49, 0.86, 0.91):
        paint(canvas, door - 0.005, door + 0.05, 0.12, 0.84, BLACK)
        paint(canvas, door, door + 0.045, 0.16, 0.82, GLASS)
    return Texture(canvas)


@cache
def _cab_front(destination: str) -> Texture:
    canvas = mottled(0.01)
    paint(canvas, 0, 1, 0, 0.19, BLACK)
    paint(canvas, 0.06, 0.94, 0.43 if destination else 0.55, 0.92, BLACK)
    paint(canvas, 0.08, 0.92, 0.45 if destination else 0.57, 0.8 if destination else 0.9, GLASS)
    paint(canvas, 0.3, 0.7, 0.26, 0.33, BLACK)
    draw_text(canvas, destination, (0.5, 0.86), 0.06)
    return Texture(canvas)


@cache
def _cargo() -> Texture:
    canvas = mottled(0.02)
    paint(canvas, 0, 1, 0.35, 0.65, ACCENT)
    paint(canvas, 0, 1, 0, 0.04, COLOUR * 0.4)
    draw_text(canvas, "FREIGHT", (0.5, 0.5), 0.13)
    return Texture(canvas)
