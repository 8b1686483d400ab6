"""Checking poses by reprojection: one frame's points must land on another frame's surfaces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from ....core.arrays import Array, Depth, Pose
from ....core.geometry import Intrinsics, project, transform

# Transforms from our camera axes to those that a pose file may use.
OPENGL = np.diag([1.0, -1, -1, 1])
_MIRROR = np.diag([1.0, -1, 1, 1])
AXES = {
    "OpenCV's axes": np.eye(4),
    "OpenGL's axes": OPENGL,
    "x forward and z down": np.array([[0.0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]),
    "x forward and z up": np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]),
    "left-handed axes with y up": _MIRROR,  # as in Unity and ICL-NUIM
}
_STEPS = 1, 4, 16, 64  # frames apart: near frames overlap, and far ones expose a wrong convention
_POINTS = 2000
_TOLERANCE = 0.03  # of the depth
# The share of the points in view that must agree. The others may be occluded. The further a
# convention is from the usual one, the more points it must explain.
_MIN_SHARE, _MIN_SHARE_CONVERTED, _MIN_SHARE_RESCALED = 0.5, 0.75, 0.85
_MIN_IN_VIEW = 0.05  # of all points; with fewer, nothing can be concluded
# A less likely convention must explain this many times more points, or reduce the error by the next
# factor on about as many points.
_MORE_POINTS_FACTOR = 1.15
_SMALLER_ERROR_FACTOR = 0.6
_NOISE = 0.001  # of the depth; smaller errors are not meaningful
_FACTORS = 0.001, 0.01, 0.1, 0.2, 0.256, 0.5, 2, 3.9, 5, 10, 100, 1000


@dataclass(frozen=True)
class PoseConvention:
    """One way to interpret a recording's poses and depth."""

    axes: str = "OpenCV's axes"
    is_inverse: bool = False
    is_w_first: bool = False
    factor: float = 1  # metres per unit of the positions
    rays: int = 0  # 1 if the depth is in fact radial; -1 if it was wrongly treated as radial

    def __str__(self) -> str:
        way = "world to camera" if self.is_inverse else "camera to world"
        unit = f", in units of {self.factor:g} m" if self.factor != 1 else ""
        return f"{way} with {self.axes}" + ", quaternions with w first" * self.is_w_first + unit

    def pose(self, given: Pose) -> Pose:
        """Convert a 4 x 4 pose in this convention to camera-to-world with OpenCV's axes."""
        from scipy.spatial.transform import Rotation

        pose = given.copy()
        pose[:3, 3] *= self.factor
        if self.is_w_first:
            numbers = Rotation.from_matrix(pose[:3, :3]).as_quat()
            pose[:3, :3] = Rotation.from_quat(numbers, scalar_first=True).as_matrix()
        pose = (np.linalg.inv(pose) if self.is_inverse else pose) @ AXES[self.axes]
        return _MIRROR @ pose if AXES[self.axes] is _MIRROR else pose  # the world is mirrored too


@dataclass(frozen=True)
class PoseFit:
    """How well the frames reproject onto each other under one convention."""

    convention: PoseConvention
    agreeing: float  # the share of all points that land on the other frame's surface
    in_view: float  # the share of all points that land on a pixel with depth
    error: float  # the median relative depth error of the points in view

    @property
    def share(self) -> float:
        return self.agreeing / (self.in_view or 1)

    @property
    def is_plausible(self) -> bool:
        least = _MIN_SHARE if self.convention == PoseConvention() else _MIN_SHARE_CONVERTED
        changes_depth = self.convention.factor != 1 or self.convention.rays
        return self.in_view > _MIN_IN_VIEW and self.share > (
            _MIN_SHARE_RESCALED if changes_depth else least
        )

    @property
    def quality(self) -> tuple[bool, float]:
        """A sort key that is larger for a better fit."""
        return self.is_plausible, self.agreeing / (self.error + _NOISE)

    def beats(self, other: PoseFit) -> bool:
        """Whether this fit is clearly better.

        If the camera hardly moves, all conventions agree, and only the error tells them apart.
        """
        is_closer = self.error + _NOISE < (other.error + _NOISE) * _SMALLER_ERROR_FACTOR
        needed = 1 / _MORE_POINTS_FACTOR if is_closer else _MORE_POINTS_FACTOR
        return self.is_plausible and (
            not other.is_plausible or self.agreeing > other.agreeing * needed
        )


