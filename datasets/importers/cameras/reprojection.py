"""Whether poses, camera and depth agree: one frame's points must land on another's surfaces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from ....core.arrays import Array, Depth, Pose
from ....core.geometry import Intrinsics, project, transform

# From our camera's axes to those that a pose may be meant for.
OPENGL = np.diag([1.0, -1, -1, 1])
_MIRROR = np.diag([1.0, -1, 1, 1])
AXES = {
    "OpenCV's axes": np.eye(4),
    "OpenGL's axes": OPENGL,
    "x forward and z down": np.array([[0.0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]),
    "x forward and z up": np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]),
    "left-handed axes with y up": _MIRROR,  # as in Unity and ICL-NUIM
}
_STEPS = 1, 4, 16, 64  # frames apart. Near ones overlap, and far ones show a wrong convention
_POINTS = 2000
_TOLERANCE = 0.03  # of the depth
# Of the points that land in view, since the others may be hidden there. The more a reading
# departs from the usual one, the more it must explain.
_LEAST_SHARE, _LEAST_CONVERTED, _LEAST_SURE = 0.5, 0.75, 0.85
_FEWEST_IN_VIEW = 0.05  # of all points, for a verdict
_CLEARLY = 1.15  # how many times more points a less likely reading must explain
_CLEARLY_CLOSER = 0.6  # or by what factor it must shrink the error, on as many points
_NOISE = 0.001  # of the depth: smaller errors tell nothing
_FACTORS = 0.001, 0.01, 0.1, 0.2, 0.256, 0.5, 2, 3.9, 5, 10, 100, 1000


@dataclass(frozen=True)
class Reading:
    """One way to understand a file's poses and depth."""

    axes: str = "OpenCV's axes"
    is_inverse: bool = False
    is_w_first: bool = False
    factor: float = 1  # on the positions
    rays: int = 0  # 1 if the depth is really distance along the ray; -1 if it was wrongly taken so

    def __str__(self) -> str:
        way = "world to camera" if self.is_inverse else "camera to world"
        unit = f", in units of {self.factor:g} m" if self.factor != 1 else ""
        return f"{way} with {self.axes}" + ", w first" * self.is_w_first + unit

    def pose(self, given: Pose) -> Pose:
        """As camera to world, with our axes."""
        from scipy.spatial.transform import Rotation

        pose = given.copy()
        pose[:3, 3] *= self.factor
        if self.is_w_first:
            numbers = Rotation.from_matrix(pose[:3, :3]).as_quat()
            pose[:3, :3] = Rotation.from_quat(numbers, scalar_first=True).as_matrix()
        pose = (np.linalg.inv(pose) if self.is_inverse else pose) @ AXES[self.axes]
        return _MIRROR @ pose if AXES[self.axes] is _MIRROR else pose  # the world is mirrored too


@dataclass(frozen=True)
class Fit:
    reading: Reading
    agreeing: float  # the share of all points that land on the other frame's surface
    in_view: float  # and of those that land on any measured pixel
    error: float  # the median of the latter, as a share of their depth

    @property
    def share(self) -> float:
        return self.agreeing / (self.in_view or 1)

    @property
    def holds(self) -> bool:
        least = _LEAST_SHARE if self.reading == Reading() else _LEAST_CONVERTED
        is_of_depth = self.reading.factor != 1 or self.reading.rays
        return self.in_view > _FEWEST_IN_VIEW and self.share > (
            _LEAST_SURE if is_of_depth else least
        )

    @property
    def merit(self) -> tuple[bool, float]:
        """The better of two fits has the larger one."""
        return self.holds, self.agreeing / (self.error + _NOISE)

    def beats(self, other: Fit) -> bool:
        """Where a camera hardly moves, all readings agree, and only the error tells them apart."""
        is_closer = self.error + _NOISE < (other.error + _NOISE) * _CLEARLY_CLOSER
        needed = 1 / _CLEARLY if is_closer else _CLEARLY
        return self.holds and (not other.holds or self.agreeing > other.agreeing * needed)


def best_fit(
    poses: Sequence[Pose],
    depth_of: Callable[[int], Depth],
    camera: Intrinsics,
    *,
    is_convention_known: bool,
    has_quaternions: bool = False,
    expected: Reading | None = None,
) -> Fit | None:
    """The reading that explains a few pairs of these frames, or else the usual one.

    `depth_of` gives a frame's metres by its index. The `expected` reading is taken without a
    search if it fits well. The result is None if no two frames overlap.
    """
    pairs = _Pairs(poses, cache(depth_of), camera)
    if expected and (fit := pairs.fit(expected)).holds and fit.share > _LEAST_SURE:
        return fit
    readings = [Reading()] if is_convention_known else [*_conventions(has_quaternions)]
    fits = [*map(pairs.fit, readings)]
    best = _chosen(fits)
    # A unit that is wrong, or distance along the ray, can pass for a poor fit.
    for doubted in dict.fromkeys([Reading(), best.reading] if best.holds else readings):
        rescaled = [pairs.fit(replace(doubted, factor=factor)) for factor in _FACTORS]
        still = pairs.fit(replace(doubted, factor=0))  # the poses of a tripod only hold noise
        radial = [pairs.fit(replace(doubted, rays=rays)) for rays in (1, -1)]
        best = _chosen([best, *(each for each in rescaled if each.beats(still)), *radial])
    return best if best.holds or any(each.in_view > _FEWEST_IN_VIEW for each in fits) else None


def _conventions(has_quaternions: bool) -> Iterator[Reading]:
    for is_w_first, is_inverse, axes in product({False, has_quaternions}, (False, True), AXES):
        yield Reading(axes, is_inverse, is_w_first)


def _chosen(fits: list[Fit]) -> Fit:
    """The first, unless another is clearly better."""
    best = max(fits, key=lambda each: each.merit)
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
        found, total = [], 0
        for start, partners in self._partners.items():
            points, pose = self._points[start], reading.pose(self._poses[start])
            points = points / _ray_lengths(points)[:, None] ** reading.rays
            for partner in partners:
                motion = np.linalg.inv(reading.pose(self._poses[partner])) @ pose
                found.append(self._errors(transform(points, motion), partner, reading))
                total += len(points)
        errors, total = np.concatenate(found), max(total, 1)
        median = float(np.median(errors)) if len(errors) else np.inf
        return Fit(reading, int((errors < _TOLERANCE).sum()) / total, len(errors) / total, median)

    def _points_of(self, depth: Depth) -> Array:
        rows, columns = np.nonzero((depth > 0) & np.isfinite(depth))
        some = np.linspace(0, len(rows) - 1, min(len(rows), _POINTS)).astype(int)
        rows, columns, camera = rows[some], columns[some], self._camera
        rays = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(len(rows))
        return np.column_stack(rays) * depth[rows, columns, None]

    def _errors(self, points: Array, frame: int, reading: Reading) -> Array:
        """Relative to their depth, of the points that meet a measured pixel of that frame."""
        points, depth = points[points[:, 2] > 0], self._depth_of(frame)
        pixels = np.rint(project(points, self._camera))
        inside = ((pixels >= 0) & (pixels < depth.shape[::-1])).all(axis=1)
        columns, rows = pixels[inside].astype(int).T
        there, points = depth[rows, columns], points[inside]
        ours = points[:, 2] * _ray_lengths(points) ** reading.rays
        return np.abs(there / ours - 1)[there > 0]


def _ray_lengths(points: Array) -> Array:
    """For each metre of depth."""
    return np.linalg.norm(points, axis=1) / points[:, 2]
