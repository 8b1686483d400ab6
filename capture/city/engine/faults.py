"""Faults of real levels, projects and UnrealCV builds, which tests can switch on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ....core.arrays import Depth, Rgb
from ..view import View
from ..weather import Weather

UPRIGHT_CLASSES = ("Car", "Bus", "Truck", "Person", "Tree", "Bush", "Hedge", "Thicket", "Building")
_THIN_FOG = 0.05  # extinction per metre at density 1, so a density of 0.05 gives 1.2 km


@dataclass
class Faults:
    """All are off by default. A test may change them while the server runs."""

    constant_depth: bool = False
    radial_depth: bool = False  # distance along the ray, as UnrealCV 0.3 gave
    depth_scale: float = 1.0  # 0.01 gives metres in place of centimetres
    blind_depth: bool = False  # depth and masks miss buildings, vehicles, people and plants
    late_actors: tuple[str, ...] = ()  # classes that streamed in, and so have no mask colour
    not_actors: tuple[str, ...] = ()  # classes that are unlisted and take no colour, as landscape
    plain_classes: bool = False  # every visible actor has the class StaticMeshActor
    stuck_camera: bool = False  # poses read back as set, but the image stays at the start
    previous_capture: bool = False  # images and masks are one capture late, as in UnrealZoo
    settling_captures: int = 0  # this many lit captures after each change are too dark
    linear_brightness: bool = False  # `auto_brightness` is a luminance, and not an EV100
    deaf_to_settings: bool = False  # `vrun` and `use_fast_capture` answer "ok" and change nothing
    deaf_to_weather: bool = False  # the sun and fog commands answer "ok" and change nothing
    thin_fog: bool = False  # a density of 0.05 leaves over 1 km of visibility
    lasting_night: bool = False  # once the sun is down, it stays down
    no_lamps: bool = False  # night is black
    late_pawn: bool = False  # the player came after the first tick, and so has no camera
    before_play: bool = False  # the editor is open, but no game runs
    drop_after: int | None = None  # hang up on each client after this many requests

    def view(self, asked: View) -> View:
        return View(size=asked.size, fov=asked.fov) if self.stuck_camera else asked

    def weather(self, old: Weather, asked: Weather) -> Weather:
        if self.deaf_to_weather:
            return old
        return replace(asked, sun=old.sun) if self.lasting_night and old.is_night else asked

    def drawn(self, weather: Weather) -> Weather:
        """Return the weather to render when this weather has been set."""
        if not self.thin_fog or weather.fog <= 0:
            return weather
        return replace(weather, fog=math.sqrt(_THIN_FOG * weather.fog / Weather(fog=1).extinction))

    def depth(self, true: Depth, view: View) -> Depth:
        if self.constant_depth:
            return np.full_like(true, 10)
        if self.radial_depth:
            true = true * np.linalg.norm(view.pixel_rays(), axis=-1).astype(np.float32)
        return true if self.depth_scale == 1 else true * np.float32(self.depth_scale)

    def lit(self, settled: Rgb, weather: Weather, earlier_captures: int) -> Rgb:
        if self.no_lamps and weather.is_night:
            return np.zeros_like(settled)
        if earlier_captures >= self.settling_captures:
            return settled
        return (settled * ((earlier_captures + 1) / (self.settling_captures + 1))).astype(np.uint8)
