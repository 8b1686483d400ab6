"""Roads, crossings and pavements. Markings are textures, so the road is exactly Z = 0."""

from functools import cache

import cv2
import numpy as np

from ....core.arrays import Array
from ..meshes import Material, Mesh, Paint
from ..placement import BLOCK, KERB, colours
from ..textures import ACCENT, COLOUR, SIDE, WHITE, Texture, grass, masonry, mottled, paint, rough

LENGTH = 66.0  # of a road and of a block's side, before they are stretched to fit
CROSSWALK = 4.5  # metres from a road's end to its stop line
FOOTWAY = 1.8  # the width of a pavement outside the town
GRASSES = colours("587336 66803a 4c6832 7c8446 8c8a52")
LITTER = colours("4a4d2c 42522c 574a32")  # the floor of a wood
# A style is the line in the middle, "lanes" for a lane there, or a surface without lines.
STYLES = {
    "town": ("dashes", "dashes", "double", "lanes", "lanes", "cobbles"),
    "residential": ("none", "patched", "patched", "cobbles"),
    "country": ("dashes", "lanes", "lanes", "patched"),
}


def road(half_width: float, kind: str, style: str) -> Mesh:
    """From X = 0 to LENGTH. In town it has a crosswalk at each end."""
    mesh, end = Mesh("Road"), CROSSWALK if kind == "town" else 0.0
    lines = {0.0: style} if style in ("dashes", "double") else {}
    if style == "lanes" and half_width > 4:
        lines = {-1.6: "dashes", 1.6: "dashes"}
    if style in ("dashes", "double", "lanes") and (kind == "country" or half_width > 6):
        edge = min(half_width - 0.3, 4.5)  # in town it parts the lane from the parked cars
        lines |= {-edge: "solid", edge: "solid"}
    surface = style if style in ("patched", "cobbles") else "none"
    tile = {"patched": (19, 7), "cobbles": (2.4, 2.4)}.get(surface, (6, 3))
    plain, left = Material(Paint.MAIN, _asphalt(surface), tile, grime=1.3), -half_width
    for middle, marking in sorted(lines.items()):
        line = Material(Paint.MAIN, _asphalt(marking), (6, 3), (0, middle - 1.5, 0), grime=1.3)
        mesh.floor((end, left, 0), (LENGTH - end, middle - 0.25, 0), plain)
        mesh.floor((end, middle - 0.25, 0), (LENGTH - end, left := middle + 0.25, 0), line)
    mesh.floor((end, left, 0), (LENGTH - end, half_width, 0), plain)
    for x in (0, LENGTH - CROSSWALK) if end else ():
        zebra = Material(Paint.MAIN, _asphalt("zebra"), (CROSSWALK, 4), (x, 0.25, 0), grime=1.3)
        mesh.floor((x, -half_width, 0), (x + CROSSWALK, half_width, 0), zebra)
    return mesh


def crossing(side: float) -> Mesh:
    mesh = Mesh("Road")
    asphalt = Material(Paint.MAIN, _asphalt("none"), (6, 3), grime=1.3)
    mesh.floor((-side / 2, -side / 2, 0), (side / 2, side / 2, 0), asphalt)
    return mesh


def pavement(slab: float, centre: str) -> Mesh:
    """A whole block, from the origin to (LENGTH, LENGTH).

    Its `centre` is "lawn", "asphalt", or "gardens" behind a narrow footway.
    """
    mesh = Mesh("Pavement")
    kerb = Material((0.66, 0.65, 0.62), _slabs(), (8, 8), (0.4, 0.4, 0.4), grime=1)
    mesh.box((0, 0, -0.1), (LENGTH, LENGTH, KERB - 0.004), kerb)
    slabs = Material(Paint.MAIN, _slabs(), (8 * slab, 8 * slab), grime=0.9)
    mesh.floor((0.25, 0.25, KERB), (LENGTH - 0.25, LENGTH - 0.25, KERB), slabs)
    asphalt = Material((0.38, 0.38, 0.39), _asphalt("none"), (6, 3), grime=1.3)
    inside = asphalt if centre == "asphalt" else _turf()
    low = FOOTWAY if centre == "gardens" else 5.5
    mesh.floor((low, low, KERB + 0.01), (LENGTH - low, LENGTH - low, KERB + 0.01), inside)
    return mesh


def verge() -> Mesh:
    """A whole block of grass, which slopes down to the road."""
    mesh = Mesh("Verge")
    rings = [
        [
            (low, low, z),
            (LENGTH - low, low, z),
            (LENGTH - low, LENGTH - low, z),
            (low, LENGTH - low, z),
        ]
        for low, z in ((-0.1, -0.03), (0.35, KERB))
    ]
    mesh.loft(rings, _turf(), smooth=False)
    return mesh


def countryside() -> Mesh:
    """What lies under and around the city, out to the horizon."""
    mesh, reach = Mesh("Ground"), 200 * BLOCK
    fields = Material((0.38, 0.44, 0.26), rough(0.2), (40, 40))
    mesh.floor((-reach, -reach, -0.1), (reach, reach, -0.1), fields)
    return mesh


@cache
def _turf() -> Material:
    return Material(Paint.ACCENT, grass(), (4, 4), grime=2.5)


@cache
def _slabs() -> Texture:
    return Texture(masonry(8, 8, COLOUR * 0.55, 0.05, bond=0))


@cache
def _asphalt(marking: str) -> Texture:
    """The road runs from left to right."""
    if marking == "cobbles":
        return Texture(masonry(16, 16, COLOUR * 0.35, 0.16))
    canvas = mottled(0.09, 16, falloff=1.25)
    if marking == "patched":
        _add_repairs(canvas)
    worn: Array = mottled(0.12)[..., :1]
    lines = canvas * 0
    if marking == "dashes":
        paint(lines, 0, 0.5, 0.475, 0.525, WHITE * 0.62)
    elif marking == "double":
        paint(lines, 0, 1, 0.43, 0.47, ACCENT)
        paint(lines, 0, 1, 0.53, 0.57, ACCENT)
    elif marking == "solid":
        paint(lines, 0, 1, 0.48, 0.52, WHITE * 0.5)
    elif marking == "zebra":
        for stripe in (0, 0.25, 0.5, 0.75):
            paint(lines, 0.1, 0.8, stripe, stripe + 0.125, WHITE * 0.6)
    return Texture(canvas * ~lines.any(axis=-1, keepdims=True) + lines * worn)


def _add_repairs(canvas: Array) -> None:
    """Patches of newer and older asphalt, and cracks that were filled with tar."""
    scatter = np.random.default_rng(0)
    for row, column, height, width in scatter.integers((0, 0, 14, 12), (220, 200, 60, 110), (6, 4)):
        canvas[row : row + height, column : column + width] *= scatter.uniform(0.7, 1.2)
    for _ in range(4):
        crack = scatter.uniform(0, SIDE, 2) + scatter.normal((5, 0), 3, (18, 2)).cumsum(axis=0)
        cv2.polylines(canvas, [crack.astype(np.int32)], False, (0.5, 0, 0, 0))
