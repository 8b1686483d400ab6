"""`depthcue dataset`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from .options import DatasetArgument, Scheduler, Workers
from .output import JsonFlag, print_json, print_records, print_table, reporting, say

app = Typer(help="Import and inspect data sets.", no_args_is_help=True)
importers = Typer(help="Copy a published data set into the store.", no_args_is_help=True)
app.add_typer(importers, name="import")


@importers.command()
def kitti(
    raw: Annotated[Path, Argument(help="The folder of raw drives, as PNG or JPEG.")],
    dataset: DatasetArgument,
    depth: Annotated[
        Path | None, Option(help="The folder of annotated depth, if it is not under RAW.")
    ] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Import KITTI's colour cameras, and hold out whole drives. Run it again to resume."""
    from ..core.cluster import Cluster
    from ..datasets.kitti import import_kitti

    with reporting() as report:
        imported = import_kitti(raw, dataset, depth, Cluster(scheduler, workers), report)
    if json:
        print_json(asdict(imported))
    else:
        print_table(
            f"{dataset}: {imported.frames} frames, {imported.frames_with_depth} with depth",
            ["split", "drives"],
            [(split, "\n".join(drives)) for split, drives in imported.drives.items()],
        )
    if len(imported.drives) == 1 and "train" in imported.drives:
        say("Nothing new was held out: a test split needs a second drive with depth.")


@app.command()
def info(dataset: DatasetArgument, json: JsonFlag = False) -> None:
    """List a data set's sequences, splits and cues."""
    from ..workflows.describe import describe_dataset

    description = describe_dataset(dataset)
    if json:
        print_json(description)
        return
    for title, rows in description.items():
        print_records(title.capitalize(), rows)
