"""`depthcue cues fit sizes`, and what `predict --metres-from-size` prints."""

from collections import Counter
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ..core.errors import DepthcueError
from .options import DatasetArgument, Device, Overwrite, Scheduler, Workers, numbers
from .output import JsonFlag, print_json, print_table, reporting, say

if TYPE_CHECKING:
    from ..workflows.prediction import PredictionRecord


def sizes(
    dataset: DatasetArgument,
    out: Annotated[Path, Option(help="The JSON file to write the table to.")],
    camera_height: Annotated[
        float | None,
        Option(help="The camera's usual height above the floor in metres, if depth has no unit."),
    ] = None,
    known: Annotated[
        list[str] | None,
        Option(
            metavar="CLASS=METRES",
            help="The usual height of a class, if depth has no unit. You can repeat this option.",
        ),
    ] = None,
    split: Annotated[str, Option(help="The training split to learn from.")] = "train",
    frames: Annotated[
        int, Option(min=5, max=20_000, help="The largest number of frames to use.")
    ] = 1000,
    segmenter: Annotated[
        str | None, Option(help="What finds the objects, as `cues extract` names them.")
    ] = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Learn the sizes of the objects in a data set, for `--metres-from-size`."""
    from ..core.cluster import Cluster
    from ..core.files import refuse_existing
    from ..cues.metres import CAMERA, learn_sizes

    refuse_existing(out, overwrite=overwrite)
    heights = {CAMERA: camera_height} if camera_height is not None else {}
    for name, _, metres in (each.rpartition("=") for each in known or []):
        if not name.strip():
            raise DepthcueError(
                f"--known {metres} does not say what is that high.",
                f"Name a class too, as in --known car={metres}.",
            )
        (heights[name],) = numbers(metres, "--known CLASS=METRES", 1)
    cluster = Cluster(scheduler, workers, device)
    with reporting() as report:
        table = learn_sizes(dataset, heights, split, frames, segmenter, cluster, report)
    table.write(out)
    if json:
        return print_json({k: v for k, v in asdict(table).items() if k != "learned_from"})
    rows = [("a picture", "median depth", *astuple(table.median_depth))] + [
        (name, side, *astuple(length))
        for name, sides in table.sizes.items()
        for side, length in sides.items()
    ]
    print_table(f"Wrote {out}", ["class", "length", "metres", "spread"], rows)


def print_scales(records: list[PredictionRecord], most_rows: int) -> None:
    """Print each image's median depth with its interval and objects, or why it has no metres."""
    scales = [(each, each.from_size) for each in records if each.from_size]
    rows = [(each.depth, *_describe(each.median, scale)) for each, scale in scales[:most_rows]]
    header = ["depth", "median metres", "90% interval", "from"]
    print_table(f"Images predicted: {len(records)}", header, rows)


def warn_of_scales(records: list[PredictionRecord]) -> None:
    """Say how many images got no metres, and for how many the focal length was guessed."""
    scales = [each.from_size for each in records if each.from_size]
    for problem, count in Counter(each["problem"] for each in scales if each["problem"]).items():
        say(f"{count} of {len(scales)} images got NO metres, each because {problem}.", "yellow")
    if guessed := sum(each["is_focal_guessed"] for each in scales):
        say(
            f"The focal length of {guessed} of {len(scales)} images is unknown and was GUESSED. "
            "The intervals allow for a usual lens, but not for a zoom or a crop. Pass --focal or "
            "--fov to set it."
        )


def _describe(median: float, scale: dict[str, Any]) -> tuple[str | None, str | None, str]:
    if scale["problem"]:
        return None, None, scale["problem"]
    low, high = (median * each / scale["factor"] for each in scale["interval"])
    counts = Counter(each["name"] for each in scale["objects"])
    objects = ", ".join(f"{name} x{n}" if n > 1 else name for name, n in counts.items())
    return f"{median:.2f}", f"{low:.2f} to {high:.2f}", objects
