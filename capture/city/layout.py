"""The street grid, and the blocks between its streets."""

from itertools import product
from random import Random

from . import roads
from .catalogue import CROSSING, HALF_WIDTHS, Catalogue
from .kerbside import Kerbside, Street
from .placement import BLOCK, LIVELY, STREETS, Placement, colours, painted

_ASPHALTS = colours("5c5c5e 656463 545558 6c6a67")
_SLABS = colours("a5a29a 98968f b0a899 8f8e8c a8988a")
(_YELLOW,) = colours("d2a832")

Grid = dict[int, Street]


def lay_out(seed: int) -> list[Placement]:
    random = Random(f"city {seed}")
    models = Catalogue(random)
    at_x, at_y = (
        {k: Street(random.choice(HALF_WIDTHS), random.uniform(3.2, 5.2)) for k in STREETS}
        for _ in "xy"
    )
    placements = [Placement(roads.countryside(), (0.0, 0.0, 0.0))]
    placements += _roads(random, models, at_x, at_y)
    for i, j in product(STREETS[:-1], repeat=2):
        placements += _block(random, models, i, j, [at_y[j], at_x[i + 1], at_y[j + 1], at_x[i]])
    return placements


def _roads(random: Random, models: Catalogue, at_x: Grid, at_y: Grid) -> list[Placement]:
    placements = []

    def road(street: Street, start: Street, end: Street, x: float, y: float, yaw: float) -> None:
        mesh = random.choice(models.roads[street.kerb])
        stretch = (BLOCK - start.kerb - end.kerb) / roads.LENGTH
        paints = painted(random.choice(_ASPHALTS), _YELLOW)
        placements.append(Placement(mesh, (x, y, 0.0), (0.0, yaw, 0.0), (stretch, 1, 1), paints))

    for i, j in product(STREETS, repeat=2):
        x, y = i * BLOCK, j * BLOCK
        scale = 2 * at_x[i].kerb / CROSSING, 2 * at_y[j].kerb / CROSSING, 1.0
        paints = painted(random.choice(_ASPHALTS))
        placements.append(Placement(models.crossing, (x, y, 0.0), scale=scale, paints=paints))
        if i + 1 in STREETS:
            road(at_y[j], at_x[i], at_x[i + 1], x + at_x[i].kerb, y, 0.0)
        if j + 1 in STREETS:
            road(at_x[i], at_y[j], at_y[j + 1], x, y + at_y[j].kerb, 90.0)
    return placements


def _block(
    random: Random, models: Catalogue, i: int, j: int, streets: list[Street]
) -> list[Placement]:
    """`streets` go round the block with it on their right, from its lowest corner along +X."""
    lively = i in LIVELY[:-1] and j in LIVELY[:-1]
    use = random.choices(["buildings", "park", "car park"], [10, 1.2, 0.8] if lively else [1, 0, 0])
    low_y, high_x, high_y, low_x = (street.kerb for street in streets)
    pavement = Placement(
        random.choice(models.pavements["lawn" if use == ["park"] else "asphalt"]),
        (i * BLOCK + low_x, j * BLOCK + low_y, 0.0),
        scale=((BLOCK - low_x - high_x) / roads.LENGTH, (BLOCK - low_y - high_y) / roads.LENGTH, 1),
        paints=painted(random.choice(_SLABS)),
    )
    placements = [pavement]
    for turn, (right, up) in enumerate([(0, 0), (1, 0), (1, 1), (0, 1)]):
        corner = (i + right) * BLOCK, (j + up) * BLOCK
        before, street, after = streets[turn - 1], streets[turn], streets[(turn + 1) % 4]
        side = Kerbside(random, models, corner, 90.0 * turn, street, before, after)
        if use == ["park"]:
            side.add_park()
        elif use == ["car park"] and turn < 2:
            side.add_car_park()
        else:
            side.add_buildings()
        side.add_lamps_and_trees()
        if lively:
            side.add_signs()
            side.add_traffic()
            side.add_people()
        placements += side.placements
    return placements
