"""Depth in colours, on a logarithmic scale that suits the scene."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from .arrays import Array, Depth, Rgb
from .images import resize

BACKGROUND, GAP = 255, 4
_INK, _LINE = (30, 30, 30), 24
_LEGEND_WIDTH = 900  # pixels; it is enlarged for pictures that are at least twice as wide
_NARROWEST = 1.5  # far over near, so that a flat wall does not fill the scale with its noise
_LEVELS = np.arange(256, dtype=np.uint8)[:, None]  # OpenCV takes a table of colours as a column
_TURBO = cv2.applyColorMap(_LEVELS, cv2.COLORMAP_TURBO)[::-1, :, ::-1].copy()


@dataclass(frozen=True)
class ColourScale:
    """Red is near, and dark blue is far or beyond. Black is no measurement."""

    near: float
    far: float
    is_metric: bool = True

    @classmethod
    def spanning(cls, depths: Iterable[Array], is_metric: bool = True) -> ColourScale:
        """From the nearest to the farthest measured values of all those maps, but for outliers."""
        ranges = [found for depth in depths if (found := percentile_range(depth))]
        return cls.between(ranges or [(1, 10)], is_metric)

    @classmethod
    def between(cls, ranges: Sequence[Sequence[float]], is_metric: bool = True) -> ColourScale:
        near, far = min(map(min, ranges)), max(map(max, ranges))
        margin = max(1.1, math.sqrt(_NARROWEST * near / far))
        return cls(near / margin, far * margin, is_metric)

    def colour(self, depth: Depth) -> Rgb:
        logs = np.log(depth.clip(self.near, self.far) / np.float32(self.near))
        levels = cv2.convertScaleAbs(logs, alpha=255 / math.log(self.far / self.near))
        colours = np.asarray(cv2.applyColorMap(levels, _TURBO), np.uint8)
        if (holes := ~(depth > 0)).any():
            colours[holes] = 0
        return colours

    def with_legend(self, picture: Rgb) -> Rgb:
        """The picture above a strip that shows the scale."""
        times = max(1, picture.shape[1] // _LEGEND_WIDTH)  # or a photo's would be too small to read
        width = picture.shape[1] // times
        strip = np.tile(np.geomspace(self.near, self.far, width, dtype=np.float32), (10, 1))
        ticks = np.geomspace(self.near, self.far, 6 if width > 500 else 3)
        names = [f"{float(f'{each:.2g}'):g} m" for each in ticks]
        names = names if self.is_metric else ["near", "relative depth", "far"]
        labels = [(name, k / (len(names) - 1)) for k, name in enumerate(names)]
        gap = np.full((GAP, width, 3), BACKGROUND, np.uint8)
        legend = np.vstack([gap, self.colour(strip), text_strip(labels, width)])
        return np.vstack([picture, resize(legend, (times * len(legend), picture.shape[1]))])


def percentile_range(depth: Array) -> tuple[float, float] | None:
    """The 1st and 99th percentile of a map's measured values, if it has any."""
    some = depth.ravel()[:: max(1, depth.size // 10_000) | 1]
    if not (measured := some[(some > 0) & np.isfinite(some)]).size:
        return None
    near, far = np.percentile(measured, [1, 99])
    return float(near), float(far)


def text_strip(labels: list[tuple[str, float]], width: int) -> Rgb:
    """Each label is placed from 0 (flush left) to 1 (flush right)."""
    strip = np.full((_LINE, width, 3), BACKGROUND, np.uint8)
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.5
    for label, place in labels:
        (length, _), _ = cv2.getTextSize(label, *font, 1)
        left = np.clip(place * width - length / 2, 0, max(0, width - length))
        cv2.putText(strip, label, (int(left), _LINE - 7), *font, _INK, 1, cv2.LINE_AA)
    return strip
