"""`depthcue demo`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from .output import SHOWN_METRICS, JsonFlag, print_json, print_table, reporting, say


def demo(
    out: Annotated[Path, Option(help="The folder for data set, runs and picture.")] = Path("demo"),
    steps: Annotated[
        int | None, Option(min=1, help="Training steps for each model. By default, a few hundred.")
    ] = None,
    spacing: Annotated[float, Option(help="Metres between frames.")] = 53,
    json: JsonFlag = False,
) -> None:
    """Record a small city, compare networks with and without cues, and train a model to keep."""
    from ..workflows.demo import run_demo

    with reporting() as report:
        result = run_demo(out, steps, spacing, report)
    if json:
        print_json(asdict(result) | {"model": str(result.model), "picture": str(result.picture)})
        return
    kept = result.model_scores
    scores = {"mean depth map": kept.baseline}
    scores |= {f"small network, {each.inputs}": each.metrics for each in result.scores}
    scores["default model, I"] = kept.metrics
    rows = [[name, *(each[metric] for metric in SHOWN_METRICS)] for name, each in scores.items()]
    print_table(kept.caption, ["model, inputs", *SHOWN_METRICS], rows)
    say(f"Look at {result.picture}: image, cues, predictions and truth.")
    say(f'For a street photo of your own: depthcue predict "{result.model}" PHOTO --out predicted')
