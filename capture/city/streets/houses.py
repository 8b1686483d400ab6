"""Detached houses, garages and halls. The front stands on X = 0, and runs from Y = 0 along Y."""

from dataclasses import replace
from functools import cache
from random import Random

import numpy as np

from ..meshes import Material, Mesh, Paint
from ..placement import colours
from ..textures import COLOUR, Texture, masonry
from .boundaries import WALL_COLOURS, wall_material
from .buildings import BRICKS, PLASTERS, Building, facade

_ROOF_COLOURS = colours("8e4a34 a65a3c 5e4036 46464a 6e3c30 35363a")
_WHITES = colours("f0eee8 e8e6dc f2ead2 e4e6e8")
_PLINTH = 0.6


def house(random: Random) -> Building:
    """One to three storeys under a pitched roof, with its gable or its eaves to the street."""
    finish = random.choice(["plaster"] * 5 + ["brick"])
    bay, storey = random.uniform(2.9, 4.0), random.uniform(2.7, 3.0)
    width, depth = random.choice([2, 3, 3, 4]) * bay, 3 * bay
    eaves = _PLINTH + random.choice([1, 2, 2, 2, 3]) * storey
    mesh = Mesh("Building", solid=((-depth, 0, 0), (0, width, eaves)))
    texture = facade(finish, random.randrange(3))
    windows = Material(Paint.MAIN, texture, (bay, storey), (0, 0, _PLINTH), grime=0.6)
    mesh.box((-depth, 0, 0), (0, width, eaves), replace(windows, lit_windows=0.3))
    mesh.box((-depth - 0.04, -0.04, 0), (0.04, width + 0.04, _PLINTH), wall_material("concrete"))
    if random.random() < 0.45:  # side walls without windows
        mesh.box((0.01 - depth, -0.02, 0), (-0.01, width + 0.02, eaves), wall_material(finish))
    door = 0.3 * bay, 0.7 * bay
    mesh.box((0, door[0], 0), (0.06, door[1], _PLINTH + 0.83 * storey), Material(Paint.ACCENT))
    _add_roof(mesh, random, width, depth, eaves, wall_material(finish))
    return Building(mesh, width, depth, BRICKS if finish == "brick" else PLASTERS + 3 * _WHITES)


def hall(random: Random, finish: str) -> Building:
    """A workshop or a warehouse, whose walls are nearly blank."""
    width, depth, height = random.uniform(18, 28), 12.0, random.uniform(6.2, 9)
    mesh = Mesh("Building", solid=((-depth, 0, 0), (0, width, height)))
    mesh.box((-depth, 0, 0), (0, width, height), wall_material(finish))
    mesh.box((-depth - 0.2, -0.2, height), (0.2, width + 0.2, height + 0.3), _slats())
    gate = random.uniform(1, width - 5)
    mesh.box((0, gate, 0), (0.05, gate + 3.5, 3.4), _slats())
    if random.random() < 0.5:
        for y in np.arange(1.5, width - 3, 4):
            mesh.box((0, y, 4.3), (0.03, y + 2.4, 5.3), Material((0.12, 0.14, 0.16), gloss=2))
    return Building(mesh, width, depth, WALL_COLOURS[finish])


def garage() -> Mesh:
    mesh = Mesh("Garage")
    mesh.box((-6, 0, 0), (0, 3, 2.5), wall_material("plaster"))
    mesh.box((-6.1, -0.1, 2.5), (0.1, 3.1, 2.62), Material((0.25, 0.25, 0.26)))
    mesh.box((0, 0.3, 0), (0.03, 2.7, 2.1), _slats())
    return mesh


def _add_roof(
    mesh: Mesh, random: Random, width: float, depth: float, eaves: float, wall: Material
) -> None:
    gabled = random.random() < 0.5  # towards the street
    span, length = (width, depth) if gabled else (depth, width)
    rise = max(span / 2 * random.uniform(0.55, 1.0), 3.2)

    def prism(outline: list[tuple[float, float]], overhang: float, material: Material) -> None:
        rings = [
            [(-b, a, eaves + z) if gabled else (-a, b, eaves + z) for a, z in outline]
            for b in (-overhang, length + overhang)
        ]
        mesh.loft(rings, material, smooth=False)

    prism([(0, 0), (span / 2, rise), (span, 0)], 0, wall)
    tiles = Material(random.choice(_ROOF_COLOURS), _tiles(), (3, 3), grime=2)
    for edge in (-0.5, span + 0.5):
        low = -rise / span
        prism(
            [(edge, low), (span / 2, rise), (span / 2, rise + 0.25), (edge, low + 0.25)], 0.4, tiles
        )
    x, y = -depth * random.uniform(0.4, 0.6), width * random.uniform(0.35, 0.6)
    mesh.box((x, y, eaves), (x + 0.5, y + 0.7, eaves + rise + 0.9), wall_material("brick"))


@cache
def _tiles() -> Texture:
    return Texture(masonry(10, 14, COLOUR * 0.35, 0.14, bond=0))


@cache
def _slats() -> Material:
    return Material((0.6, 0.6, 0.58), Texture(masonry(8, 1, COLOUR * 0.4, 0.03, bond=0)), (4, 2))
