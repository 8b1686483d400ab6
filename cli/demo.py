"""`depthcue demo`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from .output import SHOWN_METRICS, JsonFlag, print_json, print_table, reporting, say


def demo(
    out: Annotated[Path, Option(help="The folder for data set, runs and picture.")] = Path("demo"),
    steps: Annotated[int, Option(min=1, help="Training steps for each model.")] = 1000,
    spacing: Annotated[float, Option(help="Metres between frames.")] = 8,
    json: JsonFlag = False,
) -> None:
    """Record a small city, extract cues, train with and without them, and compare."""
    from ..workflows.demo import run_demo

    with reporting() as report:
        result = run_demo(out, steps, spacing, report)
    if json:
        print_json({"scores": list(map(asdict, result.scores)), "picture": str(result.picture)})
        return
    rows = [
        [each.inputs, *(each.metrics[name] for name in SHOWN_METRICS)] for each in result.scores
    ]
    print_table(result.scores[0].caption, ["inputs", *SHOWN_METRICS], rows)
    say(f"Look at {result.picture}: image, cues, predictions and truth.")
