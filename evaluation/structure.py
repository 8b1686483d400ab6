"""The scores that need whole maps, and not only their pixels: edges, and agreement over time."""

from statistics import fmean

import numpy as np

from ..core.arrays import Array, Depth
from ..datasets import Frame
from .alignment import Align
from .boundaries import boundary_f1
from .metrics import counted_mask, scored_maps
from .protocols import Protocol
from .temporal import TemporalError

_DENSE = 0.6  # of the crop's pixels have truth; lidar has too few neighbours to show an edge


class Structure:
    def __init__(self, protocol: Protocol, align: Align) -> None:
        self._protocol, self._scores, self.temporal = protocol, list[float](), TemporalError(align)

    def add(self, frame: Frame, prediction: Depth, truth: Depth, aligned: Array) -> None:
        """`aligned` are the prediction's values that count, after this frame's alignment."""
        protocol, info = self._protocol, frame.sequence.info
        prediction, truth = scored_maps(prediction, truth, protocol, frame.id)
        counted = counted_mask(truth, protocol)
        if np.mean(protocol.crop((truth.shape[0], truth.shape[1])).of(truth) > 0) > _DENSE:
            fitted = np.zeros_like(truth)
            fitted[counted] = aligned.clip(protocol.nearest, protocol.farthest)
            if (score := boundary_f1(fitted, truth, counted)) is not None:
                self._scores.append(score)
        is_posed = info.intrinsics and "pose" in frame.sequence.table.columns
        if is_posed and protocol.is_metric and truth.shape == info.size:
            self.temporal.add(frame, prediction, np.where(counted, truth, 0))

    def boundary_f1(self) -> float | None:
        return fmean(self._scores) if self._scores else None
