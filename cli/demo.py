"""`depthcue demo`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from .output import SHOWN_METRICS, JsonFlag, print_json, print_table, reporting, say


def demo(
    out: Annotated[
        Path, Option(help="The folder for the data set, the runs and the picture.")
    ] = Path("demo"),
    steps: Annotated[
        int | None,
        Option(
            min=1, help="The number of training steps for each model. The default is a few hundred."
        ),
    ] = None,
    spacing: Annotated[float, Option(help="The distance between captured frames, in metres.")] = 53,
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
    say(f"{result.picture} shows test images with their cues, predictions and ground truth.")
    say(
        f'To try a street photo of your own, run: depthcue predict "{result.model}" PHOTO '
        "--out predicted"
    )
