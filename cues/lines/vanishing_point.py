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
# Nearly horizontal and vertical lines meet far outside the frame. Verticals lean when the camera
# pitches, so they get a wider margin.
MIN_FROM_HORIZONTAL = math.radians(3)
MIN_FROM_VERTICAL = math.radians(12)
VOTING_LINES = 200  # the number of longest segments that vote on the candidates
CANDIDATE_LINES = 50  # the number of longest segments whose intersections are the candidates
LENGTH_POWER = 0.75  # a vote grows more slowly than its length, so that no one edge decides
# A segment may miss the point by a radius, or from afar by an angle, since few roads are straight.
INLIER_RADIUS = 6.0
INLIER_ANGLE = math.radians(5)
REFINEMENTS = 3
# The support that clutter reaches by chance: a share of all votes, plus a few segments' votes.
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
    """Find the vanishing point, or return None if no point in the frame beats chance.

    `by_lsd` uses OpenCV's line segment detector, which is several times slower.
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
        ends = grow_segments(grey, MIN_FROM_HORIZONTAL, math.pi / 2 - MIN_FROM_VERTICAL)
    across, down = (ends[:, 1] - ends[:, 0]).T
    lengths, slants = np.hypot(across, down), np.arctan2(np.abs(down), np.abs(across))
    useful = (
        (lengths >= MIN_LENGTH)
        & (slants > MIN_FROM_HORIZONTAL)
        & (slants < math.pi / 2 - MIN_FROM_VERTICAL)
    )
    order = np.argsort(-lengths, kind="stable")
    kept = order[useful[order]][:VOTING_LINES]
    normals = np.column_stack([down, -across])[kept] / lengths[kept, None]
    return Segments(ends[kept].mean(axis=1), normals, lengths[kept])


def _crossings(segments: Segments) -> Array:
    """Return the intersections of the longest segments' lines, except for nearly parallel pairs."""
    (x, y), offsets = segments.normals[:CANDIDATE_LINES].T, segments.offsets[:CANDIDATE_LINES]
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
            # A segment never reaches its vanishing point, so it cannot vote for a point that it
            # crosses.
            stops_short = squared_distance > max(lengths[k] / 2 - INLIER_RADIUS, 0) ** 2
            row[k] = max(1 - miss**2 / _tolerance(squared_distance), 0) * stops_short * weights[k]
    return votes


@kernel
def _tolerance(squared_distance: Any) -> Any:
    """Return the squared miss distance at which a segment this far away stops voting."""
    return INLIER_RADIUS**2 + INLIER_ANGLE**2 * squared_distance


def _support(segments: Segments, points: Array) -> Array:
    """Return how well the votes constrain each point, which requires segments that cross.

    It is the geometric mean of the votes along the best and the worst direction, so parallel edges
    alone give no support.
    """
    x, y = segments.normals.T
    xx, yy, xy = np.array([x * x, y * y, x * y]) @ _votes(segments, points).T
    support: Array = np.sqrt((xx * yy - xy**2).clip(0))
    return support


def _refine(segments: Segments, point: Array) -> Array:
    """One step of robust least squares: the point nearest to the lines that vote for this one."""
    tolerance = _tolerance(np.square(segments.middles - point).sum(axis=1))
    confidence = _votes(segments, point) / np.sqrt(segments.weights * tolerance)
    misses = segments.normals @ point - segments.offsets
    step, *_ = np.linalg.lstsq(segments.normals * confidence[:, None], misses * confidence)
    moved: Array = point - step
    return moved
