"""Scores side by side, with intervals that tell a gain from noise."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..core.errors import DepthcueError
from ..core.files import write_json
from ..core.text import read_text
from .measures.thesis import exp
from .metrics import METRICS, from_totals
from .reports.tables import SCORES, MeanStd, Table
from .result import Evaluation

_RESAMPLES = 2000
_FEWEST_SCENES = 5  # a bootstrap of fewer is too narrow to be believed
_ALIGN_ALIKE = (
    "Relative depth is always aligned to the truth. Score all with --align median, "
    "or with --align disparity if one is a relative transformers model."
)


@dataclass(frozen=True)
class ComparisonRow:
    """One model, or the runs of one recipe that differ only in their seed."""

    name: str
    inputs: str
    seeds: int
    metrics: dict[str, float]  # means over the seeds
    deviations: dict[str, float | None]
    exp: float  # against the first
    interval: tuple[float, float] | None  # 95% of exp, over scenes
    verdict: str


def compare(evaluations: Sequence[Evaluation]) -> list[ComparisonRow]:
    """Each against the first. Scenes are resampled whole, and alike for both."""
    first = evaluations[0]
    for other in evaluations[1:]:
        if differing := [key for key, value in first.method.items() if other.method[key] != value]:
            raise DepthcueError(
                f"{first.name} and {other.name} differ in their {', '.join(differing)}.",
                _ALIGN_ALIKE
                if differing == ["alignment"]
                else "Score both on the same frames with the same options.",
            )
    groups = _by_recipe(evaluations)
    rows: list[ComparisonRow] = []
    for group in groups:
        spreads = {name: MeanStd.of([each.metrics[name] for each in group]) for name in METRICS}
        means = {name: each.mean for name, each in spreads.items() if each}
        baseline = rows[0].metrics if rows else means
        interval = gain_interval(group, groups[0]) if rows else None
        verdict = "too few scenes" if rows else "baseline"
        if interval:
            verdict = _verdict(*interval, means, baseline)
        deviations = {name: each.deviation for name, each in spreads.items() if each}
        name, gain = ", ".join(each.name for each in group), float(exp(means, baseline))
        rows.append(
            ComparisonRow(
                name, group[0].inputs, len(group), means, deviations, gain, interval, verdict
            )
        )
    return rows


def gain_interval(
    runs: Sequence[Evaluation], baseline: Sequence[Evaluation]
) -> tuple[float, float] | None:
    """The 95% bootstrap interval of exp over scenes, or None if there are too few of them.

    Each side has one evaluation for each seed, and all were scored on the same frames.
    """
    scenes, is_pooled = sorted(baseline[0].scene_totals), baseline[0].averaging == "pooled"
    if len(scenes) < _FEWEST_SCENES:
        return None
    shares = [1 / len(scenes)] * len(scenes)
    draws = np.random.default_rng(0).multinomial(len(scenes), shares, _RESAMPLES)

    def resampled(seeds: Sequence[Evaluation]) -> dict[str, np.ndarray]:
        totals = np.array([[each.scene_totals[scene] for scene in scenes] for each in seeds])
        means = from_totals(draws @ totals, is_pooled).mean(0)
        return dict(zip(METRICS, means.T, strict=True))

    low, high = np.percentile(exp(resampled(runs), resampled(baseline)), [2.5, 97.5]).tolist()
    return low, high


def comparison_table(evaluations: Sequence[Evaluation], compared: Sequence[ComparisonRow]) -> Table:
    caption = " | ".join(dict.fromkeys(each.caption for each in evaluations))
    caption += "; mean ± standard deviation over seeds" * any(c.seeds > 1 for c in compared)
    has_interval = any(each.interval for each in compared)
    caption += "; low and high are the 95% interval of exp, over scenes" * has_interval
    rows: list[dict[str, object]] = [
        {"run": each.name, "inputs": each.inputs, "seeds": each.seeds}
        | {name: MeanStd(each.metrics[name], each.deviations[name]) for name in SCORES}
        | dict(zip(("exp", "low", "high"), (each.exp, *(each.interval or [None] * 2)), strict=True))
        | {"verdict": each.verdict}
        for each in compared
    ]
    return Table(caption, rows, evaluations[0].in_metres)


def _by_recipe(evaluations: Sequence[Evaluation]) -> list[list[Evaluation]]:
    groups: list[list[Evaluation]] = []
    for each in evaluations:
        siblings = (
            group
            for group in groups
            if each.recipe and all(k.recipe == each.recipe and k.seed != each.seed for k in group)
        )
        if group := next(siblings, None):
            group.append(each)
        else:
            groups.append([each])
    return groups


def _verdict(low: float, high: float, ours: dict[str, float], theirs: dict[str, float]) -> str:
    """One metric can carry exp, so AbsRel and δ1 must not disagree with it."""
    if low <= 1 <= high:
        return "unclear"
    gains = theirs["abs_rel"] - ours["abs_rel"], ours["delta1"] - theirs["delta1"]
    if low > 1:
        return "better" if min(gains) >= 0 else "mixed"
    return "worse" if max(gains) <= 0 else "mixed"


def save_evaluation(evaluation: Evaluation, path: Path) -> None:
    write_json(path, asdict(evaluation))


def load_evaluation(path: Path) -> Evaluation:
    try:
        return Evaluation(**json.loads(read_text(path)))
    except ValueError, TypeError:
        raise DepthcueError(
            f"{path} holds no scores.", "Name a run's folder, or a file from `evaluate --save`."
        ) from None
