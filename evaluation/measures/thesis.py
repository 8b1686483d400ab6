"""Measures from table 1 of the thesis: relative gain (exp), fluctuation (flu) and best of five."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.arrays import Array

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
    """Whether a higher value of this metric is better."""
    return metric.startswith("delta")


def exp(scores: Mapping[str, float | Array], baseline: Mapping[str, float | Array]) -> Array:
    """Return the mean ratio of eight metrics to the baseline's. Above 1 is better.

    The ratio is inverted for metrics where lower is better. Values may be arrays of one shape.
    """
    pairs = [(scores[m], baseline[m])[:: 1 if is_better_higher(m) else -1] for m in THESIS_METRICS]
    tiny = 1e-9  # so that two perfect scores are equal
    return np.array([(above + tiny) / (below + tiny) for above, below in pairs]).mean(axis=0)


def flu(snapshots: Sequence[Mapping[str, float]]) -> float | None:
    """Return how much scores fluctuate around their moving average over five snapshots.

    The result is None for fewer than six snapshots.
    """
    if len(snapshots) <= _WINDOW:
        return None
    scores = np.array([[each[metric] for metric in THESIS_METRICS] for each in snapshots])
    windows = sliding_window_view(scores, _WINDOW, axis=0)
    means = windows.mean(axis=-1)
    deviations = (windows[..., _WINDOW // 2] - means) ** 2 / np.maximum(means, 1e-9)
    return float(np.sqrt(deviations.sum(axis=0) / (len(deviations) - 1)).mean())


def best_five(snapshots: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the mean of each metric over the five snapshots in which that metric is best."""
    return {
        metric: float(
            np.mean(sorted((s[metric] for s in snapshots), reverse=is_better_higher(metric))[:5])
        )
        for metric in snapshots[0]
    }
