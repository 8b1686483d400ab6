"""Finds a picture's line segments, and the point inside the frame where they converge.

Large frames are first shrunk to one working area. The lengths below are in its pixels, so that
the time taken and the point found hardly depend on the camera's resolution.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...core.arrays import Array, Rgb, Size
from ...core.images import resize
from .line_segments import grow_segments, kernel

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

    @cached_property
    def offsets(self) -> Array:
        """Each segment lies on the line `normal @ (x, y) == offset`."""
        offsets: Array = np.vecdot(self.normals, self.middles)
        return offsets

    @cached_property
    def weights(self) -> Array:
        return self.lengths**LENGTH_POWER


def find_convergence(rgb: Rgb, by_lsd: bool = False) -> Convergence | None:
    """None where no point inside the frame has more support than chance would give it.

    `by_lsd` takes the segments from OpenCV's detector, which is several times slower than ours.
    """
    height, width = rgb.shape[:2]
    shrink = min(math.sqrt(WORKING_AREA / (height * width)), 1)
    size = math.ceil(height * shrink), math.ceil(width * shrink)
    segments = _find_segments(resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size), by_lsd)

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
    votes = _votes(segments, point)
    x, y = ((segments.middles[votes > 0] - point) * enlarge).T
    return Convergence((point + 0.5) * enlarge - 0.5, np.arctan2(y, x), votes[votes > 0])


def _find_segments(grey: Array, by_lsd: bool) -> Segments:
    """The longest slanted edges, by our detector or by OpenCV's."""
    grey = cv2.normalize(grey, np.empty_like(grey), 0, 255, cv2.NORM_MINMAX)  # for fog and dusk
    if by_lsd:
        found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_STD, scale=1).detect(grey)[0]
        ends = np.empty((0, 2, 2)) if found is None else found.reshape(-1, 2, 2)
    else:
        ends = grow_segments(grey, OFF_LEVEL, math.pi / 2 - OFF_UPRIGHT)
    across, down = (ends[:, 1] - ends[:, 0]).T
    lengths, slants = np.hypot(across, down), np.arctan2(np.abs(down), np.abs(across))
    useful = (lengths >= MIN_LENGTH) & (slants > OFF_LEVEL) & (slants < math.pi / 2 - OFF_UPRIGHT)
    order = np.argsort(-lengths, kind="stable")
    kept = order[useful[order]][:VOTERS]
    normals = np.column_stack([down, -across])[kept] / lengths[kept, None]
    return Segments(ends[kept].mean(axis=1), normals, lengths[kept])


def _crossings(segments: Segments) -> Array:
    """Where the longest segments' lines meet, for each pair that is not all but parallel."""
    (x, y), offsets = segments.normals[:PROPOSERS].T, segments.offsets[:PROPOSERS]
    sines, across, down = (np.outer(a, b) for a, b in [(x, y), (offsets, y), (x, offsets)])
    sines, across, down = (each - each.T for each in (sines, across, down))
    pairs = np.triu(np.abs(sines) > math.sin(INLIER_ANGLE))
    return np.column_stack([across[pairs], down[pairs]]) / sines[pairs, None]


def _inside(points: Array, size: Size) -> Array:
    inside: Array = np.all((points >= 0) & (points <= np.subtract(size[::-1], 1)), axis=-1)
    return inside


def _votes(segments: Segments, points: Array) -> Array:
    """Each segment's vote for each point, or for the one point."""
    lines = *segments.middles.T, *segments.normals.T, segments.lengths, segments.weights
    votes = _vote(np.array(lines), np.ascontiguousarray(points).reshape(-1, 2))
    return votes.reshape(*points.shape[:-1], -1)


@kernel
def _vote(lines: Array, points: Array) -> Array:
    x, y, normal_x, normal_y = lines[0], lines[1], lines[2], lines[3]
    lengths, weights = lines[4], lines[5]
    votes = np.empty((len(points), len(x)))
    for n in range(len(points)):
        point_x, point_y, row = points[n, 0], points[n, 1], votes[n]
        for k in range(len(x)):
            across, down = point_x - x[k], point_y - y[k]
            squared_distance, miss = across**2 + down**2, across * normal_x[k] + down * normal_y[k]
            # A line never reaches its vanishing point, so it has no say in one that it crosses.
            stops_short = squared_distance > max(lengths[k] / 2 - INLIER_RADIUS, 0) ** 2
            row[k] = max(1 - miss**2 / _leeway(squared_distance), 0) * stops_short * weights[k]
    return votes


@kernel
def _leeway(squared_distance: Any) -> Any:
    """The square of the miss at which a segment, from so far away, no longer votes for a point."""
    return INLIER_RADIUS**2 + INLIER_ANGLE**2 * squared_distance


def _support(segments: Segments, points: Array) -> Array:
    """How firmly the votes pin each point down, which takes segments that cross.

    It is the geometric mean of the votes along the best and the worst direction, so a bundle of
    parallel edges counts for nothing alone.
    """
    x, y = segments.normals.T
    xx, yy, xy = np.array([x * x, y * y, x * y]) @ _votes(segments, points).T
    support: Array = np.sqrt((xx * yy - xy**2).clip(0))
    return support


def _refine(segments: Segments, point: Array) -> Array:
    """One step of robust least squares: the point nearest to the lines that vote for this one."""
    leeway = _leeway(np.square(segments.middles - point).sum(axis=1))
    trust = _votes(segments, point) / np.sqrt(segments.weights * leeway)
    misses = segments.normals @ point - segments.offsets
    step, *_ = np.linalg.lstsq(segments.normals * trust[:, None], misses * trust)
    moved: Array = point - step
    return moved
