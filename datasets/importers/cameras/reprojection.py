"""Whether poses, camera and depth agree: one frame's points must land on another's surfaces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from ....core.arrays import Array, Depth, Pose
from ....core.geometry import Intrinsics, project, transform

# From our camera's axes to those that a pose may be meant for.
AXES = {
    "OpenCV's axes": np.eye(4),
    "OpenGL's axes": np.diag([1.0, -1, -1, 1]),
    "x forward and z down": np.array([[0.0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]),
    "x forward and z up": np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]),
}
_STEPS = 1, 4, 16, 64  # frames apart. Near ones overlap, and far ones show a wrong convention
_POINTS = 2000
_TOLERANCE = 0.03  # of the depth
_LEAST_SHARE = 0.4  # of the points that land in view; the others may be hidden there
_FEWEST_IN_VIEW = 0.05  # of all points, for a verdict
_CLEARLY = 1.15  # how many times more points a less likely reading must explain
_FACTORS = 0.001, 0.01, 0.1, 0.2, 0.256, 0.5, 2, 3.9, 5, 10, 100, 1000


@dataclass(frozen=True)
class Reading:
    """One way to understand a file's poses and depth."""

    axes: str = "OpenCV's axes"
    is_inverse: bool = False
    is_w_first: bool = False
    factor: float = 1  # on the positions
    is_radial: bool = False

    def __str__(self) -> str:
        way = "world to camera" if self.is_inverse else "camera to world"
        return f"{way} with {self.axes}" + ", and w first" * self.is_w_first

    def pose(self, given: Pose) -> Pose:
        """As camera to world, with our axes."""
        from scipy.spatial.transform import Rotation

        pose = given.copy()
        pose[:3, 3] *= self.factor
        if self.is_w_first:
            numbers = Rotation.from_matrix(pose[:3, :3]).as_quat()
            pose[:3, :3] = Rotation.from_quat(numbers, scalar_first=True).as_matrix()
        return (np.linalg.inv(pose) if self.is_inverse else pose) @ AXES[self.axes]


@dataclass(frozen=True)
class Fit:
    reading: Reading
    agreeing: float  # the share of all points that land on the other frame's surface
    in_view: float  # and of those that land on any measured pixel

    @property
    def share(self) -> float:
        return self.agreeing / (self.in_view or 1)

    @property
    def holds(self) -> bool:
        return self.in_view > _FEWEST_IN_VIEW and self.share > _LEAST_SHARE

    def beats(self, other: Fit) -> bool:
        return self.holds and (not other.holds or self.agreeing > other.agreeing * _CLEARLY)


def best_fit(
    poses: Sequence[Pose],
    depth_of: Callable[[int], Depth],
    camera: Intrinsics,
    *,
    is_convention_known: bool,
    has_quaternions: bool = False,
) -> Fit | None:
    """The reading that explains a few pairs of these frames, or else the usual one.

    `depth_of` gives a frame's metres by its index. None means that no two frames overlap.
    """
    pairs = _Pairs(poses, cache(depth_of), camera)
    readings = [Reading()] if is_convention_known else [*_conventions(has_quaternions)]
    fits = [*map(pairs.fit, readings)]
    best = _chosen(fits)
    # A unit that is wrong, or distance along the ray, can pass for a poor fit.
    for doubted in [best.reading] if best.holds else readings:
        others = [replace(doubted, factor=factor) for factor in _FACTORS]
        best = _chosen([best, *map(pairs.fit, [*others, replace(doubted, is_radial=True)])])
    return best if best.holds or any(each.in_view > _FEWEST_IN_VIEW for each in fits) else None


def _conventions(has_quaternions: bool) -> Iterator[Reading]:
    for is_w_first, is_inverse, axes in product({False, has_quaternions}, (False, True), AXES):
        yield Reading(axes, is_inverse, is_w_first)


def _chosen(fits: list[Fit]) -> Fit:
    """The first, unless another is clearly better."""
    best = max(fits, key=lambda each: (each.holds, each.agreeing))
    return best if best.beats(fits[0]) else fits[0]


class _Pairs:
    def __init__(
        self, poses: Sequence[Pose], depth_of: Callable[[int], Depth], camera: Intrinsics
    ) -> None:
        self._poses, self._depth_of, self._camera = poses, depth_of, camera
        last = len(poses) - 1
        starts = [0] if last < 2 * _STEPS[2] else [0, last // 2]
        self._partners = {a: sorted({min(a + step, last) for step in _STEPS}) for a in starts}
        self._points = {start: self._points_of(depth_of(start)) for start in starts}

    def fit(self, reading: Reading) -> Fit:
        counts = np.zeros(3)
        for start, partners in self._partners.items():
            points, pose = self._points[start], reading.pose(self._poses[start])
            if reading.is_radial:
                points = points * points[:, 2:] / np.linalg.norm(points, axis=1, keepdims=True)
            for partner in partners:
                motion = np.linalg.inv(reading.pose(self._poses[partner])) @ pose
                landed = self._land(transform(points, motion), self._depth_of(partner), reading)
                counts += *landed, len(points)
        agreeing, in_view, _ = (counts / max(1, counts[2])).tolist()
        return Fit(reading, agreeing, in_view)

    def _points_of(self, depth: Depth) -> Array:
        rows, columns = np.nonzero((depth > 0) & np.isfinite(depth))
        some = np.linspace(0, len(rows) - 1, min(len(rows), _POINTS)).astype(int)
        rows, columns, camera = rows[some], columns[some], self._camera
        rays = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(len(rows))
        return np.column_stack(rays) * depth[rows, columns, None]

    def _land(self, points: Array, depth: Depth, reading: Reading) -> tuple[int, int]:
        """How many points agree with that depth, and how many meet a measured pixel of it."""
        points = points[points[:, 2] > 0]
        pixels = np.rint(project(points, self._camera))
        inside = ((pixels >= 0) & (pixels < depth.shape[::-1])).all(axis=1)
        columns, rows = pixels[inside].astype(int).T
        there, points = depth[rows, columns], points[inside]
        ours = np.linalg.norm(points, axis=1) if reading.is_radial else points[:, 2]
        return int((np.abs(there - ours) < _TOLERANCE * ours).sum()), int((there > 0).sum())
