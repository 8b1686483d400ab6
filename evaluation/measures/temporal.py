"""Consistency between consecutive frames: the temporal alignment error of Video Depth Anything."""

import math
from itertools import pairwise

import numpy as np

from ...core.arrays import Array, Depth, Pose
from ...core.geometry import Intrinsics, project, transform, unproject
from ...datasets import Frame
from ..alignment import Align

_CLIP_FRAMES = 180
_MOST_PIXELS = 100_000  # larger frames are subsampled


class TemporalError:
    """Accumulates the temporal alignment error over frames that are added in order.

    Consecutive frames form a clip, and each clip is aligned to the ground truth as a whole.
    """

    def __init__(self, align: Align) -> None:
        self._align, self._errors = align, list[float]()
        self._clip: list[tuple[Frame, Depth, Depth]] = []

    def add(self, frame: Frame, predicted: Depth, true: Depth) -> None:
        """Add a frame's H x W depth maps, in metres. Pixels where `true` is 0 are ignored."""
        last = self._clip[-1][0] if self._clip else None
        if last != Frame(frame.sequence, frame.row - 1) or len(self._clip) == _CLIP_FRAMES:
            self._end_clip()
        stride = _stride(frame)
        self._clip.append((frame, *(each[::stride, ::stride].copy() for each in (predicted, true))))  # type: ignore[arg-type]

    def result(self) -> float | None:
        """Return 100 times the mean reprojection error, or None without consecutive frames."""
        self._end_clip()
        return 100 * float(np.mean(self._errors)) if self._errors else None

    def _end_clip(self) -> None:
        clip, self._clip = self._clip, []
        if len(clip) < 2:
            return
        frames, predicted, true = zip(*clip, strict=True)
        valid, maps = np.array(true) > 0, np.zeros(np.shape(true), np.float32)
        maps[valid] = self._align(np.array(predicted)[valid], np.array(true)[valid]).clip(1e-3)
        lens = frames[0].intrinsics
        camera = Intrinsics(*(each / _stride(frames[0]) for each in vars(lens).values()))
        for one, other in pairwise(zip(maps, (frame.pose for frame in frames), strict=True)):
            errors = (
                reprojection_error(*one, *other, camera),
                reprojection_error(*other, *one, camera),
            )
            self._errors += [each for each in errors if each is not None]


def reprojection_error(
    depth: Depth, pose: Pose, other: Depth, other_pose: Pose, camera: Intrinsics
) -> float | None:
    """Project one depth map into another view, and return its AbsRel against that view's depth.

    Both maps are H x W, in metres, with 0 for invalid pixels. Poses are 4 x 4 camera-to-world
    matrices. The result is None if the views do not overlap.
    """
    points = transform(unproject(depth, camera)[depth > 0], np.linalg.inv(other_pose) @ pose)
    points = points[points[:, 2] > 0]
    pixels: Array = np.rint(project(points, camera)[:, ::-1])
    inside = ((pixels >= 0) & (pixels < other.shape)).all(axis=1)
    moved = np.zeros_like(other)
    moved[*pixels[inside].astype(int).T] = points[inside, 2]  # as published, without a z-buffer
    hit = (moved > 0) & (other > 0)
    return float(np.mean(np.abs(moved[hit] - other[hit]) / other[hit])) if hit.any() else None


def _stride(frame: Frame) -> int:
    return math.ceil(math.sqrt(math.prod(frame.sequence.info.size) / _MOST_PIXELS))
