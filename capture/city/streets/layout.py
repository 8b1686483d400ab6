"""The street grid, and the blocks between its streets."""

from itertools import product
from random import Random

from ..placement import BLOCK, POPULATED, STREETS, Placement, colours, painted
from . import roads
from .catalogue import CROSSING, Catalogue
from .districts import District, Street, district_of, street_between
from .kerbside import Kerbside
from .outskirts import Outskirts

_ASPHALTS = colours("5c5c5e 656463 545558 6c6a67 7b7977 86827c 747479 48494c 8d8884")
_SLABS = colours("a5a29a 98968f b0a899 8f8e8c a8988a 77767a")
(_YELLOW,) = colours("d2a832")
_GROUNDS = {
    District.HOUSES: "gardens",
    District.WORKS: "gardens",
    District.WOODS: "wild",
    District.FIELDS: "wild",
}

Grid = dict[tuple[int, int], Street]  # by the crossing at which each starts


def lay_out(seed: int) -> list[Placement]:
    """Generate every actor of the city with this seed."""
    random = Random(f"city {seed}")
    models = Catalogue(random)
    along_x, along_y = (
        {
            (i, j): street_between(random, district_of(i, j), district_of(i - di, j - dj))
            for i, j in product(STREETS, repeat=2)
        }
        for di, dj in ((0, 1), (1, 0))
    )
    placements = [Placement(roads.countryside(), (0.0, 0.0, 0.0))]
    placements += _roads(random, models, along_x, along_y)
    for i, j in product(STREETS[:-1], repeat=2):
        streets = [along_x[i, j], along_y[i + 1, j], along_x[i, j + 1], along_y[i, j]]
        placements += _block(random, models, i, j, streets)
    return placements


def _roads(random: Random, models: Catalogue, along_x: Grid, along_y: Grid) -> list[Placement]:
    placements = []
    # A crossing is as wide as its wider street. Pavements cover what the narrower one leaves.
    half_x = {(i, j): max(s.kerb, along_y.get((i, j - 1), s).kerb) for (i, j), s in along_y.items()}
    half_y = {(i, j): max(s.kerb, along_x.get((i - 1, j), s).kerb) for (i, j), s in along_x.items()}

    def road(street: Street, crossings: float, x: float, y: float, yaw: float) -> None:
        mesh = random.choice(models.roads[street.kind, street.kerb])
        stretch = (BLOCK - crossings) / roads.LENGTH
        paints = painted(random.choice(_ASPHALTS), _YELLOW)
        placements.append(Placement(mesh, (x, y, 0.0), (0.0, yaw, 0.0), (stretch, 1, 1), paints))

    for i, j in product(STREETS, repeat=2):
        x, y = i * BLOCK, j * BLOCK
        scale = 2 * half_x[i, j] / CROSSING, 2 * half_y[i, j] / CROSSING, 1.0
        paints = painted(random.choice(_ASPHALTS))
        placements.append(Placement(models.crossing, (x, y, 0.0), scale=scale, paints=paints))
        if i + 1 in STREETS:
            road(along_x[i, j], half_x[i, j] + half_x[i + 1, j], x + half_x[i, j], y, 0.0)
        if j + 1 in STREETS:
            road(along_y[i, j], half_y[i, j] + half_y[i, j + 1], x, y + half_y[i, j], 90.0)
    return placements


def _block(
    random: Random, models: Catalogue, i: int, j: int, streets: list[Street]
) -> list[Placement]:
    """`streets` go round the block with it on their right, from its lowest corner along +X."""
    populated, district = i in POPULATED[:-1] and j in POPULATED[:-1], district_of(i, j)
    odds = [10, 1.2, 0.8] if populated else [1, 0, 0]
    (use,) = random.choices(["buildings", "park", "car park"], odds)
    low_y, high_x, high_y, low_x = (street.kerb for street in streets)
    ground = _GROUNDS.get(district, "lawn" if use == "park" else "asphalt")
    grass = random.choice(roads.LITTER if district is District.WOODS else roads.GRASSES)
    pavement = Placement(
        random.choice(models.pavements[ground]),
        (i * BLOCK + low_x, j * BLOCK + low_y, 0.0),
        scale=((BLOCK - low_x - high_x) / roads.LENGTH, (BLOCK - low_y - high_y) / roads.LENGTH, 1),
        paints=painted(random.choice(_SLABS), grass),
    )
    placements = [pavement]
    for turn, (right, up) in enumerate([(0, 0), (1, 0), (1, 1), (0, 1)]):
        corner = (i + right) * BLOCK, (j + up) * BLOCK
        before, street, after = streets[turn - 1], streets[turn], streets[(turn + 1) % 4]
        place = random, models, corner, 90.0 * turn, street, before, after
        if district is District.TOWN:
            side_use = "buildings" if use == "car park" and turn >= 2 else use
            placements += _in_town(Kerbside(*place), side_use, populated)
        else:
            placements += _out_of_town(Outskirts(*place), district, populated)
    return placements


def _in_town(side: Kerbside, use: str, populated: bool) -> list[Placement]:
    if use == "park":
        side.add_park()
    elif use == "car park":
        side.add_car_park()
    else:
        side.add_buildings()
    side.add_lamps_and_trees()
    if populated:
        side.add_signs()
        side.add_traffic()
        side.add_people()
    return side.placements


def _out_of_town(side: Outskirts, district: District, populated: bool) -> list[Placement]:
    match district:
        case District.HOUSES:
            side.add_houses(gardens=populated)
        case District.WORKS:
            side.add_works()
        case District.WOODS:
            side.add_woods(near=populated)
        case _:
            side.add_fields()
    if populated:
        built_up = district in (District.HOUSES, District.WORKS)
        if built_up:
            side.add_passers_by()
        if side.street.kind == "town":
            side.add_traffic()
        elif side.street.kind == "country":
            side.add_passing_cars()
        elif built_up:
            side.add_parked_cars()
    return side.placements
