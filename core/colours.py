"""Colour maps for depth, on a logarithmic scale that is fitted to the scene."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from .arrays import Array, Depth, Rgb
from .images import resize

BACKGROUND, GAP = 255, 4
_TEXT_COLOUR, _LINE_HEIGHT = (30, 30, 30), 24
_LEGEND_WIDTH = 900  # pixels; the legend is enlarged for images that are at least twice as wide
_MIN_RANGE_RATIO = 1.5  # far / near, so that the noise on a flat wall does not fill the scale
_LEVELS = np.arange(256, dtype=np.uint8)[:, None]  # OpenCV takes a table of colours as a column
_TURBO = cv2.applyColorMap(_LEVELS, cv2.COLORMAP_TURBO)[::-1, :, ::-1].copy()


@dataclass(frozen=True)
class ColourScale:
    """A colour map from `near` (red) to `far` (dark blue). Pixels without depth are black.

    The limits are in metres. Without `is_metric`, the legend shows no numbers.
    """

    near: float
    far: float
    is_metric: bool = True

    @classmethod
    def spanning(cls, depths: Iterable[Array], is_metric: bool = True) -> ColourScale:
        """Make a scale that covers these depth maps, ignoring outliers."""
        ranges = [found for depth in depths if (found := percentile_range(depth))]
        return cls.between(ranges or [(1, 10)], is_metric)

    @classmethod
    def between(cls, ranges: Sequence[Sequence[float]], is_metric: bool = True) -> ColourScale:
        """Make a scale that covers these (near, far) ranges, with a margin."""
        near, far = min(map(min, ranges)), max(map(max, ranges))
        margin = max(1.1, math.sqrt(_MIN_RANGE_RATIO * near / far))
        return cls(near / margin, far * margin, is_metric)

    def colour(self, depth: Depth) -> Rgb:
        """Colour a height x width depth map. Returns height x width x 3 uint8 RGB."""
        logs = np.log(depth.clip(self.near, self.far) / np.float32(self.near))
        levels = cv2.convertScaleAbs(logs, alpha=255 / math.log(self.far / self.near))
        colours = np.asarray(cv2.applyColorMap(levels, _TURBO), np.uint8)
        if (holes := ~(depth > 0)).any():
            colours[holes] = 0
        return colours

    def with_legend(self, image: Rgb) -> Rgb:
        """Return the RGB image with a labelled colour bar below it."""
        zoom = max(1, image.shape[1] // _LEGEND_WIDTH)  # keeps the text readable under a photo
        width = image.shape[1] // zoom
        strip = np.tile(np.geomspace(self.near, self.far, width, dtype=np.float32), (10, 1))
        ticks = np.geomspace(self.near, self.far, 6 if width > 500 else 3)
        names = [f"{float(f'{each:.2g}'):g} m" for each in ticks]
        names = names if self.is_metric else ["near", "relative depth", "far"]
        labels = [(name, k / (len(names) - 1)) for k, name in enumerate(names)]
        gap = np.full((GAP, width, 3), BACKGROUND, np.uint8)
        legend = np.vstack([gap, self.colour(strip), text_strip(labels, width)])
        return np.vstack([image, resize(legend, (zoom * len(legend), image.shape[1]))])


def percentile_range(depth: Array) -> tuple[float, float] | None:
    """Return the 1st and 99th percentile of the valid depths, or None if there are none."""
    sample = depth.ravel()[:: max(1, depth.size // 10_000) | 1]
    if not (measured := sample[(sample > 0) & np.isfinite(sample)]).size:
        return None
    near, far = np.percentile(measured, [1, 99])
    return float(near), float(far)


def text_strip(labels: list[tuple[str, float]], width: int) -> Rgb:
    """Draw one line of text as an RGB image that is `width` pixels wide.

    Each label comes with its position, from 0 (flush left) to 1 (flush right).
    """
    strip = np.full((_LINE_HEIGHT, width, 3), BACKGROUND, np.uint8)
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.5
    for label, place in labels:
        (length, _), _ = cv2.getTextSize(label, *font, 1)
        left = np.clip(place * width - length / 2, 0, max(0, width - length))
        cv2.putText(
            strip, label, (int(left), _LINE_HEIGHT - 7), *font, _TEXT_COLOUR, 1, cv2.LINE_AA
        )
    return strip
