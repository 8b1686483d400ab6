"""An experiment's curves, as SVG."""

import io
from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure

from ...core.arrays import Array
from ...training.engine.run_folder import LogEntry
from .results import Results

_SMOOTHING = 3  # snapshots, as in the thesis's figures 3 and 4

Curve = tuple[Array, Array]  # steps, and a row of values for each seed


def figures(results: Results) -> Iterator[tuple[str, bytes]]:
    """Yield the caption and the SVG file of each figure."""
    frames = {"val": "validation", "test": "test"}[results.snapshot_role]
    gains, errors, losses = {}, {}, {}
    for number, arm in enumerate(results.arms):
        name, runs, baseline = (
            results.name(arm),
            results.runs[arm.label],
            results.grid.baseline_of(arm),
        )
        losses[number, name] = _curve([run.losses for run in runs.values()], "loss")
        if not all(run.snapshots for run in runs.values()):
            continue
        errors[number, name] = _curve([run.snapshots for run in runs.values()], "abs_rel")
        theirs = results.runs.get(baseline.label if baseline and baseline != arm else "", {})
        if seeds := sorted(runs.keys() & theirs.keys()):
            (steps, own), (their_steps, base) = (
                _smoothed(_curve([each[seed].snapshots for seed in seeds], "sq_rel"))
                for each in (runs, theirs)
            )
            flu = results.row(arm)["flu"]
            if np.array_equal(steps, their_steps):
                gains[number, name + (f" (flu {flu})" if flu else "")] = steps, base / own
    if gains:
        caption = f"Training efficiency on {frames} frames, as in the thesis's figures 3 and 4."
        yield caption, _plot(gains, "baseline's sq_rel / own", level=1)
    if errors:
        yield f"AbsRel on {frames} frames during training.", _plot(errors, "abs_rel")
    yield "Training loss.", _plot(losses, "loss")


def _curve(logs: list[list[LogEntry]], name: str) -> Curve:
    return np.array([e["step"] for e in logs[0]]), np.array(
        [[e[name] for e in log] for log in logs]
    )


def _smoothed(curve: Curve) -> Curve:
    steps, values = curve
    near = np.abs(np.subtract.outer(*[np.arange(len(steps))] * 2)) <= _SMOOTHING // 2
    return steps, values @ near / near.sum(axis=0)


def _plot(
    curves: Mapping[tuple[int, str], Curve], quantity: str, level: float | None = None
) -> bytes:
    """Draw each arm's mean over seeds, with their range as a band. Its number sets its colour."""
    with rc_context({"text.parse_math": False}):  # names stay text
        figure = Figure((10, 4.2), layout="constrained")
        axes = figure.add_subplot(xlabel="step", ylabel=quantity)
        for (number, name), (steps, values) in curves.items():
            colour, dashes = colormaps["tab10"](number % 10), ("-", "--", ":")[number // 10 % 3]
            axes.plot(
                steps,
                values.mean(axis=0),
                dashes,
                color=colour,
                label=name,
                marker="." * (len(steps) < 30),
            )
            axes.fill_between(
                steps, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.15, lw=0
            )
        if level is not None:
            axes.axhline(level, color="grey", lw=1)
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside right upper", frameon=False, fontsize="small")
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
