"""One side of a block outside the town: houses and gardens, works, woods or fields."""

import math
from functools import lru_cache

import numpy as np

from ..meshes import Mesh
from ..placement import BLOCK, FREE_LANE, PANEL, Paints, painted
from .boundaries import FENCE_COLOURS, WALL_COLOURS
from .buildings import SHOPFRONTS, Building
from .kerbside import FACING_THE_ROAD, Kerbside
from .plants import leaf_paints
from .roads import FOOTWAY, GRASSES, LENGTH

_HEADROOM = 4.0  # of a plant, which is above the free lane's 3 m at the smallest scale, 0.75


class Outskirts(Kerbside):
    def add_houses(self, gardens: bool) -> None:
        """Plots from this corner to the back of the next side's first house."""
        random, line = self.random, self.street.kerb + FOOTWAY
        along, end = self._ends(FOOTWAY)
        while end - along > 24:
            house = random.choice(self.models.houses)
            drive, setback = along + house.width + 2, random.choice([0.1, 2, 3.5, 5, 6])
            self._add_building(house, along + 1, line + setback)
            if gardens:
                if setback > 1:
                    self._add_boundary(along, drive, line)
                    self._add_garden(along, drive, line, setback)
                self._add_drive(drive, line)
            along = drive + 3.4
        self._add_boundary(along, end, line)
        self._add_garden(along, end, line, 7)

    def add_works(self) -> None:
        random, line = self.random, self.street.kerb + FOOTWAY
        start, end = self._ends(FOOTWAY)
        hall = random.choice(self.models.halls)
        self._add_building(hall, start + 0.6, line + random.choice([0.15, 0.15, 7]))
        self._add_wall(start + hall.width * random.choice([0, 1]), end, line - 0.15, (0.9, 1.9))
        for along in self._spots(5, 13, margin=10):
            if along > start + hall.width + 2:
                self._add_plant(self.models.forest_trees, along, line + random.uniform(3, 9), 1.0)

    def add_woods(self, near: bool) -> None:
        """Add a line of trees, and single trees too if the wood is `near` enough to show them."""
        random, models, kerb = self.random, self.models, self.street.kerb
        light, firs = random.uniform(0.65, 1.05), random.choice([0, 0.15, 0.5])
        edge = kerb + random.uniform(0.8, 2.5)
        self._add_tree_line(edge + (11 if near else 6), 1.3, 0.7 * light)
        if not near:
            return
        for along in self._spots(5, 9, margin=1):
            trees = models.conifers if random.random() < firs else models.forest_trees
            self._add_plant(trees, along, edge + random.uniform(0.5, 5), 1.1, light)
        if random.random() < 0.7:  # old trees, whose crowns meet over the road
            for along in self._spots(10, 17, margin=1):
                self._add_plant(models.forest_trees, along, kerb + 0.6, 1.3, light, spread=1.25)
        for along in self._spots(2, random.uniform(3.5, 6), margin=1):
            size = random.uniform(0.8, 2.2)
            self._add_plant(models.bushes, along, edge + size * random.uniform(0.5, 2), size, light)

    def add_fields(self) -> None:
        random, models, kerb = self.random, self.models, self.street.kerb
        start, end = self._ends(2)
        if random.random() < 0.55:
            self._add_panels(models.guard_rail, start + 2, end - 2, kerb + 0.5)
        else:
            for along in self._spots(22, 22, margin=2):
                self._put(models.marker_post, along, kerb + 0.6, FACING_THE_ROAD)
        feature = random.choice(["bank", "bank", "avenue", "scrub", "track", "nothing"])
        if feature == "bank":
            scale = random.uniform(0.7, 1.2), (end - start) / LENGTH, random.uniform(0.5, 1.5)
            turf = painted(random.choice(GRASSES))
            self._put(models.embankment, start, kerb + 1.5, FACING_THE_ROAD, scale, turf)
        elif feature == "avenue":
            for along in self._spots(11, 15, margin=3):
                self._add_plant(models.forest_trees, along, kerb + 3, 0.95)
        elif feature == "track":
            self._add_panels(models.track, start, end, kerb + 1.2)
        for along in self._spots(3, 9 if feature == "scrub" else 45, margin=3):
            self._add_plant(
                models.bushes, along, kerb + random.uniform(5, 9), random.uniform(0.8, 2)
            )
        if random.random() < 0.25:
            self._add_tree_line(random.uniform(28, 45), 1.0, 0.9)

    def add_parked_cars(self) -> None:
        """Close to the kerb, or half on the pavement's edge, of a street too narrow for lanes."""
        random = self.random
        taken, aside = random.uniform(0.3, 0.95), max(self.street.kerb - 1, FREE_LANE + 1.3)
        for along in self._spots(5.3, 6.6, margin=4):
            if random.random() < taken:
                self._add_car(along, aside + random.uniform(0, 0.1), random.choice([0, 0, 0, 180]))

    def add_passers_by(self) -> None:
        random, kerb = self.random, self.street.kerb
        lamp = random.choice(self.models.lamps)
        for along in self._spots(24, 32, margin=3):
            self._put(lamp, along, kerb + 0.4, FACING_THE_ROAD)
        for along in self._spots(15, 70, margin=3):
            self._add_person(along, kerb + 1.1, random.choice([0, 180]))
        for along in self._spots(20, 60, margin=2):
            self._put(random.choice(self.models.signs), along, kerb + 0.4, FACING_THE_ROAD)

    def add_passing_cars(self) -> None:
        for along in self._spots(12, 70, margin=4) if self.street.kerb > 4 else ():
            self._add_car(along, 2.95, 0)

    def _add_building(self, building: Building, along: float, aside: float) -> None:
        choice = self.random.choice
        paints = painted(choice(building.wall_colours), choice(SHOPFRONTS))
        scale = 1.0, 1.0, self.random.uniform(0.95, 1.08)
        self._put(building.mesh, along, aside, FACING_THE_ROAD, scale, paints)

    def _add_drive(self, along: float, line: float) -> None:
        random = self.random
        if random.random() < 0.7:
            paints = painted(random.choice(WALL_COLOURS["plaster"]))
            self._put(self.models.garage, along, line + 6, FACING_THE_ROAD, paints=paints)
        if random.random() < 0.35:
            self._add_car(along + 1.6, line + 3, random.choice([-90, 90]))

    def _add_garden(self, start: float, end: float, line: float, depth: float) -> None:
        random, models = self.random, self.models
        for _ in range(random.randint(1, 4)):
            size, along = random.uniform(0.6, 1.7), random.uniform(start + 1, end - 1)
            self._add_plant(
                models.bushes, along, line + random.uniform(size, max(depth, size)), size
            )
        if depth > 3 and random.random() < 0.7:
            trees = random.choice(
                [models.trees, models.trees, models.conifers, models.forest_trees]
            )
            self._add_plant(trees, random.uniform(start + 1, end - 1), line + 2.5, 0.95)

    def _add_boundary(self, start: float, end: float, line: float) -> None:
        random = self.random
        kind = random.choice(["hedge", "hedge", "fenced hedge", "fence", "fence", "wall"])
        if kind == "wall":
            self._add_wall(start, end, line, (0.35, 1.1))
        if "fence" in kind:
            fence, paints = random.choice(self.models.fences), painted(random.choice(FENCE_COLOURS))
            self._add_panels(fence, start, end, line, random.uniform(0.7, 1.35), paints)
        if "hedge" in kind:
            hedge, paints = (
                random.choice(self.models.hedges),
                leaf_paints(random, random.random() < 0.3),
            )
            behind = 0.4 * (kind == "fenced hedge")
            self._add_panels(hedge, start, end, line + behind, random.uniform(0.7, 1.8), paints)

    def _add_wall(self, start: float, end: float, line: float, scales: tuple[float, float]) -> None:
        random = self.random
        finish, wall = random.choice(self.models.walls)
        paints = painted(random.choice(WALL_COLOURS[finish]))
        self._add_panels(wall, start, end, line, random.uniform(*scales), paints)

    def _add_panels(
        self,
        mesh: Mesh,
        start: float,
        end: float,
        aside: float,
        height: float = 1.0,
        paints: Paints | None = None,
    ) -> None:
        count = max(round((end - start) / PANEL), 1)
        length = (end - start) / count
        for panel in range(count):
            scale = 1.0, length / PANEL, height
            self._put(mesh, start + panel * length, aside, FACING_THE_ROAD, scale, paints)

    def _add_tree_line(self, aside: float, height: float, light: float) -> None:
        random = self.random
        for along in (BLOCK / 2 - 12, BLOCK / 2 + 12):
            mesh, scale = random.choice(self.models.thickets), height * random.uniform(0.85, 1.2)
            paints = leaf_paints(random, light=light)
            self._put(mesh, along, aside, random.choice([-90, 90]), (1, 1, scale), paints)

    def _add_plant(
        self,
        meshes: list[Mesh],
        along: float,
        aside: float,
        size: float,
        light: float = 1.0,
        spread: float = 1.0,
    ) -> None:
        """Add a plant, moved back far enough to keep its lower leaves off the roads."""
        random = self.random
        mesh, size = random.choice(meshes), size * random.uniform(0.85, 1.15)
        reach = size * spread * _low_reach(mesh)
        start, end = self._ends(reach - 0.5)
        along, aside = min(max(along, start), end), max(aside, self.street.kerb + reach - 0.5)
        paints = leaf_paints(random, meshes is self.models.conifers, light)
        scale = size * spread, size * spread, size * random.uniform(0.95, 1.1)
        self._put(mesh, along, aside, random.uniform(0, 360), scale, paints)

    def _ends(self, margin: float) -> tuple[float, float]:
        return self.before.kerb + margin, BLOCK - self.after.kerb - margin


@lru_cache(maxsize=64)
def _low_reach(mesh: Mesh) -> float:
    x, y, z = np.concatenate(mesh.vertices).T
    return max(math.sqrt((x * x + y * y)[z < _HEADROOM].max()), 1.0)