def best_fit(
    poses: Sequence[Pose],
    depth_of: Callable[[int], Depth],
    camera: Intrinsics,
    *,
    is_convention_known: bool,
    has_quaternions: bool = False,
    expected: PoseConvention | None = None,
) -> PoseFit | None:
    """Find the convention that explains a few pairs of frames best, preferring the usual one.

    Args:
        poses: Each frame's 4 x 4 pose, as the file gives it.
        depth_of: Returns a frame's depth in metres, by its index.
        camera: The frames' intrinsics.
        is_convention_known: If so, only the scale and radial depth are tested.
        has_quaternions: Whether to also try quaternions that have w first.
        expected: A convention to accept without a search, if it fits well.

    Returns:
        The best fit, or None if no two frames overlap.
    """
    pairs = _FramePairs(poses, cache(depth_of), camera)
    if expected and (fit := pairs.fit(expected)).is_plausible and fit.share > _MIN_SHARE_RESCALED:
        return fit
    conventions = [PoseConvention()] if is_convention_known else [*_conventions(has_quaternions)]
    fits = [*map(pairs.fit, conventions)]
    best = _first_unless_beaten(fits)
    # A poor fit may be caused by a wrong unit, or by depth that is distance along the ray.
    for candidate in dict.fromkeys(
        [PoseConvention(), best.convention] if best.is_plausible else conventions
    ):
        rescaled = [pairs.fit(replace(candidate, factor=factor)) for factor in _FACTORS]
        still = pairs.fit(replace(candidate, factor=0))  # a static camera's poses are only noise
        radial = [pairs.fit(replace(candidate, rays=rays)) for rays in (1, -1)]
        best = _first_unless_beaten(
            [best, *(each for each in rescaled if each.beats(still)), *radial]
        )
    return best if best.is_plausible or any(each.in_view > _MIN_IN_VIEW for each in fits) else None


def _conventions(has_quaternions: bool) -> Iterator[PoseConvention]:
    for is_w_first, is_inverse, axes in product({False, has_quaternions}, (False, True), AXES):
        yield PoseConvention(axes, is_inverse, is_w_first)


def _first_unless_beaten(fits: list[PoseFit]) -> PoseFit:
    """The first, unless another is clearly better."""
    best = max(fits, key=lambda each: each.quality)
    return best if best.beats(fits[0]) else fits[0]


class _FramePairs:
    def __init__(
        self, poses: Sequence[Pose], depth_of: Callable[[int], Depth], camera: Intrinsics
    ) -> None:
        self._poses, self._depth_of, self._camera = poses, depth_of, camera
        last = len(poses) - 1
        starts = [0] if last < 2 * _STEPS[2] else [0, last // 2]
        self._partners = {a: sorted({min(a + step, last) for step in _STEPS}) for a in starts}
        self._points = {start: self._points_of(depth_of(start)) for start in starts}

    def fit(self, convention: PoseConvention) -> PoseFit:
        found, total = [], 0
        for start, partners in self._partners.items():
            points, pose = self._points[start], convention.pose(self._poses[start])
            points = points / _ray_lengths(points)[:, None] ** convention.rays
            for partner in partners:
                motion = np.linalg.inv(convention.pose(self._poses[partner])) @ pose
                found.append(self._errors(transform(points, motion), partner, convention))
                total += len(points)
        errors, total = np.concatenate(found), max(total, 1)
        median = float(np.median(errors)) if len(errors) else np.inf
        return PoseFit(
            convention, int((errors < _TOLERANCE).sum()) / total, len(errors) / total, median
        )

    def _points_of(self, depth: Depth) -> Array:
        rows, columns = np.nonzero((depth > 0) & np.isfinite(depth))
        some = np.linspace(0, len(rows) - 1, min(len(rows), _POINTS)).astype(int)
        rows, columns, camera = rows[some], columns[some], self._camera
        rays = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(len(rows))
        return np.column_stack(rays) * depth[rows, columns, None]

    def _errors(self, points: Array, frame: int, convention: PoseConvention) -> Array:
        """The relative depth errors of the points that land on a pixel of `frame` with depth."""
        points, depth = points[points[:, 2] > 0], self._depth_of(frame)
        pixels = np.rint(project(points, self._camera))
        inside = ((pixels >= 0) & (pixels < depth.shape[::-1])).all(axis=1)
        columns, rows = pixels[inside].astype(int).T
        there, points = depth[rows, columns], points[inside]
        ours = points[:, 2] * _ray_lengths(points) ** convention.rays
        return np.abs(there / ours - 1)[there > 0]


def _ray_lengths(points: Array) -> Array:
    """Each point's distance from the camera, divided by its depth."""
    return np.linalg.norm(points, axis=1) / points[:, 2]
