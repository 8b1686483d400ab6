"""A quick look at every frame for signs that its picture and its depth do not belong together.

It needs no further capture: it holds miniatures of two successive frames against each other.
docs/capture-checks.md has the signs, and how often they miss a fault or raise a false alarm.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ...core.arrays import Array, Depth, Pose, Rgb
from ...core.geometry import Intrinsics

_WIDTH = 160  # of a miniature, at most
_SKY = 1000.0  # metres
_JUMP = 0.15  # the share of its nearness by which depth must jump to make an outline
_LEAST_OUTLINE = 30.0  # summed strength of the picture's edges around the outlines
_LEAST_SHARPNESS, _CLEARLY_SHARPER = 1.1, 0.05
_DEPTH_TOLERANCE = 0.05
_MOST_ZOOM = 1.5  # between two views of a surface, beyond which its detail cannot be compared
_WINDOW = (7, 7)
_DETAIL, _SOME_DETAIL = 160.0, 10.0  # variances of grey levels in a window
_LEAST_CORRELATION = 0.2
_SAME_COLOUR = 10  # grey levels
_MOST_SEEN_THROUGH, _MOST_DISPLACED = 0.002, 0.011  # shares of a frame
_AROUND, _BLOB = np.ones((3, 3), np.uint8), np.ones((2, 2), np.uint8)


class PairCheck(NamedTuple):
    about_previous: bool
    about_current: bool
    is_displaced: bool  # detail is not where both depths put it, as if both lacked something
    overlap: float  # the share of the current frame whose detail could be compared


@dataclass(frozen=True)
class Thumbnail:
    rgb: Rgb
    depth: Depth  # finite, and above zero
    lens: Array  # the 3 x 3 matrix of intrinsics
    pose: Pose

    @classmethod
    def from_frame(cls, rgb: Rgb, depth: Depth, camera: Intrinsics, pose: Pose) -> Thumbnail:
        step = min(-(-depth.shape[1] // _WIDTH), depth.shape[0] // 8)
        height, width = (side // step for side in depth.shape)
        whole_steps = np.s_[: height * step, : width * step]
        small = cv2.resize(rgb[whole_steps], (width, height), interpolation=cv2.INTER_AREA)
        depth = depth[whole_steps][step // 2 :: step, step // 2 :: step].clip(0.01, _SKY)
        cx, cy = ((centre + 0.5) / step - 0.5 for centre in (camera.cx, camera.cy))
        lens = np.array([[camera.fx / step, 0, cx], [0, camera.fy / step, cy], [0, 0, 1]])
        return cls(np.asarray(small, np.uint8), depth, lens, pose)

    @cached_property
    def grey(self) -> Array:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)

    @cached_property
    def outlines(self) -> list[Array]:
        """Between columns, and between rows: where depth jumps, and does not merely slope."""
        found = []
        for nearness in (1 / self.depth, 1 / cv2.transpose(self.depth)):
            steps = np.abs(nearness[:, 1:] - nearness[:, :-1])
            least = np.maximum(
                2 * np.maximum(steps[:, 2:], steps[:, :-2]),
                _JUMP * np.maximum(nearness[:, 1:-2], nearness[:, 2:-1]),
            )
            found.append(np.flatnonzero(steps[:, 1:-1] > least))
        return found

    @cached_property
    def edges(self) -> list[Array]:
        """At the same places, 2 x n: how much the picture changes there, and on average nearby."""
        found = []
        for rgb in (self.rgb, cv2.transpose(self.rgb)):
            steps = cv2.cvtColor(cv2.absdiff(rgb[:, 1:], rgb[:, :-1]), cv2.COLOR_RGB2GRAY)
            strength = np.sqrt(steps, dtype=np.float32)
            found.append(
                np.stack([strength, cv2.blur(strength, _WINDOW)])[..., 1:-1].reshape(2, -1)
            )
        return found


def check_frame_pair(previous: Thumbnail | None, current: Thumbnail) -> PairCheck:
    """Which of two successive frames deserve a closer look. Both are of one size."""
    sharpness = _sharpness(current, current)
    if previous is None:
        return PairCheck(False, sharpness < _LEAST_SHARPNESS, False, 0.0)
    forth, back = _Reprojection(previous, current), _Reprojection(current, previous)
    # A picture that fits the other frame's depth better than its own.
    about_both = (
        _sharpness(current, previous) > sharpness + _CLEARLY_SHARPER
        or _sharpness(previous, current) > _sharpness(previous, previous) + _CLEARLY_SHARPER
    )
    is_stale = sharpness < _LEAST_SHARPNESS or np.array_equal(previous.rgb, current.rgb)
    return PairCheck(
        about_previous=about_both or back.is_seen_through(),
        about_current=about_both or is_stale or forth.is_seen_through(),
        is_displaced=max(forth.displaced_share(), back.displaced_share()) > _MOST_DISPLACED,
        overlap=float(back.comparable.mean()),
    )


def _sharpness(picture: Thumbnail, depth: Thumbnail) -> float:
    """How much more a picture changes across outlines than near them: 1 by chance, NaN without."""
    across, near = np.hstack(
        [edges[:, outline] for edges, outline in zip(picture.edges, depth.outlines, strict=True)]
    ).sum(axis=1)
    return float(across / near) if near > _LEAST_OUTLINE else np.nan


class _Reprojection:
    """Each pixel of one frame, carried by its depth to its place in another."""

    def __init__(self, source: Thumbnail, target: Thumbnail) -> None:
        self._source, self._target = source, target
        motion = target.lens @ np.linalg.solve(target.pose, source.pose)[:3]
        turn, shift = motion[:, :3] @ np.linalg.inv(source.lens), motion[:, 3]
        height, width = source.depth.shape
        rows, columns = np.indices((height, width), np.float32, sparse=True)
        x, y, z = (
            source.depth * (a * columns + (b * rows + c)) + d
            for (a, b, c), d in zip(turn.tolist(), shift.tolist(), strict=True)
        )
        z = np.maximum(z, 1e-3)
        self._places, self._zoom = (x / z, y / z), source.depth / z
        # A pixel lands between others, so it is held to the range of its neighbours there.
        nearest = self._landed(cv2.erode(target.depth, _AROUND))
        farthest = self._landed(cv2.dilate(target.depth, _AROUND))
        self._in_front = (z < 0.8 * nearest) & (z > 0.05 * source.depth)
        self.comparable = (
            (z > nearest * (1 - _DEPTH_TOLERANCE))
            & (z < np.minimum(farthest * (1 + _DEPTH_TOLERANCE), 1.5 * nearest))
            & (np.maximum(self._zoom, 1 / self._zoom) < _MOST_ZOOM)
        )

    def is_seen_through(self) -> bool:
        """Whether the target's depth lacks a surface of the source that its picture still shows.

        A car that has driven off is gone from the picture too, and so does not count.
        """
        areas = np.square(self._zoom.clip(1, 3))  # that each pixel covers in the target
        most = _MOST_SEEN_THROUGH * areas.size
        if areas[self._in_front].sum() <= most:
            return False
        here, there = self._source.rgb, self._landed(self._target.rgb)
        means = [sum(cv2.mean(rgb, self.comparable.view(np.uint8))) + 1 for rgb in (here, there)]
        there = cv2.convertScaleAbs(there, alpha=means[0] / means[1])  # the exposure may adapt
        is_alike = cv2.cvtColor(cv2.absdiff(here, there), cv2.COLOR_RGB2GRAY) < _SAME_COLOUR
        blobs = cv2.morphologyEx((self._in_front & is_alike).view(np.uint8), cv2.MORPH_OPEN, _BLOB)
        return bool(areas[blobs > 0].sum() > most)

    def displaced_share(self) -> float:
        """The share of the frame whose detail is not where both depths agree that it should be.

        It goes by correlation, which fog and exposure leave alone.
        """
        weights = self.comparable.astype(np.float32)
        filled = cv2.blur(weights, _WINDOW) + 1e-6

        def mean(values: Array) -> Array:
            return cv2.blur(values * weights, _WINDOW) / filled

        here, there = self._source.grey, self._landed(self._target.grey, cv2.INTER_LINEAR)
        mean_here, mean_there = mean(here), mean(there)
        variances = mean(here**2) - mean_here**2, mean(there**2) - mean_there**2
        covariance = mean(here * there) - mean_here * mean_there
        is_displaced = covariance < _LEAST_CORRELATION * np.sqrt(np.abs(np.multiply(*variances)))
        has_detail = (np.maximum(*variances) > _DETAIL) & (np.minimum(*variances) > _SOME_DETAIL)
        return float((is_displaced & has_detail & self.comparable & (filled > 0.6)).mean())

    def _landed(self, image: Array, interpolation: int = cv2.INTER_NEAREST) -> Array:
        """What each of the source's pixels finds in an image of the target; zero outside it."""
        x, y = self._places
        return cv2.remap(image, x, y, interpolation)
