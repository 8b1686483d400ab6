"""The commands that make and use runs."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import DatasetArgument, Device, RunArgument
from .output import JsonFlag, print_json, print_records, print_table, reporting, say


def train(
    dataset: DatasetArgument,
    out: Annotated[Path, Option(help="The run's folder.")],
    model: Annotated[str, Option(help="The network.")] = "pix2pix",
    inputs: Annotated[str, Option(help="I for the image, and the letters of cues.")] = "I",
    recipe: Annotated[
        str | None, Option(help="paper or small. By default, paper on CUDA and small elsewhere.")
    ] = None,
    steps: Annotated[int | None, Option(help="By default, as many as the recipe has.")] = None,
    seed: Annotated[int, Option(help="For weights, order and augmentation.")] = 0,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Change a setting, such as width=32."),
    ] = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Train a depth network. Run the same command again to resume."""
    from .. import training
    from ..core.settings import parse_assignments
    from ..training.recipes import usual_recipe

    name = recipe or usual_recipe(device)
    flags = {"seed": seed} | ({} if steps is None else {"steps": steps})
    chosen = training.make_recipe(model, name, flags | parse_assignments(changes or []))
    say(f"Model {model}, recipe {name}.")
    with reporting() as report:
        trained = training.train(dataset, out, chosen, inputs, device, report)
    if json:
        print_json(asdict(trained))
    else:
        print_records(f"Saved {out}", [asdict(trained)])


def evaluate(
    run: RunArgument,
    dataset: DatasetArgument,
    split: Annotated[str, Option(help="The frames to score.")] = "test",
    protocol: Annotated[
        str | None, Option(help="kitti-eigen or full. By default, it follows the data set.")
    ] = None,
    pooled: Annotated[
        bool | None,
        Option("--pooled/--per-image", help="Average over pixels or images, not as the protocol."),
    ] = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Score a run on frames that it has not seen."""
    from .. import evaluation

    with reporting() as report:
        result = evaluation.evaluate(run, dataset, split, protocol, pooled, device, report)
    if json:
        facts = asdict(result)
        print_json(facts.pop("metrics") | facts)
    else:
        print_table(result.caption, ["metric", "score"], result.metrics.items())


def predict(
    run: RunArgument,
    source: Annotated[Path, Argument(help="An image, or a folder of images.")],
    out: Annotated[Path, Option(help="The folder for the results.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results.")] = False,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Write each image's depth as a 16-bit PNG (256 units a metre), and in colours."""
    from ..workflows.predict import predict_files

    with reporting() as report:
        results = [
            asdict(each) for each in predict_files(run, source, out, overwrite, device, report)
        ]
    if json:
        print_json(results)
    else:
        print_table(
            "Predicted",
            ["depth", "median metres"],
            [(r["depth"], r["median_metres"]) for r in results],
        )
    say("Metres assume the vertical field of view of the camera that the run was trained on.")
