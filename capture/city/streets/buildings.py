"""Buildings. The front stands on X = 0, and runs from Y = 0 to the building's width."""

import itertools
from dataclasses import replace
from functools import cache
from random import Random
from typing import NamedTuple

from ....core.arrays import Array
from ..jit import Vector
from ..meshes import Material, Mesh, Paint
from ..placement import colours
from ..textures import (
    ACCENT,
    BLACK,
    COLOUR,
    GLASS,
    WHITE,
    Texture,
    draw_text,
    masonry,
    mottled,
    paint,
    rough,
)

BRICKS = colours("8f4a38 a35f45 7a4638 b08262 6e5a50 b99a78 96553f 5f5552")
PLASTERS = colours("d8cdb4 e0c9a0 c9b7a5 bfc4bd d9b09a a9b5bd e3ded2 cdb27c b3ad9f c49478")
CONCRETES = colours("a8a8a4 8d9094 c2beb4 6c747c 55606b b5aa98 7d8a8c")
SHOPFRONTS = colours("8c1f1f 1f4d33 1d3557 2b2b2b b5651d 5b2a4e 246a73 a8842c 4a3426")
_SHOPS = ["BAKERY", "BOOKS", "MARKET", "CAFE", "HOTEL", "FLOWERS", "BANK", "DINER"]
_STONE = Material((0.74, 0.72, 0.67), rough(0.06), (2, 2), grime=1)
_ROOF = Material((0.33, 0.31, 0.31), rough(0.1), (3, 3), grime=1)
_IRON = Material((0.14, 0.14, 0.15))


class Building(NamedTuple):
    mesh: Mesh
    width: float
    depth: float
    wall_colours: list[Vector]


def building(random: Random) -> Building:
    wall = random.choice(["brick", "brick", "plaster", "plaster", "stone", "concrete"])
    modern = wall == "concrete"
    bay, storey = random.uniform(2.5, 3.4), random.uniform(2.9, 3.7)
    shop_height = random.uniform(3.6, 4.8)
    storeys = random.randint(3, 17) if modern else random.choice([1, 2, 2, 3, 3, 4, 4, 5, 6, 8])
    bays = 2 * random.randint(3 if modern else 2, 4 if modern else 3)
    width, depth, height = bays * bay, 4 * bay, shop_height + storeys * storey
    mesh = Mesh("Building", solid=((-depth, 0, 0), (0, width, height)))

    def band(low: float, high: float, overhang: float, material: Material) -> None:
        mesh.box((-depth - overhang, -overhang, low), (overhang, width + overhang, high), material)

    windows = facade(wall, random.randrange(3))
    upper = Material(texture=windows, tile=(bay, storey), origin=(0, 0, shop_height), grime=0.8)
    shop = random.choice([*_SHOPS, None, None, None])
    street = Material(texture=_ground_floor(shop), tile=(2 * bay, shop_height), grime=0.8)
    band(0, shop_height, 0, replace(street, lit_windows=0.75 if shop else 0.3))
    band(shop_height, height, 0, replace(upper, lit_windows=random.uniform(0.15, 0.5)))
    band(shop_height - 0.1, shop_height + 0.15, 0.12, _STONE)
    band(height - 0.1, height + 0.35, 0.08 if modern else 0.2, _STONE)
    if modern:
        plant = (-depth * 0.8, width * 0.2, height), (-depth * 0.3, width * 0.7, height + 3)
        mesh.box(*plant, _ROOF)
    else:
        band(height + 0.35, height + 0.6, 0.5, _STONE)
        _add_roof(mesh, random, width, depth, height + 0.6)

    if random.random() < 0.4:
        pier = Material(texture=rough(0.06), tile=(2, 2), grime=1) if modern else _STONE
        for y in (index * bay for index in range(0, bays + 1, 1 if modern else 2)):
            mesh.box((0, y - 0.17, shop_height), (0.22, y + 0.17, height), pier)
    elif not modern and random.random() < 0.7:
        for floor in range(1, storeys):
            for index in (1, bays - 2):
                _add_balcony(mesh, index * bay, bay, shop_height + floor * storey)
    if shop and random.random() < 0.55:
        for index in range(0, bays, 2):
            _add_awning(mesh, index * bay + 0.3, (index + 2) * bay - 0.3, shop_height * 0.71)
    wall_colours = {"brick": BRICKS, "concrete": CONCRETES}.get(wall, PLASTERS)
    return Building(mesh, width, depth, wall_colours)


def _add_roof(mesh: Mesh, random: Random, width: float, depth: float, eaves: float) -> None:
    rise = random.choice([0.1, 0.1, 2.5, 3.8])
    inset = random.uniform(1.2, 4.5)
    outline = [(0, eaves), (-inset, eaves + rise), (inset - depth, eaves + rise), (-depth, eaves)]
    mesh.loft([[(x, y, z) for x, z in outline] for y in (0, width)], _ROOF, smooth=False)
    for _ in range(random.randint(1, 3)):
        x, y = -random.uniform(2, 5), random.uniform(0.5, width - 2)
        mesh.box((x, y, eaves), (x + 0.7, y + 1.3, eaves + rise + 1.5), Material(grime=1))


