"""The trivial baseline: a mean depth map, which ignores the image."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.arrays import Array, Estimate
from ..core.geometry import scale_to_median
from ..core.images import resize
from ..datasets import Dataset, Frame, Frames
from ..datasets.splitting.splits import sibling_split
from .predictors import Predictor

_FRAMES = 100
_GRID = 48, 64
# The weight of the row's mean in each cell. It fills in cells that never have ground truth.
_PRIOR = 1e-3


@dataclass(frozen=True)
class _MeanMap:
    totals: Array  # 2 x rows x columns: the sums of depth and of the valid share of each cell
    members: set[Frame]
    is_metric: bool

    def estimate(self, frame: Frame) -> Estimate:
        is_among_others = frame in self.members and len(self.members) > 1
        own = _totals(frame, self.is_metric) if is_among_others else 0
        sums, counts = np.maximum(self.totals - own, 0)
        overall = sums.sum() / max(counts.sum(), 1e-9) or 1
        of_rows = (sums.mean(1) + _PRIOR * overall) / (counts.mean(1) + _PRIOR)
        mean = ((sums + _PRIOR * of_rows[:, None]) / (counts + _PRIOR)).astype(np.float32)
        return Estimate(resize(mean, frame.sequence.info.size), float(mean.max()))


def mean_depth_map(dataset: Dataset, split: str, scored: Frames) -> Predictor:
    """Return a predictor that outputs the mean depth map of the matching training split.

    If there are no training frames, it averages the `scored` frames, and leaves out the frame that
    it is predicting.
    """
    name = sibling_split(split, "train")
    training = dataset.frames(name) if name in dataset.splits else Frames({})
    is_metric = scored.is_metric
    usable = training.group_by(
        lambda info: bool(info.depth_type) and (info.is_metric or not is_metric)
    )
    frames = usable.get(True, scored).evenly_spaced(_FRAMES)
    totals = sum((_totals(frame, is_metric) for frame in frames), np.zeros((2, *_GRID)))
    whose = "training frames" if True in usable else "other frames"
    mean = _MeanMap(totals, set(frames), is_metric)
    return Predictor(f"mean depth map of the {whose}", partial(map, mean.estimate))


def _totals(frame: Frame, is_metric: bool) -> Array:
    depth = frame.depth if is_metric else scale_to_median(frame.depth, 1)
    measured = (depth > 0) & np.isfinite(depth)
    maps = np.where(measured, depth, 0), measured.astype(np.float32)
    return np.array([resize(each, _GRID) for each in maps], np.float64)
