"""Finds a picture's line segments, and the point inside the frame where they converge.

Large frames are first shrunk to one working area. The lengths below are in its pixels, so that
the time taken and the point found hardly depend on the camera's resolution.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ..core.arrays import Array, Rgb, Size
from ..core.images import resize

WORKING_AREA = 75_000  # 0.4 of KITTI's resolution
MIN_LENGTH = 8.0
# Level and upright lines meet far outside the frame. Uprights lean as soon as the camera pitches.
OFF_LEVEL = math.radians(3)
OFF_UPRIGHT = math.radians(12)
VOTERS = 200  # the longest segments, which judge the candidates
PROPOSERS = 50  # the longest of those, whose crossings are the candidates
LENGTH_POWER = 0.75  # a vote grows more slowly than its length, so that no one edge decides
# A segment may miss the point by a radius, or from afar by an angle, since few roads are straight.
INLIER_RADIUS = 6.0
INLIER_ANGLE = math.radians(5)
REFINEMENTS = 3
# The support that clutter musters by chance: a share of all votes, and a few segments' worth.
CHANCE_SHARE = 0.06
CHANCE_VOTES = 20.0


class Convergence(NamedTuple):
    """A vanishing point in the frame's pixels, and the segments that aim at it."""

    point: Array  # x, y
    directions: Array  # radians from x towards y, from the point to each segment
    votes: Array


@dataclass(frozen=True)
class Segments:
    """Straight edges, longest first."""

    middles: Array  # n x (x, y)
    normals: Array  # n x (x, y), of length 1
    lengths: Array

    @property
    def offsets(self) -> Array:
        """Each segment lies on the line `normal @ (x, y) == offset`."""
        offsets: Array = np.vecdot(self.normals, self.middles)
        return offsets

    @property
    def weights(self) -> Array:
        return self.lengths**LENGTH_POWER


def find_convergence(rgb: Rgb) -> Convergence | None:
    """None where no point inside the frame has more support than chance would give it."""
    height, width = rgb.shape[:2]
    shrink = min(math.sqrt(WORKING_AREA / (height * width)), 1)
    size = math.ceil(height * shrink), math.ceil(width * shrink)
    segments = _find_segments(resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size))

    candidates = _crossings(segments)
    candidates = candidates[_inside(candidates, size)]
    if not len(candidates):
        return None
    point = candidates[_support(segments, candidates).argmax()]
    for _ in range(REFINEMENTS):
        point = _refine(segments, point)
    chance = CHANCE_SHARE * segments.weights.sum() + CHANCE_VOTES
    if not _inside(point, size) or _support(segments, point) < chance:
        return None

    enlarge = np.divide((width, height), size[::-1])
    votes, _ = _votes(segments, point)
    x, y = ((segments.middles[votes > 0] - point) * enlarge).T
    return Convergence((point + 0.5) * enlarge - 0.5, np.arctan2(y, x), votes[votes > 0])


def _find_segments(grey: Array) -> Segments:
    """The longest slanted edges, by von Gioi's line segment detector."""
    grey = cv2.normalize(grey, np.empty_like(grey), 0, 255, cv2.NORM_MINMAX)  # for fog and dusk
    found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD, scale=1).detect(grey)[0]
    ends = np.empty((0, 2, 2)) if found is None else found.reshape(-1, 2, 2)
    across, down = (ends[:, 1] - ends[:, 0]).T
    lengths, slants = np.hypot(across, down), np.arctan2(np.abs(down), np.abs(across))
    useful = (lengths >= MIN_LENGTH) & (slants > OFF_LEVEL) & (slants < math.pi / 2 - OFF_UPRIGHT)
    order = np.argsort(-lengths, kind="stable")
    kept = order[useful[order]][:VOTERS]
    normals = np.column_stack([down, -across])[kept] / lengths[kept, None]
    return Segments(ends[kept].mean(axis=1), normals, lengths[kept])


def _crossings(segments: Segments) -> Array:
    """Where the longest segments' lines meet, for each pair that is not all but parallel."""
    lines = np.column_stack([segments.normals, -segments.offsets])[:PROPOSERS]
    first, second = np.triu_indices(len(lines), 1)
    homogeneous = np.cross(lines[first], lines[second])
    homogeneous = homogeneous[np.abs(homogeneous[:, 2]) > math.sin(INLIER_ANGLE)]
    return homogeneous[:, :2] / homogeneous[:, 2:]


def _inside(points: Array, size: Size) -> Array:
    inside: Array = np.all((points >= 0) & (points <= np.subtract(size[::-1], 1)), axis=-1)
    return inside


def _votes(segments: Segments, points: Array) -> tuple[Array, Array]:
    """Each segment's vote for each point, and the square of the miss that would make it 0."""
    x, y = segments.middles.T
    squared_distances = (points[..., :1] - x) ** 2 + (points[..., 1:] - y) ** 2
    leeway = INLIER_RADIUS**2 + INLIER_ANGLE**2 * squared_distances
    misses = points @ segments.normals.T - segments.offsets
    # A line never reaches its vanishing point, so one that runs through a point has no say in it.
    stops_short = squared_distances > (segments.lengths / 2 - INLIER_RADIUS).clip(0) ** 2
    return (1 - misses**2 / leeway).clip(0) * stops_short * segments.weights, leeway


def _support(segments: Segments, points: Array) -> Array:
    """How firmly the votes pin each point down, which takes segments that cross.

    It is the geometric mean of the votes along the best and the worst direction, so a bundle of
    parallel edges counts for nothing alone.
    """
    votes, _ = _votes(segments, points)
    x, y = segments.normals.T
    determinants = (votes @ (x * x)) * (votes @ (y * y)) - (votes @ (x * y)) ** 2
    support: Array = np.sqrt(determinants.clip(0))
    return support


def _refine(segments: Segments, point: Array) -> Array:
    """One step of robust least squares: the point nearest to the lines that vote for this one."""
    votes, leeway = _votes(segments, point)
    trust = votes / np.sqrt(segments.weights * leeway)
    misses = segments.normals @ point - segments.offsets
    step, *_ = np.linalg.lstsq(segments.normals * trust[:, None], misses * trust)
    moved: Array = point - step
    return moved
