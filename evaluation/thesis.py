"""The thesis's own measures: exp and flu (its table 1), and cue dependency (its appendix C)."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.arrays import Array
from ..cues.storage import CueReader
from ..datasets import Frame
from ..models import Model
from ..models.encoders import first_convolution

THESIS_METRICS = (
    "delta_half",
    "delta1",
    "delta2",
    "delta3",
    "abs_rel",
    "sq_rel",
    "rmse",
    "rmse_log",
)
_WINDOW = 5


def is_better_higher(metric: str) -> bool:
    return metric.startswith("delta")


def exp(scores: Mapping[str, float | Array], baseline: Mapping[str, float | Array]) -> Array:
    """The mean ratio of the eight metrics, each turned so that over 1 beats the baseline."""
    pairs = [(scores[m], baseline[m])[:: 1 if is_better_higher(m) else -1] for m in THESIS_METRICS]
    tiny = 1e-9  # so that two perfect scores are equal
    return np.array([(above + tiny) / (below + tiny) for above, below in pairs]).mean(axis=0)


def flu(snapshots: Sequence[Mapping[str, float]]) -> float | None:
    """How far scores stray from the mean of the five around them. It takes six snapshots."""
    if len(snapshots) <= _WINDOW:
        return None
    scores = np.array([[each[metric] for metric in THESIS_METRICS] for each in snapshots])
    windows = sliding_window_view(scores, _WINDOW, axis=0)
    means = windows.mean(axis=-1)
    strays = (windows[..., _WINDOW // 2] - means) ** 2 / np.maximum(means, 1e-9)
    return float(np.sqrt(strays.sum(axis=0) / (len(strays) - 1)).mean())


def best_five(snapshots: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each metric's mean over its own five best snapshots."""
    return {
        metric: float(
            np.mean(sorted((s[metric] for s in snapshots), reverse=is_better_higher(metric))[:5])
        )
        for metric in snapshots[0]
    }


def cue_dependency(model: Model, frames: Iterable[Frame], cues: CueReader) -> float | None:
    """The cues' share of the first layer's weights, each scaled by its channel's usual value.

    None where that layer does not take the inputs themselves.
    """
    body = model.network.body
    weights = (
        first_convolution(getattr(body, "encoder", body))[1].weight.detach().abs().cpu().numpy()
    )
    if weights.shape[1] != model.inputs.channels or model.inputs.live:
        return None
    totals = np.zeros((2, model.inputs.channels))
    for frame in frames:
        size = frame.sequence.info.size
        maps = [
            cue.spread(form, size) for cue, form in zip(model.inputs.cues, cues(frame), strict=True)
        ]
        values = np.abs(np.dstack([frame.rgb] * model.inputs.image + maps)[::4, ::4])
        totals += values.sum(axis=(0, 1), dtype=float), np.count_nonzero(values, axis=(0, 1))
    # Our networks divide by each channel's deviation, which is part of its weight.
    usual = totals[0] / totals[1].clip(1) / model.network.deviation.flatten().cpu().numpy()
    by_channel = weights.sum(axis=(2, 3)) * usual
    of_cues = by_channel[:, 3 * model.inputs.image :].sum(axis=1)
    return float(np.mean(of_cues / by_channel.sum(axis=1).clip(1e-12)))
