"""The models from which one city is put together."""

from random import Random

from . import furniture, roads, vehicles
from .buildings import building
from .people import person

HALF_WIDTHS = (4.6, 6.7, 7.2, 9.9)  # of roads, in metres
CROSSING = 14.0


class Catalogue:
    def __init__(self, random: Random) -> None:
        self.buildings = [building(random) for _ in range(80)]
        self.people = [person(random) for _ in range(24)]
        self.trees = [furniture.tree(random) for _ in range(6)]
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
            half: [roads.road(half, line) for line in ("dashes", "double")] for half in HALF_WIDTHS
        }
        self.crossing = roads.crossing(CROSSING)
        self.pavements = {
            centre: [roads.pavement(slab, centre) for slab in (0.4, 0.65, 1.0)]
            for centre in ("lawn", "asphalt")
        }
