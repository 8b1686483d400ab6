"""Comparing the scores of several models, with bootstrap confidence intervals."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.files import write_json
from ..core.text import read_text
from .measures.thesis import exp
from .metrics import METRICS, from_totals
from .reports.tables import SCORES, MeanStd, Table
from .result import Evaluation

_RESAMPLES = 2000
_FEWEST_SCENES = 5  # with fewer scenes, a bootstrap interval is misleadingly narrow
_ALIGNMENT_ADVICE = (
    "Relative depth is always aligned to the ground truth, so the other models must be aligned "
    "too. Pass --align median, or --align disparity if one of them is a relative transformers "
    "model."
)


@dataclass(frozen=True)
class ComparisonRow:
    """The scores of one model, or of several runs that differ only in their seed."""

    name: str
    inputs: str
    seeds: int
    metrics: dict[str, float]  # means over the seeds
    deviations: dict[str, float | None]
    exp: float  # the mean ratio of the metrics to the first row's; above 1 is better
    interval: tuple[float, float] | None  # the 95% interval of `exp`, over scenes and seeds
    verdict: str


def compare(evaluations: Sequence[Evaluation]) -> list[ComparisonRow]:
    """Compare each evaluation with the first, and return one row for each model.

    Runs that differ only in their seed share a row. All evaluations must use the same frames and
    scoring options.
    """
    first = evaluations[0]
    for other in evaluations[1:]:
        if differing := [key for key, value in first.method.items() if other.method[key] != value]:
            raise DepthcueError(
                f"The scores of {first.name} and {other.name} cannot be compared, because they "
                f"differ in their {', '.join(differing)}.",
                _ALIGNMENT_ADVICE
                if differing == ["alignment"]
                else "Score both on the same frames with the same options.",
            )
    groups = _by_recipe(evaluations)
    rows: list[ComparisonRow] = []
    for group in groups:
        summaries = {name: MeanStd.of([each.metrics[name] for each in group]) for name in METRICS}
        means = {name: each.mean for name, each in summaries.items() if each}
        baseline = rows[0].metrics if rows else means
        interval = gain_interval(group, groups[0]) if rows else None
        verdict = "too few scenes" if rows else "baseline"
        if interval:
            verdict = _verdict(*interval, means, baseline)
        deviations = {name: each.deviation for name, each in summaries.items() if each}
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
    """The 95% interval of exp over scenes and seeds, or None if there are too few scenes.

    Each side has one evaluation for each seed, and all were scored on the same frames.
    """
    scenes, is_pooled = sorted(baseline[0].scene_totals), baseline[0].averaging == "pooled"
    if len(scenes) < _FEWEST_SCENES:
        return None
    random = np.random.default_rng(0)
    draws = random.multinomial(len(scenes), [1 / len(scenes)] * len(scenes), _RESAMPLES)
    ours, theirs = (  # seeds x scenes x totals
        np.array([[each.scene_totals[scene] for scene in scenes] for each in side])
        for side in (runs, baseline)
    )
    resampled = _gain(*(from_totals(draws @ side, is_pooled).mean(0) for side in (ours, theirs)))
    our_seeds, their_seeds = (from_totals(side.sum(1), is_pooled) for side in (ours, theirs))
    gains = resampled + _seed_errors(our_seeds, their_seeds, random)
    low, high = np.percentile(gains, [2.5, 97.5]).tolist()
    return low, high


def _gain(ours: Array, theirs: Array) -> Array:
    """Return exp for two arrays whose last axis holds `METRICS`."""
    scores, baseline = (dict(zip(METRICS, each.T, strict=True)) for each in (ours, theirs))
    return exp(scores, baseline)


def _seed_errors(ours: Array, theirs: Array, random: np.random.Generator) -> Array:
    """Draw the error of exp that comes from having few seeds. Each side is seeds x `METRICS`.

    A lucky seed is better in most scenes at once, so resampling scenes cannot show it. Resampling
    three seeds would understate it, so this is the distribution of Welch's t-test.
    """
    sides = _gain(ours, theirs.mean(0)), _gain(ours.mean(0), theirs)
    parts = [(each.var(ddof=1) / len(each), len(each) - 1) for each in sides if len(each) > 1]
    if not (variance := sum(part for part, _ in parts)):
        return np.zeros(_RESAMPLES)
    freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in parts)
    return math.sqrt(variance) * random.standard_t(freedom, _RESAMPLES)


def comparison_table(evaluations: Sequence[Evaluation], compared: Sequence[ComparisonRow]) -> Table:
    """Format the rows that `compare` returned for these evaluations."""
    caption = " | ".join(dict.fromkeys(each.caption for each in evaluations))
    has_seeds = any(each.seeds > 1 for each in compared)
    caption += "; mean ± standard deviation over seeds" * has_seeds
    if any(each.interval for each in compared):
        caption += "; low and high are the 95% interval of exp, over scenes"
        caption += " and seeds" if has_seeds else " but not seeds"
    rows: list[dict[str, object]] = [
        {"run": each.name, "inputs": each.inputs, "seeds": each.seeds}
        | {name: MeanStd(each.metrics[name], each.deviations[name]) for name in SCORES}
        | dict(zip(("exp", "low", "high"), (each.exp, *(each.interval or [None] * 2)), strict=True))
        | {"verdict": each.verdict}
        for each in compared
    ]
    return Table(caption, rows, evaluations[0].in_metres)


def _by_recipe(evaluations: Sequence[Evaluation]) -> list[list[Evaluation]]:
    """Group the runs that differ only in their seed."""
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
    """One metric can dominate `exp`, so AbsRel and δ1 must agree with it for a clear verdict."""
    if low <= 1 <= high:
        return "unclear"
    gains = theirs["abs_rel"] - ours["abs_rel"], ours["delta1"] - theirs["delta1"]
    if low > 1:
        return "better" if min(gains) >= 0 else "mixed"
    return "worse" if max(gains) <= 0 else "mixed"


def save_evaluation(evaluation: Evaluation, path: Path) -> None:
    """Write the scores to a JSON file."""
    write_json(path, asdict(evaluation))


def load_evaluation(path: Path) -> Evaluation:
    """Read a file that `save_evaluation` wrote."""
    try:
        return Evaluation(**json.loads(read_text(path)))
    except ValueError, TypeError:
        raise DepthcueError(
            f"{path} is not a file of saved scores.",
            "Pass a run folder, or a file that `depthcue evaluate --save` wrote.",
        ) from None
