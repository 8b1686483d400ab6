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

app = Typer(help="Import, split, inspect and export data sets.", no_args_is_help=True)
app.add_typer(importing.app, name="import")

HoldOut = Annotated[
    str | None,
    Option(
        metavar="10%|SCENE,...",
        help="Hold out this share of the training scenes, or these scenes. With too few "
        "scenes, the end of each recording is held out.",
    ),
]
OnlySplit = Annotated[str | None, Option(help="Use only this split. The default is all frames.")]


@app.command()
def info(dataset: DatasetArgument, json: JsonFlag = False) -> None:
    """List a data set's sequences, splits and cues, and show a histogram of its depth."""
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
    out: Annotated[
        Path, Option(help="The file to write: a .png for a contact sheet, or an .mp4 for a video.")
    ] = Path("sheet.png"),
    split: OnlySplit = None,
    sequence: Annotated[
        str | None, Option(help="Show only this sequence. A video shows the first one by default.")
    ] = None,
    cues: Annotated[
        str, Option(help="The letters of extracted cues to show as well, such as RF.")
    ] = "",
    frames: Annotated[
        int, Option(min=1, max=200, help="The number of frames in the contact sheet.")
    ] = 8,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw frames beside their depth and cues, with one colour scale for all frames."""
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
    val: HoldOut = None,
    test: HoldOut = None,
    subsets: Annotated[
        str,
        Option(
            metavar="10,25",
            help="Add nested random subsets of train with these percentages, named train-10 and "
            "so on.",
        ),
    ] = "",
    seed: Annotated[int, Option(help="The random seed for choosing scenes and subsets.")] = 0,
    name: Annotated[
        str | None,
        Option(
            help="Keep the existing splits, and name the new ones NAME-train, NAME-val and "
            "NAME-test."
        ),
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Allow existing splits to be replaced.")
    ] = False,
    drop_copies: importing.DropCopies = False,
    json: JsonFlag = False,
) -> None:
    """Make train, val and test splits, from a standard, from lists or by holding out scenes."""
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
        bool,
        Option(
            "--repair",
            help="Mark damaged shards to be written again, and delete unfinished imports.",
        ),
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Check every checksum, and list the damaged and unfinished shards of frames and cues."""
    from ..workflows.maintenance import verify_dataset

    with reporting() as report:
        result = asdict(verify_dataset(dataset, repair, report))
    print_json(result) if json else print_records("Faults", result["faults"])
    if result["faults"]:
        must_repair = not repair and any(each["kind"] == "damaged" for each in result["faults"])
        raise DepthcueError(
            f"{dataset} has {len(result['faults'])} faults.",
            "Run this command again with --repair. " * must_repair
            + "To restore the shards, repeat the import, capture or extraction that wrote them.",
        )
    say(f"All {result['shards']} shards are intact.")


@app.command()
def merge(
    sources: Annotated[list[str], Argument(help="The data sets to copy.")],
    out: Annotated[str, Option(help="The data set to create or add to.")],
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Merge data sets, with their splits and cues. If it is interrupted, run it again to resume."""
    from ..core.cluster import Cluster
    from ..workflows.maintenance import merge_datasets

    with reporting() as report:
        frames = merge_datasets([*sources], out, Cluster(scheduler, workers), report)
    say(f"{out} holds {frames} frames.")


@app.command()
def export(
    dataset: DatasetArgument,
    out: Annotated[
        Path, Option(help="The folder to write. It must be new, empty or an unfinished export.")
    ],
    form: Annotated[
        str,
        Option(
            "--format",
            help="The format: kitti for PNG files with BTS's split lists, or ply for point clouds.",
        ),
    ] = "kitti",
    split: OnlySplit = None,
    every: Annotated[int, Option(min=1, help="Export only every Nth frame of each sequence.")] = 1,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Export frames as PNG files or point clouds. If it is interrupted, run it again to resume."""
    from ..core.cluster import Cluster
    from ..datasets.export import export_dataset

    with reporting() as report:
        frames = export_dataset(
            dataset, out, form, split, every, Cluster(scheduler, workers), report
        )
    say(f"{out} holds {frames} frames.")
