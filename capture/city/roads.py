"""Roads, crossings and pavements. Markings are textures, so the road is exactly Z = 0."""

from functools import cache

from ...core.arrays import Array
from .meshes import Material, Mesh, Paint
from .placement import BLOCK, KERB
from .textures import ACCENT, COLOUR, WHITE, Texture, masonry, mottled, paint, rough

LENGTH = 66.0  # of a road and of a block's side, before they are stretched to fit
CROSSWALK = 4.5  # metres from a road's end to its stop line


def road(half_width: float, centre_line: str) -> Mesh:
    """From X = 0 to LENGTH, with a crosswalk at each end."""
    mesh = Mesh("Road")
    strips = [(-half_width, -1.5, "none"), (-1.5, 1.5, centre_line), (1.5, half_width, "none")]
    if half_width > 6:  # a line parts the lane from the parked cars
        strips[0:1] = (-half_width, -6, "none"), (-6, -3, "solid"), (-3, -1.5, "none")
        strips[-1:] = (1.5, 3, "none"), (3, 6, "solid"), (6, half_width, "none")
    for left, right, marking in strips:
        lanes = Material(Paint.MAIN, _asphalt(marking), (6, 3), (0, left, 0), grime=1.3)
        mesh.floor((CROSSWALK, left, 0), (LENGTH - CROSSWALK, right, 0), lanes)
    for x in (0, LENGTH - CROSSWALK):
        zebra = Material(Paint.MAIN, _asphalt("zebra"), (CROSSWALK, 4), (x, 0.25, 0), grime=1.3)
        mesh.floor((x, -half_width, 0), (x + CROSSWALK, half_width, 0), zebra)
    return mesh


def crossing(side: float) -> Mesh:
    mesh = Mesh("Road")
    asphalt = Material(Paint.MAIN, _asphalt("none"), (6, 3), grime=1.3)
    mesh.floor((-side / 2, -side / 2, 0), (side / 2, side / 2, 0), asphalt)
    return mesh


def pavement(slab: float, centre: str) -> Mesh:
    """A whole block, from the origin to (LENGTH, LENGTH). Its `centre` is "lawn" or "asphalt"."""
    mesh = Mesh("Pavement")
    kerb = Material((0.66, 0.65, 0.62), _slabs(), (8, 8), (0.4, 0.4, 0.4), grime=1)
    mesh.box((0, 0, -0.1), (LENGTH, LENGTH, KERB - 0.004), kerb)
    slabs = Material(Paint.MAIN, _slabs(), (8 * slab, 8 * slab), grime=0.9)
    mesh.floor((0.25, 0.25, KERB), (LENGTH - 0.25, LENGTH - 0.25, KERB), slabs)
    inside = {
        "lawn": Material((0.34, 0.45, 0.2), rough(0.25), (4, 4), grime=2),
        "asphalt": Material((0.38, 0.38, 0.39), _asphalt("none"), (6, 3), grime=1.3),
    }
    mesh.floor((5.5, 5.5, KERB + 0.01), (LENGTH - 5.5, LENGTH - 5.5, KERB + 0.01), inside[centre])
    return mesh


def countryside() -> Mesh:
    """What lies under and around the city, out to the horizon."""
    mesh, reach = Mesh("Ground"), 200 * BLOCK
    fields = Material((0.38, 0.44, 0.26), rough(0.2), (40, 40))
    mesh.floor((-reach, -reach, -0.1), (reach, reach, -0.1), fields)
    return mesh


@cache
def _slabs() -> Texture:
    return Texture(masonry(8, 8, COLOUR * 0.55, 0.05, bond=0))


@cache
def _asphalt(marking: str) -> Texture:
    """The road runs from left to right."""
    canvas = mottled(0.09, 16, falloff=1.25)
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
