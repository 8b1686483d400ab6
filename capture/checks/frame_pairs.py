"""A quick check of every frame for signs that its image and its depth do not match.

It needs no extra capture, because it compares thumbnails of two successive frames.
docs/capture-checks.md lists the signs, and how often they miss a fault or raise a false alarm.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ...core.arrays import Array, Depth, Pose, Rgb
from ...core.geometry import Intrinsics

_WIDTH = 160  # of a thumbnail, at most
_SKY = 1000.0  # metres
_JUMP = 0.15  # the relative change of inverse depth that counts as an outline
_MIN_OUTLINE = 30.0  # the summed strength of the image's edges around the outlines
_MIN_ALIGNMENT, _CLEARLY_BETTER = 1.1, 0.05
_DEPTH_TOLERANCE = 0.05
_MAX_ZOOM = 1.5  # the change of scale beyond which a surface's detail cannot be compared
_WINDOW = (7, 7)
_DETAIL, _SOME_DETAIL = 160.0, 10.0  # variances of grey levels in a window
_MIN_CORRELATION = 0.2
_SAME_COLOUR = 10  # grey levels
_MAX_SEEN_THROUGH, _MAX_DISPLACED = 0.002, 0.011  # fractions of a frame
_NEIGHBOURS, _BLOB = np.ones((3, 3), np.uint8), np.ones((2, 2), np.uint8)


class PairCheck(NamedTuple):
    """The result of `check_frame_pair`."""

    previous_is_suspect: bool
    current_is_suspect: bool
    is_displaced: bool  # detail is not where the depths put it, as if both missed an object
    overlap: float  # the fraction of the current frame whose detail could be compared


@dataclass(frozen=True)
class Thumbnail:
    """A frame that is shrunk to at most 160 pixels wide."""

    rgb: Rgb
    depth: Depth  # finite, and above zero
    intrinsics: Array  # the 3 x 3 camera matrix
    pose: Pose

    @classmethod
    def from_frame(cls, rgb: Rgb, depth: Depth, camera: Intrinsics, pose: Pose) -> Thumbnail:
        step = min(-(-depth.shape[1] // _WIDTH), depth.shape[0] // 8)
        height, width = (side // step for side in depth.shape)
        whole_steps = np.s_[: height * step, : width * step]
        small = cv2.resize(rgb[whole_steps], (width, height), interpolation=cv2.INTER_AREA)
        depth = depth[whole_steps][step // 2 :: step, step // 2 :: step].clip(0.01, _SKY)
        cx, cy = ((centre + 0.5) / step - 0.5 for centre in (camera.cx, camera.cy))
        intrinsics = np.array([[camera.fx / step, 0, cx], [0, camera.fy / step, cy], [0, 0, 1]])
        return cls(np.asarray(small, np.uint8), depth, intrinsics, pose)

    @cached_property
    def grey(self) -> Array:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)

    @cached_property
    def outlines(self) -> list[Array]:
        """The flat indices of the depth discontinuities, between columns and between rows."""
        found = []
        for inverse_depth in (1 / self.depth, 1 / cv2.transpose(self.depth)):
            steps = np.abs(inverse_depth[:, 1:] - inverse_depth[:, :-1])
            least = np.maximum(
                2 * np.maximum(steps[:, 2:], steps[:, :-2]),
                _JUMP * np.maximum(inverse_depth[:, 1:-2], inverse_depth[:, 2:-1]),
            )
            found.append(np.flatnonzero(steps[:, 1:-1] > least))
        return found

    @cached_property
    def edges(self) -> list[Array]:
        """The image's edge strength and its local mean, as 2 x N, indexed like `outlines`."""
        found = []
        for rgb in (self.rgb, cv2.transpose(self.rgb)):
            steps = cv2.cvtColor(cv2.absdiff(rgb[:, 1:], rgb[:, :-1]), cv2.COLOR_RGB2GRAY)
            strength = np.sqrt(steps, dtype=np.float32)
            found.append(
                np.stack([strength, cv2.blur(strength, _WINDOW)])[..., 1:-1].reshape(2, -1)
            )
        return found


def check_frame_pair(previous: Thumbnail | None, current: Thumbnail) -> PairCheck:
    """Say which of two successive frames, of the same size, need a closer check."""
    alignment = _edge_alignment(current, current)
    if previous is None:
        return PairCheck(False, alignment < _MIN_ALIGNMENT, False, 0.0)
    forth, back = _Reprojection(previous, current), _Reprojection(current, previous)
    # Both are suspect if an image fits the other frame's depth better than its own.
    both_are_suspect = (
        _edge_alignment(current, previous) > alignment + _CLEARLY_BETTER
        or _edge_alignment(previous, current)
        > _edge_alignment(previous, previous) + _CLEARLY_BETTER
    )
    is_stale = alignment < _MIN_ALIGNMENT or np.array_equal(previous.rgb, current.rgb)
    return PairCheck(
        previous_is_suspect=both_are_suspect or back.is_seen_through(),
        current_is_suspect=both_are_suspect or is_stale or forth.is_seen_through(),
        is_displaced=max(forth.displaced_share(), back.displaced_share()) > _MAX_DISPLACED,
        overlap=float(back.comparable.mean()),
    )


