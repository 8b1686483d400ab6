"""The running game: named actors, cameras, weather and pause. Units are Unreal's."""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from ....core.arrays import Array, Rgb
from ..jit import Vector
from ..renderer import Picture, render
from ..scene import City
from ..view import CENTIMETRES, View
from ..weather import Weather
from . import encodings
from .faults import Faults

MOST_ACTORS = 2**15 - 1  # UnrealCV's table of mask colours ends here
_ORIGIN: Vector = (0.0, 0.0, 0.0)


@dataclass(eq=False)
class Actor:
    kind: str
    location: Vector = _ORIGIN
    rotation: Vector = _ORIGIN
    number: int | None = None  # in the city, if it can be seen


@dataclass(eq=False)
class Sensor:
    sensor: str
    actor: Actor
    view: View = field(default_factory=View)
    subject: object = None  # what the last lit capture showed
    captures: int = 0  # how many lit captures have shown it

    def follow(self) -> None:
        self.view = replace(self.view, location=self.actor.location, rotation=self.actor.rotation)


class Level:
    def __init__(self, city: City, faults: Faults, port: int) -> None:
        self.city, self.faults, self.port = city, faults, port
        self.weather = Weather()
        self.paused = False
        self.actors: dict[str, Actor] = {}
        self._spawned: Counter[str] = Counter()
        self.sun = Actor("DirectionalLight", rotation=self.weather.sun)
        self.pawn = Actor("DefaultPawn", View().location)
        for actor in (self.sun, Actor("ExponentialHeightFog"), self.pawn):
            self._enter(actor)
        for number, placed in enumerate(city.placements):
            x, y, z = (metres * CENTIMETRES for metres in placed.location)
            self._enter(Actor(placed.mesh.kind, (x, y, z), placed.rotation, number))
        self.cameras = [Sensor("PawnSensor", self.pawn)]
        self.mask_colours = _mask_colours()
        # Lit, depth and mask share one render, and asking again costs no second encoding.
        self._picture = lru_cache(maxsize=2)(self._render)
        self._last_lit: tuple[Rgb | None, object, bytes] = None, None, b""

    def end_tick(self) -> None:
        if not self.paused:
            self.cameras[0].follow()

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
        for camera in self.cameras[1:]:
            if camera.actor is actor:
                camera.follow()

    def change_weather(self, asked: Weather) -> None:
        self.weather = self.faults.weather(self.weather, asked)

    def bounds(self, actor: Actor) -> Array:
        if actor.number is None:
            return np.tile(actor.location, 2)
        return np.ravel(self.city.bounds[actor.number] * CENTIMETRES)

    def spawn_camera(self) -> str:
        camera = Sensor("FusionCameraSensor", Actor("FusionCameraActor"))
        camera.follow()
        self.cameras.insert(1, camera)  # Unreal promises no order, so let no client count on one
        return self._enter(camera.actor)

    def spawn_cube(self, name: str | None) -> str:
        number = self.city.add_cube()
        return self._enter(Actor(self.city.kinds[number], number=number), name)

    def destroy(self, name: str) -> None:
        actor = self.actors.pop(name)
        self.cameras[1:] = [camera for camera in self.cameras[1:] if camera.actor is not actor]
        if actor.number is not None:
            self.city.remove(actor.number)

    def lit(self, camera: Sensor, encode: Callable[[Rgb], bytes]) -> bytes:
        subject = self.faults.view(camera.view), self.weather, self.city.edits
        if subject != camera.subject:
            camera.subject, camera.captures = subject, 0
        rgb = self.faults.lit(self._picture(self.city, *subject).rgb, camera.captures)
        camera.captures += 1
        if rgb is not self._last_lit[0] or encode is not self._last_lit[1]:
            self._last_lit = rgb, encode, encode(rgb)
        return self._last_lit[2]

    def depth(self, camera: Sensor) -> bytes:
        return encodings.npy(self.faults.depth(self._annotated(camera).depth, camera.view))

    def mask(self, camera: Sensor) -> Rgb:
        return self.mask_colours.take(self._annotated(camera).instances, axis=0)

    def normals(self, camera: Sensor) -> Rgb:
        return encodings.normals(self._annotated(camera).depth, self.faults.view(camera.view))

    def _annotated(self, camera: Sensor) -> Picture:
        city, view = self.faults.annotated(self.city), self.faults.view(camera.view)
        return self._picture(city, view, self.weather, city.edits)

    @staticmethod
    def _render(city: City, view: View, weather: Weather, edits: int) -> Picture:
        return render(city, view, weather)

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