def _add_balcony(mesh: Mesh, start: float, bay: float, floor: float) -> None:
    left, right = start + 0.25, start + bay - 0.25
    mesh.box((0, left, floor), (0.95, right, floor + 0.15), _STONE)
    for rail in (0.4, 0.72, 1.05):
        mesh.box((0.88, left, floor + rail), (0.94, right, floor + rail + 0.07), _IRON)
    for y in (left, right - 0.06):
        mesh.box((0, y, floor + 0.15), (0.94, y + 0.06, floor + 1.1), _IRON)


def _add_awning(mesh: Mesh, left: float, right: float, top: float) -> None:
    outline = [(0, top + 0.25), (1.2, top - 0.2), (1.2, top - 0.38), (0, top + 0.1)]
    canvas = Material(Paint.ACCENT, _stripes(), (0.5, 0.5))
    mesh.loft([[(x, y, z) for x, z in outline] for y in (left, right)], canvas, smooth=False)


@cache
def _stripes() -> Texture:
    canvas = mottled(0.03)
    paint(canvas, 0, 1, 0, 0.3, WHITE * 0.6)
    return Texture(canvas)


@cache
def facade(wall: str, pattern: int) -> Texture:
    """One bay of one storey."""
    if wall == "concrete":
        canvas = mottled(0.04)
        margin, sill = [(0.0, 0.36), (0.1, 0.25), (0.0, 0.1)][pattern]
        _window(canvas, margin, 1 - margin, sill, 0.96, WHITE * 0.08, (2, 1))
        return Texture(canvas)
    if wall == "brick":
        canvas = masonry(32, 12, COLOUR * 0.5 + WHITE * 0.16, 0.14)
    else:
        canvas = masonry(8, 4, COLOUR * 0.5, 0.06) if wall == "stone" else mottled(0.035)
    margin, sill, panes = [(0.31, 0.26, (2, 2)), (0.2, 0.3, (3, 1)), (0.33, 0.18, (2, 3))][pattern]
    left, right = margin, 1 - margin
    if pattern == 2 and wall == "plaster":
        paint(canvas, left - 0.15, right + 0.15, sill, 0.82, ACCENT * 0.9)  # shutters
    paint(canvas, left - 0.03, right + 0.03, 0.82, 0.89, WHITE * 0.4 + COLOUR * 0.25)
    paint(canvas, left - 0.03, right + 0.03, sill - 0.055, sill, COLOUR * 0.35)
    paint(canvas, left - 0.04, right + 0.04, sill - 0.035, sill, WHITE * 0.6)
    _window(canvas, left, right, sill, 0.82, WHITE * 0.65, panes)
    return Texture(canvas)


@cache
def _ground_floor(shop: str | None) -> Texture:
    """Two bays: a door, and a window beside it."""
    canvas = masonry(10, 8, COLOUR * 0.45, 0.07)
    paint(canvas, 0, 1, 0, 0.1, COLOUR * 0.25 + WHITE * 0.08)
    if shop:
        paint(canvas, 0.05, 0.95, 0, 0.93, ACCENT * 0.8)
        paint(canvas, 0.05, 0.95, 0.72, 0.735, BLACK)
        draw_text(canvas, shop, (0.5, 0.84), 0.1)
        _window(canvas, 0.08, 0.68, 0.16, 0.68, ACCENT * 0.4, (2, 1))
        _display(canvas, Random(shop))
        _window(canvas, 0.73, 0.91, 0.04, 0.68, WHITE * 0.3, (1, 2))
    else:
        _window(canvas, 0.14, 0.42, 0.3, 0.74, WHITE * 0.65, (2, 2))
        paint(canvas, 0.62, 0.88, 0, 0.78, WHITE * 0.5)
        paint(canvas, 0.65, 0.85, 0, 0.6, ACCENT)
        for left, low in ((0.67, 0.08), (0.76, 0.08), (0.67, 0.34), (0.76, 0.34)):
            paint(canvas, left, left + 0.07, low, low + 0.21, ACCENT * 0.55)
        _window(canvas, 0.65, 0.85, 0.62, 0.75, ACCENT, (1, 1))
    return Texture(canvas)


def _display(canvas: Array, random: Random) -> None:
    """Shelves of goods in a shop's window."""
    for shelf, pane in itertools.product((0.19, 0.32, 0.45), (0.1, 0.4)):
        paint(canvas, pane, pane + 0.26, shelf - 0.01, shelf, GLASS * 0.5 + WHITE * 0.2)
        for x in (pane + 0.037 * place for place in range(7) if random.random() < 0.75):
            goods = random.choice([ACCENT, COLOUR, WHITE]) * random.uniform(0.1, 0.6)
            top = shelf + random.uniform(0.04, 0.1)
            paint(canvas, x, x + 0.03, shelf, top, GLASS * 0.4 + goods)


def _window(
    canvas: Array,
    left: float,
    right: float,
    low: float,
    high: float,
    frame: Array,
    panes: tuple[int, int],
) -> None:
    paint(canvas, left, right, low, high, frame)
    width, height, bar = (right - left) / panes[0], (high - low) / panes[1], 0.009
    for column, row in itertools.product(range(panes[0]), range(panes[1])):
        x, y = left + column * width, low + row * height
        paint(canvas, x + bar, x + width - bar, y + bar, y + height - bar, GLASS)
    paint(canvas, left, right, high - 0.02, high, BLACK)  # the lintel's shadow
