"""`depthcue experiment`."""

from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from .options import (
    Changes,
    DatasetArgument,
    Device,
    Format,
    Overwrite,
    Plugins,
    Scheduler,
    Workers,
    settings,
)
from .output import JsonFlag, check_format, print_json, print_records, print_scores, reporting, say

app = Typer(help="Train and compare many models, inputs and seeds in one go.", no_args_is_help=True)


@app.command("list")
def list_presets(json: JsonFlag = False) -> None:
    """List the built-in experiments, which include those of the papers."""
    from ..workflows.experiments import load_grid, preset_names

    grids = {name: load_grid(name) for name in preset_names()}
    rows = [
        {"name": n, "title": g.title, "runs": len(g.arms) * len(g.seeds)} for n, g in grids.items()
    ]
    print_json(rows) if json else print_records("Experiments", rows)


@app.command()
def run(
    name: Annotated[str, Argument(help="A name from `experiment list`, or your own TOML file.")],
    dataset: DatasetArgument,
    out: Annotated[
        Path | None, Option(help="The folder for the results. By default, experiments/NAME-SCALE.")
    ] = None,
    scale: Annotated[
        str, Option(help="small suits a CPU. paper uses the paper's full settings.")
    ] = "small",
    seeds: Annotated[
        int | None,
        Option(
            min=1, max=100, help="Train each run with this many seeds, not the experiment's own."
        ),
    ] = None,
    split: Annotated[
        str | None, Option(help="Train on this split instead of the experiment's own.")
    ] = None,
    skip: Annotated[
        list[str] | None,
        Option(help="Leave out the runs whose name matches this pattern, such as '*COCO*'."),
    ] = None,
    changes: Changes = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only list the runs that would be trained.")
    ] = False,
    plugins: Plugins = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Train and score every run of an experiment, and write a report.

    Missing cues are extracted first. If it is interrupted, run the same command again to resume.
    """
    from ..core.cluster import Cluster
    from ..workflows.experiments import load_grid, run_experiment
    from ..workflows.experiments.running import plan_runs

    grid = load_grid(name, scale.lower(), settings(changes), seeds, skip or ())
    if dry_run:
        rows = [
            {
                "run": folder,
                "length": f"{r.steps} steps" if r.steps else f"{r.epochs} epochs",
                "batch": r.batch_size,
            }
            for folder, r in plan_runs(grid, dataset, split).items()
        ]
        print_json(rows) if json else print_records(grid.title, rows)
        return
    out = out or Path("experiments", f"{Path(name).stem}-{grid.scale}")
    with reporting() as progress:
        run_experiment(grid, dataset, out, split, Cluster(scheduler, workers, device), progress)
    report(out, json=json)


@app.command()
def report(
    experiment: Annotated[Path, Argument(help="The folder that `experiment run` wrote.")],
    out: Annotated[
        Path | None, Option(help="The file to write. By default, report.html in that folder.")
    ] = None,
    form: Format = "table",
    overwrite: Overwrite = False,
    json: JsonFlag = False,
) -> None:
    """Write an HTML page with the scores, curves and sample predictions of the finished runs."""
    from ..evaluation.reports.tables import SCORES
    from ..workflows.experiments.report import write_report
    from ..workflows.experiments.results import read_results

    check_format(form)
    page, results = write_report(experiment, out, overwrite), read_results(experiment)
    rows = [results.row(arm) for arm in results.arms]
    if json or form.lower() == "json":
        plain = [{k: vars(v) if is_dataclass(v) else v for k, v in row.items()} for row in rows]
        print_json({"method": results.caption, "runs": plain, "page": str(page)})
    else:
        scores = ["abs_rel", "delta1", "rmse"] if form.lower() == "table" else SCORES
        print_scores(
            results.table("run", "seeds", *scores, "exp", "95% interval", "val abs_rel"), form
        )
    say(f"{results.trivial_baseline} The report is in {page}.".lstrip())
