"""Which frames can give the scores that need whole maps: edges, and agreement over time.

The maps here are those of `scored_maps`.
"""

import numpy as np

from ...core.arrays import Array, Depth
from ...datasets import Frame
from ..metrics import valid_mask
from ..protocols import Protocol
from .boundaries import boundary_f1

_DENSE = 0.6  # of the crop's pixels have truth; lidar has too few neighbours to show an edge


def dense_boundary_f1(aligned: Array, truth: Depth, protocol: Protocol) -> float | None:
    """None where the truth is sparse. `aligned` are the prediction's values that count."""
    if np.mean(protocol.crop((truth.shape[0], truth.shape[1])).extract(truth) > 0) <= _DENSE:
        return None
    fitted, counted = np.zeros_like(truth), valid_mask(truth, protocol)
    fitted[counted] = aligned.clip(protocol.nearest, protocol.farthest)
    return boundary_f1(fitted, truth, counted)


def posed_maps(
    frame: Frame, prediction: Depth, truth: Depth, protocol: Protocol
) -> tuple[Depth, Depth] | None:
    """What `TemporalError.add` takes, if the frame has a camera, a pose and metric depth."""
    info = frame.sequence.info
    is_posed = info.intrinsics and frame.pose is not None
    if not (is_posed and protocol.is_metric and truth.shape == info.size):
        return None
    return prediction, np.where(valid_mask(truth, protocol), truth, 0)