def _edge_alignment(image: Thumbnail, depth: Thumbnail) -> float:
    """How much stronger an image's edges are on the depth's outlines than near them.

    It is 1 for an unrelated image, and NaN if there are too few outlines.
    """
    across, near = np.hstack(
        [edges[:, outline] for edges, outline in zip(image.edges, depth.outlines, strict=True)]
    ).sum(axis=1)
    return float(across / near) if near > _MIN_OUTLINE else np.nan


class _Reprojection:
    """Reprojects each pixel of one frame into another, using its depth and both poses."""

    def __init__(self, source: Thumbnail, target: Thumbnail) -> None:
        self._source, self._target = source, target
        motion = target.intrinsics @ np.linalg.solve(target.pose, source.pose)[:3]
        rotation, translation = motion[:, :3] @ np.linalg.inv(source.intrinsics), motion[:, 3]
        height, width = source.depth.shape
        rows, columns = np.indices((height, width), np.float32, sparse=True)
        x, y, z = (
            source.depth * (a * columns + (b * rows + c)) + d
            for (a, b, c), d in zip(rotation.tolist(), translation.tolist(), strict=True)
        )
        z = np.maximum(z, 1e-3)
        self._pixels, self._zoom = (x / z, y / z), source.depth / z
        # A pixel lands between others, so compare it with the range of the depths around it.
        nearest = self._sample(cv2.erode(target.depth, _NEIGHBOURS))
        farthest = self._sample(cv2.dilate(target.depth, _NEIGHBOURS))
        self._in_front = (z < 0.8 * nearest) & (z > 0.05 * source.depth)
        self.comparable = (
            (z > nearest * (1 - _DEPTH_TOLERANCE))
            & (z < np.minimum(farthest * (1 + _DEPTH_TOLERANCE), 1.5 * nearest))
            & (np.maximum(self._zoom, 1 / self._zoom) < _MAX_ZOOM)
        )

    def is_seen_through(self) -> bool:
        """Whether the target's depth misses a surface of the source that its image still shows.

        A car that has driven off is gone from the image too, so it does not count.
        """
        areas = np.square(self._zoom.clip(1, 3))  # that each pixel covers in the target
        most = _MAX_SEEN_THROUGH * areas.size
        if areas[self._in_front].sum() <= most:
            return False
        here, there = self._source.rgb, self._sample(self._target.rgb)
        means = [sum(cv2.mean(rgb, self.comparable.view(np.uint8))) + 1 for rgb in (here, there)]
        there = cv2.convertScaleAbs(there, alpha=means[0] / means[1])  # the exposure may adapt
        is_alike = cv2.cvtColor(cv2.absdiff(here, there), cv2.COLOR_RGB2GRAY) < _SAME_COLOUR
        blobs = cv2.morphologyEx((self._in_front & is_alike).view(np.uint8), cv2.MORPH_OPEN, _BLOB)
        return bool(areas[blobs > 0].sum() > most)

    def displaced_share(self) -> float:
        """The fraction of the frame whose detail is not where both depth maps say it should be.

        It uses correlation, which is not affected by fog or exposure.
        """
        weights = self.comparable.astype(np.float32)
        filled = cv2.blur(weights, _WINDOW) + 1e-6

        def mean(values: Array) -> Array:
            return cv2.blur(values * weights, _WINDOW) / filled

        here, there = self._source.grey, self._sample(self._target.grey, cv2.INTER_LINEAR)
        mean_here, mean_there = mean(here), mean(there)
        variances = mean(here**2) - mean_here**2, mean(there**2) - mean_there**2
        covariance = mean(here * there) - mean_here * mean_there
        is_displaced = covariance < _MIN_CORRELATION * np.sqrt(np.abs(np.multiply(*variances)))
        has_detail = (np.maximum(*variances) > _DETAIL) & (np.minimum(*variances) > _SOME_DETAIL)
        return float((is_displaced & has_detail & self.comparable & (filled > 0.6)).mean())

    def _sample(self, image: Array, interpolation: int = cv2.INTER_NEAREST) -> Array:
        """Sample a target image at each source pixel's reprojection, with zero outside it."""
        x, y = self._pixels
        return cv2.remap(image, x, y, interpolation)
