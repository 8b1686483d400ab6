"""`depthcue dataset import`."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from .options import (
    DatasetArgument,
    Scheduler,
    Standard,
    TestList,
    TrainList,
    ValList,
    Workers,
    by_role,
    numbers,
)
from .output import JsonFlag, print_json, print_table, reporting, say

app = Typer(help="Copy frames into a data set. The same command resumes.", no_args_is_help=True)

DepthFolder = Annotated[Path | None, Option(help="The folder of depth, if it is another.")]
_SCENES_SHOWN = 12


@app.command()
def kitti(
    raw: Annotated[
        Path, Argument(help="Raw drives, val_selection_cropped, or the object benchmark.")
    ],
    dataset: DatasetArgument,
    depth: DepthFolder = None,
    ground_truth: Annotated[
        str | None,
        Option(
            help="annotated, the default for drives; lidar, the default for the object benchmark; "
            "or lidar-classic, as monodepth2 projects it."
        ),
    ] = None,
    standard: Standard = None,
    train_list: TrainList = None,
    val_list: ValList = None,
    test_list: TestList = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """KITTI's colour cameras. A complete copy gets Eigen's split; any other, whole drives."""
    from ..datasets.importers import import_kitti

    lists = by_role(train_list, val_list, test_list)
    importer = partial(import_kitti, raw, dataset, depth, ground_truth)
    _run(importer, scheduler, workers, json, standard=standard, lists=lists)


@app.command()
def nyu(
    source: Annotated[
        Path, Argument(help="BTS's, DenseDepth's or FastDepth's folder, or the .mat.")
    ],
    dataset: DatasetArgument,
    splits: Annotated[Path | None, Option(help="splits.mat, if it is not beside the .mat.")] = None,
    filled: Annotated[bool, Option("--filled", help="Take the .mat's inpainted depth.")] = False,
    standard: Standard = None,
    train_list: TrainList = None,
    val_list: ValList = None,
    test_list: TestList = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """NYU Depth v2, divided into its official training and test rooms."""
    from ..datasets.importers import import_nyu

    lists = by_role(train_list, val_list, test_list)
    importer = partial(import_nyu, source, dataset, splits_file=splits, filled=filled)
    _run(importer, scheduler, workers, json, standard=standard, lists=lists)


@app.command()
def vkitti2(
    source: Annotated[Path, Argument(help="The folder that holds Scene01 and the others.")],
    dataset: DatasetArgument,
    depth: DepthFolder = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Virtual KITTI 2. Whole scenes are held out, with all their variants."""
    from ..datasets.importers import import_vkitti2

    _run(partial(import_vkitti2, source, dataset, depth), scheduler, workers, json)


@app.command()
def middlebury(
    source: Annotated[Path, Argument(help="A scene's folder, or a folder of scenes.")],
    dataset: DatasetArgument,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Middlebury's stereo scenes, with depth from their disparity. All are for testing."""
    from ..datasets.importers import import_middlebury

    _run(partial(import_middlebury, source, dataset), scheduler, workers, json)


@app.command()
def folder(
    source: Annotated[
        Path, Argument(help="A folder of images, with or without depth, or a video.")
    ],
    dataset: DatasetArgument,
    depth: DepthFolder = None,
    depth_scale: Annotated[
        str | None,
        Option(
            metavar="UNITS|unknown",
            help="Units per metre, such as 1000 for mm; or unknown, if each map has its own scale.",
        ),
    ] = None,
    listing: Annotated[
        Path | None, Option("--list", help="A file with an image and its depth on each line.")
    ] = None,
    sky: Annotated[float | None, Option(help="Stored values from this one on are sky.")] = None,
    intrinsics: Annotated[str | None, Option(metavar="FX,FY,CX,CY", help="In pixels.")] = None,
    fov: Annotated[
        float | None, Option(help="Or the horizontal field of view, in degrees.")
    ] = None,
    baseline: Annotated[float | None, Option(help="In metres, if the maps hold disparity.")] = None,
    disparity_offset: Annotated[float, Option(help="Pixels to add to it: Middlebury's doffs.")] = 0,
    protocol: Annotated[
        str, Option(help="Such as nyu: it gives the frames their valid window and usual protocol.")
    ] = "full",
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Your own images, with depth as 16-bit PNG, npy, PFM, EXR or TIFF."""
    from ..core.geometry import Intrinsics
    from ..datasets.importers import FolderSettings, import_folder

    camera = Intrinsics(*numbers(intrinsics, "--intrinsics", count=4)) if intrinsics else None
    scale: Any = depth_scale and depth_scale.strip().lower()
    if scale not in (None, "unknown"):
        (scale,) = numbers(scale, "--depth-scale", count=1)
    settings = FolderSettings(
        depth, listing, scale, sky, baseline, disparity_offset, camera, fov, protocol
    )
    _run(partial(import_folder, source, dataset, settings), scheduler, workers, json)


def _run(
    importer: Callable[..., Any],
    scheduler: str | None,
    workers: int | None,
    json: bool,
    **lists: Any,
) -> None:
    from ..core.cluster import Cluster
    from ..datasets.importers import Options

    with reporting() as report:
        imported = importer(
            options=Options(cluster=Cluster(scheduler, workers), report=report, **lists)
        )
    if json:
        print_json(asdict(imported))
    else:
        print_table(
            f"{imported.frames} frames, {imported.frames_with_depth} with depth "
            f"({imported.ground_truth})",
            ["split", "scenes"],
            [
                (
                    split,
                    "\n".join(scenes)
                    if len(scenes) <= _SCENES_SHOWN or split != "train"
                    else len(scenes),
                )
                for split, scenes in imported.scenes.items()
            ],
        )
    if list(imported.scenes) == ["train"]:
        say("Nothing new was held out: a test split needs a second scene with depth.")
