"""The running game: named actors, cameras, weather and pause. Units are Unreal's."""

import itertools
import time
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from ....core.arrays import Array
from ..jit import Vector
from ..scene import City
from ..view import CENTIMETRES, View
from ..weather import Weather
from .faults import Faults
from .sensors import Captures, Sensor

MAX_ACTORS = 2**15 - 1  # UnrealCV's table of mask colours ends here
_ORIGIN: Vector = (0.0, 0.0, 0.0)
_EYE_HEIGHT = 64.0  # above a pawn's origin
_GARBAGE_SECONDS = 60.0


@dataclass(eq=False)
class Actor:
    kind: str
    location: Vector = _ORIGIN
    rotation: Vector = _ORIGIN
    number: int | None = None  # its number in the `City`, if it is visible


class Level:
    """The state that UnrealCV's commands read and change."""

    def __init__(self, city: City, faults: Faults, port: int) -> None:
        self.city, self.faults, self.port = city, faults, port
        self.weather = Weather()
        self.paused = False
        self.actors: dict[str, Actor] = {}
        self._spawned: Counter[str] = Counter()
        self.sun = Actor("DirectionalLight", rotation=self.weather.sun)
        x, y, z = View().location
        self.pawn = Actor("DefaultPawn", (x, y, z - _EYE_HEIGHT))  # the one that the player steers
        self._viewer = Actor("PlayerCameraManager", (x, y, z))
        for actor in (self.sun, Actor("ExponentialHeightFog"), self.pawn, self._viewer):
            self._enter(actor)
        for number, placed in enumerate(city.placements):
            x, y, z = (metres * CENTIMETRES for metres in placed.location)
            self._enter(Actor(placed.mesh.kind, (x, y, z), placed.rotation, number))
        self._pawn_sensor = Sensor("PawnSensor", self.pawn)  # it stays with the first pawn
        self._sensors: list[Sensor] = []
        self.occlusion_queries = True
        self.mask_colours = _mask_colours()
        self.coloured: set[int] = set()  # by a client
        self.spawned_cubes: set[int] = set()
        self.captures = Captures(self)

    @property
    def cameras(self) -> list[Sensor]:
        """In the order of their ids."""
        return self._sensors if self.faults.late_pawn else [self._pawn_sensor, *self._sensors]

    def end_tick(self) -> None:
        if not self.paused:
            self._pawn_sensor.follow(_EYE_HEIGHT)
            x, y, z = self.pawn.location
            self._viewer.location = x, y, z + _EYE_HEIGHT
        self.collect_garbage(older_than=_GARBAGE_SECONDS)

    def collect_garbage(self, older_than: float = 0.0) -> None:
        """Remove destroyed cameras from the list, which changes the ids of those after them."""
        limit = time.monotonic() - older_than
        self._sensors = [s for s in self._sensors if not s.destroyed_at or s.destroyed_at > limit]

    def change_pawn(self, kind: str) -> None:
        """Give the player a new pawn, as when they get into a car."""
        self.pawn = Actor(kind, self.pawn.location)
        self._enter(self.pawn)

    def move(self, actor: Actor, location: Vector, rotation: Vector) -> None:
        pitch, yaw, roll = (180 - (180 - angle) % 360 for angle in rotation)
        if abs(pitch) > 90:  # the same rotation, as Unreal reads it back
            self.move(actor, location, (180 - pitch, yaw + 180, roll + 180))
            return
        actor.location, actor.rotation = location, (pitch, yaw, roll)
        if actor is self.sun:
            self.change_weather(replace(self.weather, sun=actor.rotation))
        if actor.number is not None:
            x, y, z = (length / CENTIMETRES for length in location)
            self.city.move(actor.number, (x, y, z), actor.rotation)
        for sensor in self._sensors:
            if sensor.actor is actor:
                sensor.follow()

    def change_weather(self, asked: Weather) -> None:
        self.weather = self.faults.weather(self.weather, asked)

    def bounds(self, actor: Actor) -> Array:
        if actor.number is None:
            return np.tile(actor.location, 2)
        return np.ravel(self.city.bounds[actor.number] * CENTIMETRES)

    def spawn_camera(self) -> str:
        sensor = Sensor("FusionCameraSensor", Actor("FusionCameraActor"))
        sensor.follow()
        # Unreal promises no order. In this one, both spawning and collecting garbage shift ids.
        self._sensors = sorted([sensor, *self._sensors], key=lambda each: not each.destroyed_at)
        return self._enter(sensor.actor)

    def spawn_cube(self, name: str | None) -> str:
        number = self.city.add_cube()
        self.spawned_cubes.add(number)
        return self._enter(Actor(self.city.kinds[number], number=number), name)

    def destroy(self, name: str) -> None:
        actor = self.actors.pop(name)
        for sensor in self._sensors:
            if sensor.actor is actor:
                sensor.destroyed_at = time.monotonic()
        if actor.number is not None:
            self.city.remove(actor.number)

    def _enter(self, actor: Actor, name: str | None = None) -> str:
        while name is None or name in self.actors:
            name = f"{actor.kind}_{self._spawned[actor.kind]}"
            self._spawned[actor.kind] += 1
        self.actors[name] = actor
        return name


def _mask_colours() -> Array:
    """A colour for each actor, at least 8 from any other. The last, for the sky, is black."""
    grid = np.array(list(itertools.product(range(0, 256, 8), repeat=3)), np.uint8)
    colours: Array = grid[np.arange(1, len(grid) + 1) * 12_347 % len(grid)]
    return colours
