"""The pinhole camera. Axes follow OpenCV, and pixel centres lie at whole numbers."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .arrays import Array, Depth, Pose, Size


@dataclass(frozen=True)
class Intrinsics:
    """Focal lengths and principal point, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_fov(cls, size: Size, horizontal_degrees: float) -> Intrinsics:
        """A camera with square pixels and a central principal point, for a (height, width)."""
        height, width = size
        focal = width / (2 * math.tan(math.radians(horizontal_degrees) / 2))
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)


def unproject(depth: Depth, camera: Intrinsics) -> Array:
    """Turn height x width planar depth into height x width x 3 points in camera coordinates.

    Pixels without depth and sky pixels become NaN.
    """
    rows, columns = np.indices(depth.shape)
    z = np.where(np.isfinite(depth) & (depth > 0), depth, np.nan)
    x, y = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy
    return np.stack([x * z, y * z, z], axis=-1)


@lru_cache(maxsize=4)
def ray_lengths(size: Size, camera: Intrinsics) -> Array:
    """Each pixel's distance along the ray divided by its planar depth, as height x width."""
    return np.linalg.norm(unproject(np.ones(size, np.float32), camera), axis=-1)


def fast_median(values: Array) -> float:
    """Return the median of a flat array that is not empty and has no NaN.

    `np.median` partitions at several ranks at once, which numpy does without SIMD. For a depth map,
    this gives the same value in a tenth of the time.
    """
    middle = len(values) // 2
    parted = np.partition(values, middle)
    upper = parted[middle]
    return float(upper if len(values) % 2 else np.mean([parted[:middle].max(), upper]))


def median_depth(depth: Depth) -> float:
    """Return the median of the positive, finite values of a depth map, or NaN if it has none."""
    measured = depth[(depth > 0) & np.isfinite(depth)]
    return fast_median(measured) if measured.size else math.nan


def scale_to_median(depth: Depth, median: float) -> Depth:
    """Scale a depth map of unknown scale so that its valid pixels have the given median."""
    own = median_depth(depth)
    return depth if math.isnan(own) else depth * np.float32(median / own)


def project(points: Array, camera: Intrinsics) -> Array:
    """Project ... x 3 points in camera coordinates to ... x 2 pixel positions (column, row)."""
    pixels: Array = points[..., :2] / points[..., 2:] * (camera.fx, camera.fy)
    return np.add(pixels, (camera.cx, camera.cy))


def transform(points: Array, pose: Pose) -> Array:
    """Apply a 4 x 4 rigid transform to ... x 3 points."""
    moved: Array = points @ pose[:3, :3].T + pose[:3, 3]
    return moved


class Window(NamedTuple):
    """A rectangular region of an image, in pixels."""

    top: int
    left: int
    height: int
    width: int

    @classmethod
    def whole(cls, size: Size) -> Window:
        """The window that covers an image of this (height, width)."""
        return cls(0, 0, *size)

    @classmethod
    def from_bounds(cls, rows: tuple[float, float], columns: tuple[float, float]) -> Window:
        """Make a window from (start, stop) pairs, which are truncated to whole pixels."""
        top, bottom, left, right = map(int, (*rows, *columns))
        return cls(top, left, max(1, bottom - top), max(1, right - left))

    def intersection(self, other: Window) -> Window:
        """The region that both windows cover. It is at least one pixel high and wide."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = (min(each[k] + each[k + 2] for each in (self, other)) for k in (0, 1))
        return Window.from_bounds((top, bottom), (left, right))

    def extract(self, image: Array) -> Array:
        """Return this region of a height x width (x channels) array, as a view."""
        return image[self.top : self.top + self.height, self.left : self.left + self.width]

    def padded_to(self, size: Size, values: Array) -> Array:
        """Pad a 2D map of this window to the full image `size`, by repeating its edges."""
        below, right = size[0] - self.top - self.height, size[1] - self.left - self.width
        return np.pad(values, ((self.top, below), (self.left, right)), "edge")
