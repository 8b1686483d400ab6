"""Cue L, linear perspective: a map that falls from the vanishing point to the image border."""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from ..core.arrays import Array, Rgb, Size
from ..core.settings import newer_setting
from .base import Cue, CueArrays

MIN_RAYS = 4  # with fewer, the frame shows too little perspective
MAX_RAYS = 16
MERGE_ANGLE = math.radians(3)
WEAK_RAY = 0.2  # a ray with less than this share of the strongest ray's votes is dropped
MAP_AREA = 32_768  # the approximate number of cells in the map; a quarter of KITTI's resolution
DIRECTIONS = 2048  # steps in a full turn, for the table of slopes
MIN_SPREAD = 0.5  # reached only in wedges under 30 or over 150 degrees


@dataclass(frozen=True)
class Perspective(Cue):
    """A map that is 1 at the vanishing point, and 0 at the far end of each wedge between rays.

    It is stored as `point` (x, y in the frame's pixels), `rays` (ascending angles in radians from x
    towards y, padded by repeating the last) and `fallback` (no point was found, so the centre is
    used).
    """

    letter = "L"
    name = "perspective"
    channels = 1
    version = 1

    detector: Literal["regions", "lsd"] = newer_setting(
        "regions",
        "The line segment detector: regions, or lsd (OpenCV's, which is slower).",
        before="lsd",
    )

    def encode(self, rgb: Rgb) -> CueArrays:
        from .lines.vanishing_point import find_convergence  # here, since it imports numba

        if found := find_convergence(rgb, self.detector == "lsd"):
            rays = _merge_into_rays(found.directions, found.votes)
            if len(rays) >= MIN_RAYS:
                return _stored(found.point, rays, fallback=False)
        height, width = rgb.shape[:2]
        corners = np.arctan2([-height, -height, height, height], [-width, width, width, -width])
        return _stored(np.array([width - 1, height - 1]) / 2, corners, fallback=True)

    def decode(self, stored: CueArrays, size: Size) -> Array:
        point, (height, width) = stored["point"], size
        cell = math.ceil(math.sqrt(height * width / MAP_AREA))
        across, down = _cell_centres(width, cell) - point[0], _cell_centres(height, cell) - point[1]
        radii, angles = cv2.cartToPolar(*np.meshgrid(across, down))
        steps = (angles * (DIRECTIONS / math.tau)).astype(np.intp)
        gradient: Array = 1 - radii * _slopes(point, stored["rays"], size).take(steps, mode="clip")
        # A long wedge falls more slowly than a short one, which could move the peak off its cell.
        gradient[np.abs(down).argmin(), np.abs(across).argmin()] = 1
        return gradient.clip(0)[..., None]


def _merge_into_rays(directions: Array, votes: Array) -> Array:
    """Merge similar directions into rays. Weak rays are kept only to reach `MIN_RAYS`."""
    headings = np.exp(1j * directions)  # complex numbers add up without a seam at a full turn
    near = np.abs(headings[:, None] - headings) < MERGE_ANGLE
    votes = votes.copy()
    bundles: list[complex] = []
    while votes.any() and len(bundles) < MAX_RAYS:
        members = near[(near @ votes).argmax()]
        bundle = headings[members] @ votes[members]
        if len(bundles) >= MIN_RAYS and abs(bundle) < WEAK_RAY * abs(bundles[0]):
            break
        bundles.append(bundle)
        votes[members] = 0
    return np.angle(bundles)


def _stored(point: Array, rays: Array, *, fallback: bool) -> CueArrays:
    filled = np.pad(np.sort(rays % math.tau), (0, MAX_RAYS - len(rays)), mode="edge")
    return {
        "point": point.astype(np.float32),
        "rays": filled.astype(np.float32),
        "fallback": np.array(fallback),
    }


def _cell_centres(pixels: int, cell: int) -> Array:
    """Where the map's cells lie along one side of the frame, in its pixels."""
    cells = math.ceil(pixels / cell)
    return (np.arange(cells, dtype=np.float32) + 0.5) * (pixels / cells) - 0.5


def _slopes(point: Array, rays: Array, size: Size) -> Array:
    """How much the gradient falls with each pixel, in each direction from the vanishing point."""
    angles = (np.arange(DIRECTIONS, dtype=np.float32) + 0.5) * (math.tau / DIRECTIONS)
    wedges = np.searchsorted(rays, angles) % len(rays)
    # The summed distance to the wedge's two rays, one pixel out. Between opposite rays it would be
    # 0 along both, and the peak would become a ridge.
    spread = np.abs(np.sin(angles - rays[wedges - 1])) + np.abs(np.sin(angles - rays[wedges]))
    spread = spread.clip(MIN_SPREAD)
    headings = np.stack([np.cos(angles), np.sin(angles)])
    borders = np.where(headings > 0, np.array(size[::-1])[:, None], 0) - 0.5
    reach = ((borders - point[:, None]) / headings).min(axis=0)
    widest = np.ones(len(rays))
    np.maximum.at(widest, wedges, spread * reach)
    slopes: Array = spread / widest[wedges]
    return slopes.astype(np.float32)
