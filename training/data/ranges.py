"""Measuring the depth range that a network must cover."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from torch import Tensor

from ...core.errors import DepthcueError
from ...datasets import Frame, Frames
from ...models.base import DepthRange
from ...models.preprocessing import Preprocessing

UNSCALED = DepthRange(mean=10, maximum=100, is_metric=False)  # in no unit
_HEADROOM = 1.25
_READERS = 8


def metric_frames(frames: Frames) -> Frames:
    """Return the frames that have depth in metres."""
    kinds = frames.group_by(lambda info: info.is_metric and info.depth_type is not None)
    return kinds.get(True, Frames({}))


def depth_range(frames: Frames, preprocessing: Preprocessing, sampled: Tensor) -> DepthRange:
    """Return the frames' mean and maximum depth. `sampled` is a flat sample of their metres."""
    if len(sampled):
        farthest = _farthest_depth(metric_frames(frames), preprocessing)
        return DepthRange(sampled.clamp(max=farthest).mean().item(), farthest)
    if not frames.is_metric:
        return UNSCALED
    raise DepthcueError(
        "The training frames have no depth to learn from.",
        "Import them again with their depth maps, or use `depthcue pretrain`, which needs none.",
    )


def _farthest_depth(frames: Frames, preprocessing: Preprocessing) -> float:
    """Return the maximum depth for the reference camera, reading sequences that state none."""
    farthest = 0.0
    with ThreadPoolExecutor(_READERS) as readers:
        for sequence, rows in frames.rows.items():
            info = sequence.info
            maximum = info.farthest or _HEADROOM * max(
                readers.map(_farthest_in, Frames({sequence: rows}))
            )
            # With a wider lens than the reference, the network must output more than the true
            # depth.
            focal_ratio = preprocessing.focal_ratio(info.size, Frame(sequence, 0).focal)
            farthest = max(farthest, maximum / (focal_ratio if focal_ratio < 0.95 else 1))
    return farthest


def _farthest_in(frame: Frame) -> float:
    depth = frame.valid_depth
    return float(np.max(depth, where=np.isfinite(depth), initial=0))
