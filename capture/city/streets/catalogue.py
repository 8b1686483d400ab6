"""The models from which one city is put together."""

from random import Random

from . import boundaries, furniture, houses, plants, roads, vehicles
from .buildings import building
from .districts import HALF_WIDTHS
from .people import person

CROSSING = 14.0
_FENCES = (0.08, 0.06, 0), (0.08, 0.05, 0.35), (0.025, 0.11, 0.45), (0.18, 0.01, 0)


class Catalogue:
    def __init__(self, random: Random) -> None:
        self.buildings = [building(random) for _ in range(80)]
        self.people = [person(random) for _ in range(24)]
        self.houses = [houses.house(random) for _ in range(24)]
        self.halls = [houses.hall(random, finish) for finish in 2 * [*boundaries.WALL_COLOURS]]
        self.garage = houses.garage()
        self.trees = [plants.street_tree(random) for _ in range(5)]
        self.forest_trees = [plants.forest_tree(random) for _ in range(5)]
        self.conifers = [plants.conifer(random) for _ in range(2)]
        self.bushes = [plants.bush(random) for _ in range(5)]
        self.hedges = [plants.hedge(random, wildness) for wildness in (0.02, 0.04, 0.08, 0.14)]
        self.thickets = [plants.thicket(random) for _ in range(3)]
        self.walls = [  # with their finishes
            (finish, boundaries.wall(finish, piers))
            for finish in boundaries.WALL_COLOURS
            for piers in (False, True)
        ]
        self.fences = [boundaries.fence(*sizes) for sizes in _FENCES]
        self.guard_rail, self.marker_post = boundaries.guard_rail(), boundaries.marker_post()
        self.track, self.embankment = boundaries.track(), boundaries.embankment(roads.LENGTH)
        self.cars = [vehicles.car(shape) for shape in vehicles.SHAPES]
        self.large_vehicles = [  # with their lengths
            (make(length), length)
            for make, lengths in ((vehicles.bus, (10.2, 12.0)), (vehicles.truck, (6.2, 7.8)))
            for length in lengths
        ]
        self.lamps = [furniture.street_lamp(tall) for tall in (True, False)]
        self.traffic_lights = [furniture.traffic_light(lit) for lit in (0, 2)]
        self.signs = [furniture.sign(text) for text in ("STOP", "P", "30", "50", "")]
        self.bench = furniture.bench()
        self.small_things = [furniture.hydrant(), furniture.litter_bin(), self.bench]
        self.roads = {
            (kind, half): [roads.road(half, kind, style) for style in roads.STYLES[kind]]
            for kind, half_widths in HALF_WIDTHS.items()
            for half in half_widths
        }
        self.crossing = roads.crossing(CROSSING)
        self.pavements = {
            centre: [roads.pavement(slab, centre) for slab in (0.25, 0.4, 0.65, 1.0)]
            for centre in ("lawn", "asphalt", "gardens")
        } | {"wild": [roads.verge()]}
