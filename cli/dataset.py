"""`depthcue dataset`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ..core.errors import DepthcueError
from . import importing
from .options import (
    DatasetArgument,
    Overwrite,
    Plugins,
    Scheduler,
    Standard,
    TestList,
    TrainList,
    ValList,
    Workers,
    by_role,
    cue_letters,
    numbers,
)
from .output import JsonFlag, print_json, print_records, reporting, say

app = Typer(help="Import, divide, inspect and export data sets.", no_args_is_help=True)
app.add_typer(importing.app, name="import")

Part = Annotated[
    str | None,
    Option(
        metavar="10%|SCENE,...", help="Training scenes to hold out, or the end of a lone recording."
    ),
]
OnlySplit = Annotated[str | None, Option(help="By default, all frames.")]


@app.command()
def info(dataset: DatasetArgument, json: JsonFlag = False) -> None:
    """List sequences, splits and cues with their sizes, and show how depth is spread."""
    from ..workflows.describe import describe_dataset

    description = describe_dataset(dataset)
    if json:
        print_json(description)
        return
    for row in description["depth"]:
        row[""] = "#" * round(40 * row["share"])
    for title, rows in description.items():
        print_records(title.capitalize(), rows)


@app.command()
def show(
    dataset: DatasetArgument,
    out: Annotated[Path, Option(help="A .png for a contact sheet, an .mp4 for a video.")] = Path(
        "sheet.png"
    ),
    split: OnlySplit = None,
    sequence: Annotated[
        str | None, Option(help="By default all, or for a video the first.")
    ] = None,
    cues: Annotated[str, Option(help="Extracted cues to show too, by letter.")] = "",
    frames: Annotated[int, Option(min=1, max=200, help="Rows of the sheet.")] = 8,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw frames beside their depth, on one metric scale, and their cues."""
    from ..workflows.show import show_dataset

    with reporting() as report:
        show_dataset(
            dataset,
            out,
            split=split,
            sequence=sequence,
            cues=cue_letters(cues),
            count=frames,
            overwrite=overwrite,
            report=report,
        )
    say(f"Wrote {out}.")


@app.command()
def split(
    dataset: DatasetArgument,
    standard: Standard = None,
    train_list: TrainList = None,
    val_list: ValList = None,
    test_list: TestList = None,
    val: Part = None,
    test: Part = None,
    subsets: Annotated[
        str, Option(metavar="10,25", help="Nested percentages of train, as train-10 and so on.")
    ] = "",
    seed: Annotated[int, Option(help="For the choice of scenes and subsets.")] = 0,
    name: Annotated[
        str | None, Option(help="Make NAME-train and so on, beside the others.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Replace splits of the same name.")] = False,
    drop_copies: importing.DropCopies = False,
    json: JsonFlag = False,
) -> None:
    """Apply a standard split or lists, hold out scenes or blocks, or make subsets."""
    from ..datasets import open_dataset
    from ..datasets.splitting.make_splits import make_splits
    from ..workflows.describe import describe_splits

    with reporting() as report:
        make_splits(
            dataset,
            standard=standard,
            lists=by_role(train_list, val_list, test_list),
            hold_out=by_role(None, val, test),
            subsets=numbers(subsets.replace("%", ""), "--subsets"),
            name=name,
            seed=seed,
            replace=replace,
            drop_copies=drop_copies,
            report=report,
        )
    splits = describe_splits(open_dataset(dataset))
    print_json(splits) if json else print_records("Splits", splits)


@app.command()
def verify(
    dataset: DatasetArgument,
    repair: Annotated[
        bool, Option("--repair", help="Mark damaged shards to be redone; drop half-done imports.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Find damaged and unfinished shards, of frames and of cues."""
    from ..workflows.maintenance import verify_dataset

    with reporting() as report:
        result = asdict(verify_dataset(dataset, repair, report))
    print_json(result) if json else print_records("Faults", result["faults"])
    if result["faults"]:
        must_repair = not repair and any(each["kind"] == "damaged" for each in result["faults"])
        raise DepthcueError(
            f"{dataset} has {len(result['faults'])} faults.",
            "Add --repair. " * must_repair + "Then run the commands that wrote them again.",
        )
    say(f"All {result['shards']} shards are whole.")


@app.command()
def merge(
    sources: Annotated[list[str], Argument(help="The data sets to copy.")],
    out: Annotated[str, Option(help="The data set to make or add to.")],
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Copy data sets, with their splits and cues, into one. The same command resumes."""
    from ..core.cluster import Cluster
    from ..workflows.maintenance import merge_datasets

    with reporting() as report:
        frames = merge_datasets([*sources], out, Cluster(scheduler, workers), report)
    say(f"{out} holds {frames} frames.")


@app.command()
def export(
    dataset: DatasetArgument,
    out: Annotated[Path, Option(help="A new or empty folder.")],
    form: Annotated[
        str, Option("--format", help="kitti for PNGs with BTS lists, or ply for point clouds.")
    ] = "kitti",
    split: OnlySplit = None,
    every: Annotated[int, Option(min=1, help="Take one frame in so many.")] = 1,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Write frames for other tools, in a layout that imports again. The same command resumes."""
    from ..core.cluster import Cluster
    from ..datasets.export import export_dataset

    with reporting() as report:
        frames = export_dataset(
            dataset, out, form, split, every, Cluster(scheduler, workers), report
        )
    say(f"{out} holds {frames} frames.")
