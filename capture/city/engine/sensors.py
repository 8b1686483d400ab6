"""The cameras' captures. As in UnrealCV, each kind of capture has its own frame history."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ....core.arrays import Array, Rgb
from ..renderer import Rendering, render
from ..view import View
from ..weather import Weather
from . import encodings
from .faults import UPRIGHT_CLASSES

if TYPE_CHECKING:
    from .level import Actor, Level

_DAYLIGHT = 8.0  # the EV100 at which a day looks as the renderer draws it
_NIGHT = 5.0  # stops by which a night is darker than it is drawn
_CACHED_PIXELS = 4_000_000  # 44 MB of cache, because the checks return to the same views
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
    draws_proxies: bool = False  # set for good by one depth capture without that flag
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
    """Answers capture requests. Colour, depth and mask share one cached render."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self._renderings: dict[object, Rendering] = {}  # the most recently used comes last
        self._of_classes = lru_cache(maxsize=4)(self._find_classes)
        self._encoded: dict[object, tuple[Array, bytes]] = {}

    def lit(self, sensor: Sensor, encode: Callable[[Rgb], bytes]) -> bytes:
        level = self._level
        view = level.faults.view(sensor.view)
        subject = view, level.weather, level.city.edits
        if subject != sensor.subject:
            sensor.subject, sensor.captures = subject, 0
        rgb = level.faults.lit(self._render(view).rgb, level.weather, sensor.captures)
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
        return self._delayed(sensor, "normal", encodings.normals(self._render(view).depth, view))

    def uncoloured(self) -> frozenset[int]:
        """The actors without a proxy mesh, which masks and the stock plugin's depth both miss."""
        level = self._level
        late = self._of_classes(level.faults.late_actors) | level.spawned_cubes
        return late - level.coloured | self._of_classes(level.faults.not_actors)

    def _annotated(self, sensor: Sensor, kind: str, proxies: bool) -> Rendering:
        level = self._level
        view = level.faults.view(sensor.view)
        missing = self._of_classes(UPRIGHT_CLASSES if level.faults.blind_depth else ())
        if proxies:
            missing |= self.uncoloured()
        whole = self._render(view, missing)
        before = sensor.last_seen.get(kind)
        sensor.last_seen[kind] = view, whole.instances
        if not level.occlusion_queries or before is None or before[0] == view:
            return whole
        return self._render(view, missing | self._previously_occluded(whole.instances, *before))

    def _previously_occluded(self, instances: Array, before: View, seen: Array) -> frozenset[int]:
        """The actors that were in the last capture's view, but hidden behind something else."""
        new = np.setdiff1d(instances, np.append(seen, -1))
        centres = self._level.city.centres[:, new] - before.eye[:, None]
        column, row, depth = np.linalg.solve(before.rays(), centres)
        height, width = before.size
        inside = (column > 0) & (column < width * depth) & (row > 0) & (row < height * depth)
        return frozenset(new[inside].tolist())

    def _stops(self, sensor: Sensor) -> float:
        """By how many stops the image is brighter than the renderer draws it."""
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

    def _render(self, view: View, missing: frozenset[int] = frozenset()) -> Rendering:
        level = self._level
        weather = _UNLIT if missing else level.faults.drawn(level.weather)
        city, renderings = level.city, self._renderings
        key = view, weather, missing, city.edits
        rendering = renderings.pop(key, None) or render(
            city.without(missing) if missing else city, view, weather
        )
        renderings[key] = rendering
        while len(renderings) > max(3, _CACHED_PIXELS // rendering.depth.size):
            del renderings[next(iter(renderings))]
        return rendering

    def _find_classes(self, classes: tuple[str, ...]) -> frozenset[int]:
        return frozenset(n for n, kind in enumerate(self._level.city.kinds) if kind in classes)


def _exposed(rgb: Rgb, stops: float) -> Rgb:
    """Change the exposure: invert the renderer's tone curve, apply a gain, and reapply it."""
    if stops == 0:
        return rgb
    squared = np.linspace(0, 1, 256) ** 2
    radiance = 0.72 * squared / (1 - 0.62 * squared) * 2 ** min(stops, 60)
    curve = np.minimum(np.sqrt(radiance / (0.72 + 0.62 * radiance)), 1)
    return np.asarray(cv2.LUT(rgb, np.rint(255 * curve).astype(np.uint8)), np.uint8)
