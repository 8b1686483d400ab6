"""Placing buildings, vehicles and people on one side of a block and its half of the street."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

from ..jit import Vector
from ..meshes import Mesh
from ..placement import BLOCK, FREE_LANE, GREY, KERB, Paints, Placement, painted
from .buildings import SHOPFRONTS
from .catalogue import Catalogue
from .districts import Street
from .people import HEIGHT, outfit
from .plants import leaf_paints
from .roads import CROSSWALK
from .vehicles import BUS_COLOURS, CAR_COLOURS

_BUILDING_DEPTH = 13.0
_SETBACKS = 0.1, 0.1, 0.4, 1.0, 2.2  # never 0, which is the plane of a corner house's side wall
FACING_THE_ROAD = -90.0


@dataclass
class Kerbside:
    """One side of a block in town.

    Positions are metres `along` the centre line from the crossing, and `aside` to its right.
    """

    random: Random
    models: Catalogue
    corner: tuple[float, float]
    yaw: float
    street: Street
    before: Street  # the cross street at the start
    after: Street
    placements: list[Placement] = field(default_factory=list)

    def add_buildings(self) -> None:
        """A row from this corner to the back of the next side's first building."""
        random, along = self.random, self.before.frontage
        length = BLOCK - self.after.frontage - _BUILDING_DEPTH - along
        row = [random.choice(self.models.buildings)]
        while sum(building.width for building in row) < length - 8:
            row.append(random.choice(self.models.buildings))
        alleys = [random.choice([0, 0, 0, 0, 3.5]) for _ in row]
        stretch = (length - sum(alleys)) / sum(building.width for building in row)
        for building, alley in zip(row, alleys, strict=True):
            aside = self.street.frontage + random.choice(_SETBACKS)
            paints = painted(random.choice(building.wall_colours), random.choice(SHOPFRONTS))
            scale = _BUILDING_DEPTH / building.depth, stretch, random.uniform(0.92, 1.1)
            self._put(building.mesh, along, aside, FACING_THE_ROAD, scale, paints)
            along += building.width * stretch + alley

    def add_park(self) -> None:
        uniform, edge = self.random.uniform, self.street.kerb + 7
        for along in self._spots(7, 16, margin=10):
            self._add_tree(along, edge + uniform(1, 18), uniform(0.9, 1.9))
        for along in self._spots(10, 30, margin=10):
            self._put(self.models.bench, along, edge - 1, FACING_THE_ROAD)
            self._add_person(along + 3, edge + uniform(0, 12), uniform(0, 360))

    def add_car_park(self) -> None:
        for aside in (self.street.kerb + 9, self.street.kerb + 20):
            for along in self._spots(2.7, 2.7, margin=24):
                if self.random.random() < 0.65:
                    self._add_car(along, aside, self.random.choice([-90, 90]))

    def add_lamps_and_trees(self) -> None:
        random, kerb = self.random, self.street.kerb
        lamp, size = random.choice(self.models.lamps), random.uniform(0.9, 1.15)
        leafy = random.choice([0, 0, 0.5, 0.9])
        for index, along in enumerate(self._spots(7.5, 10, margin=7)):
            if index % 3 == 0:
                self._put(lamp, along, kerb + 0.45, FACING_THE_ROAD, (size, size, size))
            elif random.random() < leafy:
                self._add_tree(along, kerb + 0.8, random.uniform(0.7, 1.3))

    def add_signs(self) -> None:
        """Add signs and other small objects, nearer to the kerb than trees and people."""
        random, kerb = self.random, self.street.kerb
        signal = random.choice([*self.models.traffic_lights, self.models.signs[0]])
        self._put(signal, BLOCK - self.after.kerb - CROSSWALK, kerb + 0.4, FACING_THE_ROAD)
        for along in self._spots(10, 32, margin=6):
            thing = random.choice(self.models.signs[1:] + self.models.small_things)
            size = random.uniform(0.85, 1.2)
            self._put(thing, along, kerb + 0.45, FACING_THE_ROAD, (size, size, size))

    def add_traffic(self) -> None:
        random, kerb = self.random, self.street.kerb
        for lane in (2.95, 6.1) if kerb > 9 else (2.95,):
            along = self.before.kerb + CROSSWALK + random.uniform(0, 25)
            while True:
                mesh, length = random.choice(self.models.large_vehicles)
                large = random.random() < 0.16
                end = along + (length if large else 5.2)
                if end > BLOCK - self.after.kerb - CROSSWALK:
                    break
                if large:
                    paints = painted(random.choice(BUS_COLOURS), random.choice(SHOPFRONTS))
                    self._put(mesh, (along + end) / 2, lane, 0, paints=paints)
                else:
                    self._add_car((along + end) / 2, lane + random.uniform(-0.3, 0.3), 0)
                along = end + random.uniform(2, 40)
        if kerb > 6:
            taken = random.uniform(0.1, 0.8)
            for along in self._spots(5.6, 6.8, margin=CROSSWALK + 3):
                if random.random() < taken:
                    self._add_car(along, kerb - 1.15, 0)

    def add_people(self) -> None:
        random, kerb = self.random, self.street.kerb
        for along in self._spots(1, random.uniform(12, 30), margin=1):
            heading = random.choice([0, 0, 180, 180, random.uniform(0, 360)]) + random.gauss(0, 10)
            self._add_person(along, random.uniform(kerb + 1.4, self.street.frontage - 0.5), heading)
        for along in (self.before.kerb + 2, BLOCK - self.after.kerb - 2):
            if random.random() < 0.3:  # on the crosswalk
                aside = random.uniform(FREE_LANE + 0.9, kerb - 0.6)
                self._add_person(along + random.uniform(-1, 1), aside, random.choice([-90, 90]))

    def _add_car(self, along: float, aside: float, turn: float) -> None:
        random = self.random
        mesh, size = random.choice(self.models.cars), random.uniform(0.95, 1.05)
        paints = painted(random.choice(CAR_COLOURS))
        self._put(mesh, along, aside, turn + random.uniform(-2, 2), (size, size, size), paints)

    def _add_person(self, along: float, aside: float, turn: float) -> None:
        random = self.random
        height = random.uniform(1.1, 1.45) if random.random() < 0.07 else random.uniform(1.55, 1.92)
        mesh, size = random.choice(self.models.people), height / HEIGHT
        self._put(mesh, along, aside, turn, (size, size, size), outfit(random))

    def _add_tree(self, along: float, aside: float, size: float) -> None:
        random = self.random
        mesh, paints = random.choice(self.models.trees), leaf_paints(random)
        scale = size, size, size * random.uniform(0.9, 1.2)
        self._put(mesh, along, aside, random.uniform(0, 360), scale, paints)

    def _spots(self, nearest: float, farthest: float, margin: float) -> Iterator[float]:
        """Yield randomly spaced positions along the block, `margin` away from the cross streets."""
        along = self.before.kerb + margin + self.random.uniform(0, farthest / 2)
        while along < BLOCK - self.after.kerb - margin:
            yield along
            along += self.random.uniform(nearest, farthest)

    def _put(
        self,
        mesh: Mesh,
        along: float,
        aside: float,
        turn: float,
        scale: Vector = (1.0, 1.0, 1.0),
        paints: Paints | None = None,
    ) -> None:
        cos, sin = math.cos(math.radians(self.yaw)), math.sin(math.radians(self.yaw))
        x, y = (
            self.corner[0] + along * cos - aside * sin,
            self.corner[1] + along * sin + aside * cos,
        )
        location = x, y, KERB if aside > self.street.kerb else 0.0
        yaw = math.remainder(self.yaw + turn, 360)
        paints = paints or painted(GREY)
        self.placements.append(Placement(mesh, location, (0.0, yaw, 0.0), scale, paints))
