"""A closed-form fit of a model's output to metres, with a cross-validated estimate of its error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array

_POWERS = 0.25, 4  # a fitted power outside this range is unreliable, so 1 is used
_CLEAR_GAIN = 0.95  # an error is clearly lower if it is below this share of the other
_FEWEST_SCENES = 3  # with fewer, cross-validation leaves out frames instead of scenes


class DepthPairs(NamedTuple):
    """Predicted and true depth at N pixels of one frame, scaled to the model's reference camera."""

    predicted: Array
    true: Array
    scene: str


@dataclass(frozen=True)
class Calibration:
    """The result of a calibration: `metres = factor * depth ** power`."""

    factor: float
    power: float
    frames: int
    scenes: int
    abs_rel_before: float | None  # None if the model did not predict metres before
    abs_rel_after: float | None  # leave-one-out over scenes, or over frames
    abs_rel_constant: float | None  # the same for a baseline that predicts one constant depth

    @property
    def warnings(self) -> list[str]:
        """Messages for the user that say why the calibrated depth may be unreliable."""
        after, doubts = self.abs_rel_after, []
        if self.scenes < _FEWEST_SCENES:
            doubts.append(
                f"The calibration frames show fewer than {_FEWEST_SCENES} scenes, so the error in "
                "other scenes is unknown and may be much larger. Add frames from other places if "
                "you can."
            )
        if after and self.abs_rel_constant and after > _CLEAR_GAIN * self.abs_rel_constant:
            doubts.append(
                "On these frames, the model is little or no better than predicting a constant "
                "depth. Check that their depth is correct, or fine-tune the model with `train "
                "--from`."
            )
        if after and self.abs_rel_before and self.abs_rel_before < _CLEAR_GAIN * after:
            doubts.append("Calibration made the model worse, so keep using the original.")
        return doubts


def fit_calibration(frames: Sequence[DepthPairs], was_metric: bool) -> Calibration:
    """Fit a factor and a power by least squares in log depth.

    The power stays 1 unless fitting it clearly lowers the cross-validated error. `was_metric` says
    whether the model already predicted metres, in which case its earlier error is reported too.
    """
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
    """Return the least-squares slope and offset. A given `slope` is kept fixed."""
    x, y, xx, xy = moments.mean(0).tolist()
    if slope is None:
        best = (xy - x * y) / max(xx - x * x, 1e-12)
        slope = best if _POWERS[0] <= best <= _POWERS[1] else 1
    return float(slope), y - slope * x
