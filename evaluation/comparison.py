"""Scores side by side, with intervals that tell a gain from noise."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..core.errors import DepthcueError
from ..core.files import write_json
from ..core.text import read_text
from .metrics import METRICS, from_totals
from .scoring import Evaluation
from .thesis import exp

_RESAMPLES = 2000
_FEWEST_SCENES = 5  # a bootstrap of fewer is too narrow to be believed


@dataclass(frozen=True)
class Compared:
    name: str
    inputs: str
    metrics: dict[str, float]
    exp: float  # against the first
    interval: tuple[float, float] | None  # 95% of exp, over scenes
    verdict: str


def compare(evaluations: Sequence[Evaluation]) -> list[Compared]:
    """Each against the first. Scenes are resampled whole, and alike for both."""
    first = evaluations[0]
    for other in evaluations[1:]:
        if differing := [key for key, value in first.method.items() if other.method[key] != value]:
            raise DepthcueError(
                f"{first.name} and {other.name} differ in their {', '.join(differing)}.",
                "Score both on the same frames with the same options.",
            )
    scenes = sorted(first.scene_totals)
    draws = np.random.default_rng(0).multinomial(
        len(scenes), [1 / len(scenes)] * len(scenes), _RESAMPLES
    )

    def resampled(each: Evaluation) -> dict[str, np.ndarray]:
        totals = draws @ np.array([each.scene_totals[scene] for scene in scenes])
        return dict(zip(METRICS, from_totals(totals, each.averaging == "pooled").T, strict=True))

    rows = []
    for each in evaluations:
        interval, verdict = None, "baseline" if each is first else "too few scenes"
        if each is not first and len(scenes) >= _FEWEST_SCENES:
            low, high = np.percentile(exp(resampled(each), resampled(first)), [2.5, 97.5]).tolist()
            interval, verdict = (
                (low, high),
                "better" if low > 1 else "worse" if high < 1 else "unclear",
            )
        gain = float(exp(each.metrics, first.metrics))
        rows.append(Compared(each.name, each.inputs, each.metrics, gain, interval, verdict))
    return rows


def save_evaluation(evaluation: Evaluation, path: Path) -> None:
    write_json(path, asdict(evaluation))


def load_evaluation(path: Path) -> Evaluation:
    try:
        return Evaluation(**json.loads(read_text(path)))
    except ValueError, TypeError:
        raise DepthcueError(
            f"{path} holds no scores.", "Name a run's folder, or a file from `evaluate --save`."
        ) from None
