"""What an experiment's runs scored, gathered over their seeds."""

import json
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import DepthcueError
from ...core.text import read_text
from ...evaluation.comparison import gain_interval
from ...evaluation.measures.thesis import best_five, exp, flu
from ...evaluation.reports.tables import SCORES, MeanStd, Table
from ...evaluation.result import Evaluation
from ...training.engine.run_folder import LogEntry, read_log, read_snapshots, read_training_result
from .grids import Arm, Grid
from .running import SCORE_FILE, read_plan


@dataclass(frozen=True)
class Run:
    """The scores and logs of one arm with one seed."""

    folder: Path
    evaluation: Evaluation
    metrics: dict[str, float]  # as the grid scores it
    cue_dependency: float | None
    normalised_dependency: float | None
    val_abs_rel: float | None  # of the kept checkpoint; choose between arms by this
    snapshots: list[LogEntry]
    losses: list[LogEntry]


@dataclass(frozen=True)
class Results:
    """The finished runs of an experiment, which it summarises over seeds."""

    grid: Grid
    runs: dict[str, dict[int, Run]]  # the finished ones, by arm's label and seed
    snapshot_role: str  # "val" or "test"

    @property
    def arms(self) -> list[Arm]:
        return [arm for arm in self.grid.arms if arm.label in self.runs]

    @property
    def caption(self) -> str:
        evaluations = [run.evaluation for runs in self.runs.values() for run in runs.values()]
        caption = min((each.caption for each in evaluations), key=len)
        chosen = "; each metric's five best snapshots, CHOSEN ON TEST FRAMES" * (
            self.grid.score == "best-five"
        )
        return f"{caption}{chosen}; mean ± standard deviation over seeds"

    @property
    def trivial_baseline(self) -> str:
        """A sentence with the scores of the mean depth map, which are the same for every run."""
        scored = next(run.evaluation for runs in self.runs.values() for run in runs.values())
        if not scored.baseline:  # format version 1 stored none
            return ""
        return (
            f"The {scored.baseline_name}, which ignores the image, scores AbsRel "
            f"{scored.baseline['abs_rel']:.3f} and δ1 {scored.baseline['delta1']:.3f}."
        )

    def name(self, arm: Arm) -> str:
        is_oracle = any("oracle" in run.evaluation.inputs for run in self.runs[arm.label].values())
        return arm.label + " (oracle)" * is_oracle

    def gain(self, arm: Arm, baseline: Arm | None) -> MeanStd | None:
        """The thesis's measure exp of an arm over a baseline, taken seed by seed."""
        ours, theirs = self.runs[arm.label], self.runs.get(baseline.label if baseline else "", {})
        return MeanStd.of(
            [
                float(exp(ours[seed].metrics, theirs[seed].metrics))
                for seed in ours
                if seed in theirs
            ]
        )

    def interval(self, arm: Arm, baseline: Arm | None) -> str | None:
        """The 95% interval of exp over the test scenes and the seeds that both have finished."""
        if not baseline or baseline == arm or self.grid.score == "best-five":
            return None  # snapshots keep no scores by scene
        ours, theirs = self.runs[arm.label], self.runs.get(baseline.label, {})
        seeds = sorted(ours.keys() & theirs.keys())
        both = [[runs[seed].evaluation for seed in seeds] for runs in (ours, theirs)]
        interval = gain_interval(*both) if seeds else None
        return interval and f"{interval[0]:.3f} to {interval[1]:.3f}"

    def row(self, arm: Arm) -> dict[str, object]:
        runs, baseline = list(self.runs[arm.label].values()), self.grid.baseline_of(arm)
        return {
            "run": self.name(arm),
            "seeds": len(runs),
            **{metric: MeanStd.of([run.metrics[metric] for run in runs]) for metric in SCORES},
            "exp": None if baseline == arm else self.gain(arm, baseline),
            "95% interval": self.interval(arm, baseline),
            "val abs_rel": MeanStd.of([run.val_abs_rel for run in runs]),
            "flu": MeanStd.of([flu(run.snapshots) for run in runs]),
            "max": MeanStd.of([run.evaluation.max for run in runs]),
            "cue dependency": MeanStd.of([run.cue_dependency for run in runs]),
            "normalised dependency": MeanStd.of([run.normalised_dependency for run in runs]),
        }

    def table(self, *columns: str) -> Table:
        """Return a table with a row for each arm, and the named columns or else all of them."""
        rows = [self.row(arm) for arm in self.arms]
        rows = [{key: row[key] for key in columns or row} for row in rows]
        in_metres = all(
            r.evaluation.in_metres for runs in self.runs.values() for r in runs.values()
        )
        return Table(self.caption, rows, in_metres)


def read_results(out: Path) -> Results:
    """Read the scores of the finished runs in the experiment's folder `out`."""
    grid = read_plan(out)
    role = "test" if grid.watches_test else "val"
    runs: dict[str, dict[int, Run]] = {}
    for arm in grid.arms:
        for seed in grid.seeds:
            folder = out / "runs" / arm.folder(seed)
            if (folder / SCORE_FILE).exists():
                saved, snapshots = (
                    json.loads(read_text(folder / SCORE_FILE)),
                    read_snapshots(folder, role),
                )
                evaluation = Evaluation(**saved["evaluation"])
                metrics = best_five(snapshots) if grid.score == "best-five" else evaluation.metrics
                val_abs_rel = read_training_result(folder).val_abs_rel
                losses = [entry for entry in read_log(folder) if "loss" in entry]
                runs.setdefault(arm.label, {})[seed] = Run(
                    folder,
                    evaluation,
                    metrics,
                    saved["cue_dependency"],
                    saved.get("normalised_dependency"),
                    val_abs_rel,
                    snapshots,
                    losses,
                )
    if not runs:
        raise DepthcueError(
            f"No run in {out} has finished.", "Run its `experiment run` command again."
        )
    return Results(grid, runs, role)
