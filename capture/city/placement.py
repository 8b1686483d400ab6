"""The dimensions of the street grid, and the placement of a model in it."""

from typing import NamedTuple

from .jit import Vector
from .meshes import Mesh

BLOCK = 80.0  # metres between the centre lines of streets
STREETS = range(-4, 11)  # street k runs along X = k * BLOCK, and another along Y = k * BLOCK
POPULATED = range(-1, 8)  # the streets with people and traffic; plans use 0 to 6
FREE_LANE = 1.2  # nothing stands this near a centre line
KERB = 0.14
PANEL = 9.0  # the length of a piece of wall, fence or hedge, before it is stretched to fit

Paints = tuple[Vector, Vector, Vector, Vector]  # in the order of meshes.Paint
GREY: Vector = (0.5, 0.5, 0.5)


class Placement(NamedTuple):
    """One actor: a mesh with its position in metres, its rotation in degrees and its colours."""

    mesh: Mesh
    location: Vector
    rotation: Vector = (0.0, 0.0, 0.0)
    scale: Vector = (1.0, 1.0, 1.0)
    paints: Paints = (GREY, GREY, GREY, GREY)


def painted(main: Vector, accent: Vector = GREY) -> Paints:
    return main, accent, GREY, GREY


def colours(codes: str) -> list[Vector]:
    """Parse hexadecimal colours, separated by spaces, to RGB from 0 to 1."""
    return [(r / 255, g / 255, b / 255) for r, g, b in map(bytes.fromhex, codes.split())]
