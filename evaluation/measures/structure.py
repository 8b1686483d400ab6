"""Selecting the frames that qualify for boundary F1 and for the temporal error.

All maps here are H x W, as `crop_to_protocol` returns them.
"""

import numpy as np

from ...core.arrays import Array, Depth
from ...datasets import Frame
from ..metrics import valid_mask
from ..protocols import Protocol
from .boundaries import boundary_f1

_DENSE = 0.6  # the least share of valid pixels; lidar is too sparse to show edges


def dense_boundary_f1(aligned: Array, truth: Depth, protocol: Protocol) -> float | None:
    """Return the boundary F1, or None if the ground truth is sparse.

    `aligned` holds the aligned prediction at the valid pixels, as a flat array.
    """
    if np.mean(protocol.crop((truth.shape[0], truth.shape[1])).extract(truth) > 0) <= _DENSE:
        return None
    fitted, counted = np.zeros_like(truth), valid_mask(truth, protocol)
    fitted[counted] = aligned.clip(protocol.nearest, protocol.farthest)
    return boundary_f1(fitted, truth, counted)


def posed_maps(
    frame: Frame, prediction: Depth, truth: Depth, protocol: Protocol
) -> tuple[Depth, Depth] | None:
    """Return the maps for `TemporalError.add`, if the frame has intrinsics, a pose and metres."""
    info = frame.sequence.info
    is_posed = info.intrinsics and frame.pose is not None
    if not (is_posed and protocol.is_metric and truth.shape == info.size):
        return None
    return prediction, np.where(valid_mask(truth, protocol), truth, 0)
