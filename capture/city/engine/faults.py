"""Ways in which a real engine goes wrong, for tests of the recorder to switch on."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ....core.arrays import Depth, Rgb
from ..scene import City
from ..view import View
from ..weather import Weather

_UNSEEN = ("Car", "Bus", "Truck", "Person", "Tree", "Bush", "Hedge", "Thicket", "Building")


@dataclass
class Faults:
    """All are off by default. A test may change them while the server runs."""

    constant_depth: bool = False
    radial_depth: bool = False  # distance along the ray, as UnrealCV 0.3 gave
    depth_scale: float = 1.0  # 0.01 gives metres in place of centimetres
    blind_depth: bool = False  # depth and masks miss buildings, vehicles, people and plants
    stuck_camera: bool = False  # poses read back as set, but the picture stays at the start
    deaf_to_weather: bool = False  # sun and fog commands answer "ok" and change nothing
    lasting_night: bool = False  # once the sun is down, it stays down
    settling_captures: int = 0  # this many lit captures after each change are too dark
    drop_after: int | None = None  # hang up on each client after this many requests

    def view(self, asked: View) -> View:
        return View(size=asked.size, fov=asked.fov) if self.stuck_camera else asked

    def weather(self, old: Weather, asked: Weather) -> Weather:
        if self.deaf_to_weather:
            return old
        return replace(asked, sun=old.sun) if self.lasting_night and old.sun[0] > 0 else asked

    def annotated(self, city: City) -> City:
        """The city as depth and masks see it."""
        return _emptied(city, city.edits) if self.blind_depth else city

    def depth(self, true: Depth, view: View) -> Depth:
        if self.constant_depth:
            return np.full_like(true, 10)
        if self.radial_depth:
            true = true * np.linalg.norm(view.pixel_rays(), axis=-1).astype(np.float32)
        return true * np.float32(self.depth_scale)

    def lit(self, settled: Rgb, earlier_captures: int) -> Rgb:
        if earlier_captures >= self.settling_captures:
            return settled
        return (settled * ((earlier_captures + 1) / (self.settling_captures + 1))).astype(np.uint8)


@lru_cache(maxsize=1)
def _emptied(city: City, edits: int) -> City:
    return city.without(_UNSEEN)
