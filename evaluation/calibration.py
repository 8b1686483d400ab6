"""Fitting a model's depth to metres in closed form, and telling how well that holds elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array

_POWERS = 0.25, 4  # a slope outside these says that the frames cannot tell it
_CLEAR_GAIN = 0.95  # of the other error
_FEWEST_SCENES = 3  # to leave out whole scenes, and not frames


class DepthPairs(NamedTuple):
    """Predicted and true depth at some pixels of one frame, for the model's reference camera."""

    predicted: Array
    true: Array
    scene: str


@dataclass(frozen=True)
class Calibration:
    """Metres are the factor times the model's depth, raised to the power."""

    factor: float
    power: float
    frames: int
    scenes: int
    abs_rel_before: float | None  # of a model that gave metres already
    abs_rel_after: float | None  # of each scene or frame, by a fit to the others
    abs_rel_constant: float | None  # likewise, of one depth for all pixels

    @property
    def warnings(self) -> list[str]:
        """Reasons not to trust its metres."""
        after, doubts = self.abs_rel_after, []
        if self.scenes < _FEWEST_SCENES:
            doubts.append(
                f"The frames show fewer than {_FEWEST_SCENES} scenes, so the error in other scenes "
                "is not known, and may be far larger. Add frames of other places if you can."
            )
        if after and self.abs_rel_constant and after > _CLEAR_GAIN * self.abs_rel_constant:
            doubts.append(
                "The model is hardly better than a constant depth on these frames, if at all. "
                "Check their depth, or fine-tune it with `train --from`."
            )
        if after and self.abs_rel_before and self.abs_rel_before < _CLEAR_GAIN * after:
            doubts.append("The model was better before: go on using it as it was.")
        return doubts


def fit_calibration(frames: Sequence[DepthPairs], was_metric: bool) -> Calibration:
    """Least squares in log depth. The power stays 1 unless it helps on frames that are left out."""
    logs = [
        (np.log(each.predicted, dtype=float), np.log(each.true, dtype=float)) for each in frames
    ]
    moments = np.array([[x.mean(), y.mean(), (x * x).mean(), (x * y).mean()] for x, y in logs])
    scenes = np.array([each.scene for each in frames])
    groups = scenes if len(set(scenes)) >= _FEWEST_SCENES else np.arange(len(frames))

    def left_out_error(power: float | None) -> float:
        lines = (_line(moments[groups != group], power) for group in groups)
        errors = (np.expm1(a * x + b - y) for (a, b), (x, y) in zip(lines, logs, strict=True))
        return float(np.mean([np.abs(each).mean() for each in errors]))

    before = float(np.mean([np.abs(np.expm1(x - y)).mean() for x, y in logs]))
    power: float | None = 1
    after = constant = None
    if len(frames) > 1:
        power = None if left_out_error(None) < _CLEAR_GAIN * left_out_error(1) else 1
        after, constant = left_out_error(power), left_out_error(0)
    slope, offset = _line(moments, power)
    factor = float(np.exp(offset))
    errors = before if was_metric else None, after, constant
    return Calibration(factor, slope, len(frames), len(set(scenes)), *errors)


def _line(moments: Array, slope: float | None) -> tuple[float, float]:
    """With that slope, or else with the best one."""
    x, y, xx, xy = moments.mean(0).tolist()
    if slope is None:
        best = (xy - x * y) / max(xx - x * x, 1e-12)
        slope = best if _POWERS[0] <= best <= _POWERS[1] else 1
    return float(slope), y - slope * x
