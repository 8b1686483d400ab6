"""What a camera captures. As in UnrealCV, each kind of capture has a history of its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ....core.arrays import Array, Rgb
from ..renderer import Picture, render
from ..view import View
from ..weather import Weather
from . import encodings
from .faults import STANDING

if TYPE_CHECKING:
    from .level import Actor, Level

_DAYLIGHT = 8.0  # the EV100 at which a day looks as the renderer draws it
_NIGHT = 5.0  # stops by which a night is darker than it is drawn
_REMEMBERED_PIXELS = 4_000_000  # 44 MB of pictures, since the checks come back to their views
_UNLIT = Weather(sun=(30.0, 0.0, 0.0))  # needs no shadow maps


@dataclass(eq=False)
class Sensor:
    """One of the cameras that `vget /cameras` lists."""

    name: str
    actor: Actor
    view: View = field(default_factory=View)
    destroyed_at: float | None = None  # it stays listed until garbage is collected
    pinned_brightness: float | None = None  # None while the exposure is automatic
    exposure_bias: float = 0.0  # stops
    fast_capture: bool = True  # matters only with the fault `previous_capture`
    wants_whole_scene: bool = False  # the plugin's bIgnoreTransparentObjects
    draws_proxies: bool = False  # after one depth capture without that, for good
    subject: object = None  # what the last lit capture showed
    captures: int = 0  # how many lit captures have shown it
    last_seen: dict[str, tuple[View, Array]] = field(default_factory=dict)  # instances, by kind
    last_sent: dict[str, Rgb] = field(default_factory=dict)

    def follow(self, eye_height: float = 0.0) -> None:
        x, y, z = self.actor.location
        self.view = replace(
            self.view, location=(x, y, z + eye_height), rotation=self.actor.rotation
        )


class Captures:
    """Lit, depth and mask share one render, and asking again costs no second encoding."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self._pictures: dict[object, Picture] = {}  # the most recently used comes last
        self._of_classes = lru_cache(maxsize=4)(self._find_classes)
        self._encoded: dict[object, tuple[Array, bytes]] = {}

    def lit(self, sensor: Sensor, encode: Callable[[Rgb], bytes]) -> bytes:
        level = self._level
        view = level.faults.view(sensor.view)
        subject = view, level.weather, level.city.edits
        if subject != sensor.subject:
            sensor.subject, sensor.captures = subject, 0
        rgb = level.faults.lit(self._picture(view).rgb, level.weather, sensor.captures)
        sensor.captures += 1
        rgb = self._delayed(sensor, "lit", _exposed(rgb, self._stops(sensor)))
        return self._encode(rgb, encode)

    def depth(self, sensor: Sensor) -> bytes:
        sensor.draws_proxies |= not sensor.wants_whole_scene
        true = self._annotated(sensor, "depth", sensor.draws_proxies).depth
        return self._encode(self._level.faults.depth(true, sensor.view), encodings.npy)

    def mask(self, sensor: Sensor) -> Rgb:
        instances = self._annotated(sensor, "mask", proxies=True).instances
        return self._delayed(sensor, "mask", self._level.mask_colours.take(instances, axis=0))

    def normals(self, sensor: Sensor) -> Rgb:
        view = self._level.faults.view(sensor.view)
        return self._delayed(sensor, "normal", encodings.normals(self._picture(view).depth, view))

    def uncoloured(self) -> frozenset[int]:
        """The actors that have no proxy, which is what masks draw, and stock depth too."""
        level = self._level
        late = self._of_classes(level.faults.late_actors) | level.spawned_cubes
        return late - level.coloured | self._of_classes(level.faults.not_actors)

    def _annotated(self, sensor: Sensor, kind: str, proxies: bool) -> Picture:
        level = self._level
        view = level.faults.view(sensor.view)
        missing = self._of_classes(STANDING if level.faults.blind_depth else ())
        if proxies:
            missing |= self.uncoloured()
        whole = self._picture(view, missing)
        before = sensor.last_seen.get(kind)
        sensor.last_seen[kind] = view, whole.instances
        if not level.occlusion_queries or before is None or before[0] == view:
            return whole
        return self._picture(view, missing | self._lately_hidden(whole.instances, *before))

    def _lately_hidden(self, instances: Array, before: View, seen: Array) -> frozenset[int]:
        """The actors that stood in the last capture's view, behind something else."""
        new = np.setdiff1d(instances, np.append(seen, -1))
        centres = self._level.city.centres[:, new] - before.eye[:, None]
        column, row, depth = np.linalg.solve(before.rays(), centres)
        height, width = before.size
        inside = (column > 0) & (column < width * depth) & (row > 0) & (row < height * depth)
        return frozenset(new[inside].tolist())

    def _stops(self, sensor: Sensor) -> float:
        """How much brighter the picture is than the renderer draws it."""
        pinned, level = sensor.pinned_brightness, self._level
        if pinned is None:
            return sensor.exposure_bias
        linear = level.faults.linear_brightness
        by_day = -math.log2(max(pinned, 1e-9)) if linear else _DAYLIGHT - pinned
        return sensor.exposure_bias + by_day - _NIGHT * level.weather.is_night

    def _delayed(self, sensor: Sensor, kind: str, rgb: Rgb) -> Rgb:
        previous, sensor.last_sent[kind] = sensor.last_sent.get(kind, rgb), rgb
        is_late = self._level.faults.previous_capture and sensor.fast_capture
        return previous if is_late and previous.shape == rgb.shape else rgb

    def _encode(self, image: Array, encode: Callable[[Array], bytes]) -> bytes:
        if encode not in self._encoded or self._encoded[encode][0] is not image:
            self._encoded[encode] = image, encode(image)
        return self._encoded[encode][1]

    def _picture(self, view: View, missing: frozenset[int] = frozenset()) -> Picture:
        level = self._level
        weather = _UNLIT if missing else level.faults.drawn(level.weather)
        city, pictures = level.city, self._pictures
        key = view, weather, missing, city.edits
        picture = pictures.pop(key, None) or render(
            city.without(missing) if missing else city, view, weather
        )
        pictures[key] = picture
        while len(pictures) > max(3, _REMEMBERED_PIXELS // picture.depth.size):
            del pictures[next(iter(pictures))]
        return picture

    def _find_classes(self, classes: tuple[str, ...]) -> frozenset[int]:
        return frozenset(n for n, kind in enumerate(self._level.city.kinds) if kind in classes)


def _exposed(rgb: Rgb, stops: float) -> Rgb:
    """Back through the renderer's tone curve, times a gain, and through the curve again."""
    if stops == 0:
        return rgb
    squared = np.linspace(0, 1, 256) ** 2
    radiance = 0.72 * squared / (1 - 0.62 * squared) * 2 ** min(stops, 60)
    curve = np.minimum(np.sqrt(radiance / (0.72 + 0.62 * radiance)), 1)
    return np.asarray(cv2.LUT(rgb, np.rint(255 * curve).astype(np.uint8)), np.uint8)
