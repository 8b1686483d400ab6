"""`depthcue dataset import`."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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

if TYPE_CHECKING:
    from ..core.geometry import Intrinsics

app = Typer(
    help="Import images and depth into a data set. If an import is interrupted, run it again to "
    "resume.",
    no_args_is_help=True,
)

DepthFolder = Annotated[
    Path | None, Option(help="The folder of depth maps, if they are not beside the images.")
]
IntrinsicsText = Annotated[
    str | None,
    Option(
        metavar="FX,FY,CX,CY",
        help="The camera's focal lengths and principal point, in pixels. By default, they "
        "are read from the files.",
    ),
]
Fov = Annotated[
    float | None, Option(help="The horizontal field of view in degrees, in place of --intrinsics.")
]
Poses = Annotated[
    bool, Option(help="Read the camera poses beside the frames, and check them against the depth.")
]
DropCopies = Annotated[
    bool,
    Option(
        "--drop-copies", help="Leave frames out of val and test if they look like training frames."
    ),
]
_SCENES_SHOWN = 2


@app.command()
def kitti(
    raw: Annotated[
        Path,
        Argument(
            help="The folder of the raw drives, val_selection_cropped or the object benchmark."
        ),
    ],
    dataset: DatasetArgument,
    depth: DepthFolder = None,
    ground_truth: Annotated[
        str | None,
        Option(
            help="The source of depth: annotated (the default for drives), lidar (the default "
            "for the object benchmark) or lidar-classic (as monodepth2 projects it)."
        ),
    ] = None,
    standard: Standard = None,
    train_list: TrainList = None,
    val_list: ValList = None,
    test_list: TestList = None,
    drop_copies: DropCopies = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Import KITTI. A complete copy gets the Eigen split, and a partial one is split by drive."""
    from ..datasets.importers import import_kitti

    lists = by_role(train_list, val_list, test_list)
    importer = partial(import_kitti, raw, dataset, depth, ground_truth)
    _run(importer, scheduler, workers, json, drop_copies, standard=standard, lists=lists)


@app.command()
def nyu(
    source: Annotated[
        Path,
        Argument(
            help="The folder in BTS's, DenseDepth's or FastDepth's layout, or the labeled .mat "
            "file."
        ),
    ],
    dataset: DatasetArgument,
    splits: Annotated[
        Path | None,
        Option(help="The path of splits.mat, if it is not beside the labeled .mat file."),
    ] = None,
    filled: Annotated[
        bool,
        Option("--filled", help="Use the .mat file's inpainted depth instead of the raw depth."),
    ] = False,
    standard: Standard = None,
    train_list: TrainList = None,
    val_list: ValList = None,
    test_list: TestList = None,
    drop_copies: DropCopies = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Import NYU Depth v2, with its official split into training and test rooms."""
    from ..datasets.importers import import_nyu

    lists = by_role(train_list, val_list, test_list)
    importer = partial(import_nyu, source, dataset, splits_file=splits, filled=filled)
    _run(importer, scheduler, workers, json, drop_copies, standard=standard, lists=lists)


@app.command()
def vkitti2(
    source: Annotated[Path, Argument(help="The folder that holds Scene01 and the others.")],
    dataset: DatasetArgument,
    depth: DepthFolder = None,
    drop_copies: DropCopies = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Import Virtual KITTI 2. Whole scenes are held out, with all their variants."""
    from ..datasets.importers import import_vkitti2

    _run(partial(import_vkitti2, source, dataset, depth), scheduler, workers, json, drop_copies)


@app.command()
def middlebury(
    source: Annotated[Path, Argument(help="A scene's folder, or a folder of scenes.")],
    dataset: DatasetArgument,
    drop_copies: DropCopies = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Import Middlebury's stereo scenes as test frames, with depth computed from disparity."""
    from ..datasets.importers import import_middlebury

    _run(partial(import_middlebury, source, dataset), scheduler, workers, json, drop_copies)


def _add_layout(name: str, summary: str) -> None:
    @app.command(name, help=summary)
    def command(
        source: Annotated[Path, Argument(help="The folder to import, or any of its subfolders.")],
        dataset: DatasetArgument,
        intrinsics: IntrinsicsText = None,
        fov: Fov = None,
        poses: Poses = True,
        drop_copies: DropCopies = False,
        scheduler: Scheduler = None,
        workers: Workers = None,
        json: JsonFlag = False,
    ) -> None:
        from ..datasets.importers import FolderSettings, import_folder, import_layout

        settings = FolderSettings(intrinsics=_camera(intrinsics), fov=fov, poses=poses)
        if name == "carla":  # CARLA has no folder layout, only a depth encoding
            importer = partial(import_folder, source, dataset, replace(settings, encoding=name))
        else:
            importer = partial(import_layout, name, source, dataset, settings)
        _run(importer, scheduler, workers, json, drop_copies)


for _name, _summary in {
    "tartanair": "Import TartanAir 1 or 2, with poses. Whole environments are held out.",
    "sunrgbd": "Import SUN RGB-D's raw depth, with each frame's intrinsics.",
    "hypersim": "Import Hypersim, with planar depth, each scene's intrinsics, and poses.",
    "diode": (
        "Import DIODE, with its validity masks applied. Its val folder becomes the test split."
    ),
    "ibims": "Import iBims-1 as test frames, with its validity masks applied.",
    "movie-render-queue": "Import Unreal Engine's EXR renders that have the WorldDepth pass.",
    "airsim": "Import AirSim recordings that have DepthPlanar or DepthPerspective images.",
    "carla": "Import images with CARLA's raw depth PNGs.",
    "stray-scanner": "Import iPhone video and lidar depth from the Stray Scanner app.",
    "record3d": "Import iPhone frames and lidar depth from Record3D's EXR + JPG export.",
    "polycam": "Import iPhone frames and lidar depth from Polycam's raw data export.",
}.items():
    _add_layout(_name, _summary)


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
            help="The depth files' units per metre, such as 1000 for millimetres. Use unknown if "
            "each map is only correct up to its own scale factor.",
        ),
    ] = None,
    listing: Annotated[
        Path | None,
        Option(
            "--list", help="A text file with the paths of an image and its depth map on each line."
        ),
    ] = None,
    sky: Annotated[
        float | None,
        Option(help="Treat stored values at or above this one as sky, such as 65535 or inf."),
    ] = None,
    holes: Annotated[
        float | None, Option(help="Treat stored values at or above this one as missing depth.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        Option(
            min=0,
            help="Discard depth whose confidence is below this. With 0, masks are ignored too.",
        ),
    ] = None,
    radial: Annotated[
        bool,
        Option(
            "--radial", help="The maps hold distance along the ray. Convert it to planar depth."
        ),
    ] = False,
    encoding: Annotated[
        str | None,
        Option(help="How the depth files are encoded: carla, airsim, float16 or sunrgbd."),
    ] = None,
    intrinsics: IntrinsicsText = None,
    fov: Fov = None,
    poses: Poses = True,
    baseline: Annotated[
        float | None, Option(help="The stereo baseline in metres, if the maps hold disparity.")
    ] = None,
    disparity_offset: Annotated[
        float, Option(help="Pixels to add to each disparity, like Middlebury's doffs.")
    ] = 0,
    protocol: Annotated[
        str,
        Option(
            help="The default evaluation protocol for these frames. With nyu, their white border "
            "is also left out of training."
        ),
    ] = "full",
    drop_copies: DropCopies = False,
    allow_alike: Annotated[
        bool,
        Option(
            "--allow-alike",
            help="Do not treat these frames as duplicates of each other, even if they look "
            "alike, as with a fixed camera.",
        ),
    ] = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Import your own images or video, with any depth, intrinsics and poses beside them.

    A folder in one of the other importers' layouts, except KITTI's and NYU's, is recognised.
    """
    from ..datasets.importers import FolderSettings, import_folder

    scale: Any = depth_scale and depth_scale.strip().lower()
    if scale not in (None, "unknown"):
        (scale,) = numbers(scale, "--depth-scale", count=1)
    settings = FolderSettings(
        depth=depth,
        listing=listing,
        depth_scale=scale,
        sky=sky,
        baseline=baseline,
        disparity_offset=disparity_offset,
        intrinsics=_camera(intrinsics),
        fov=fov,
        protocol=protocol,
        holes=holes,
        radial=radial,
        min_confidence=min_confidence,
        encoding=encoding and encoding.lower(),
        poses=poses,
    )
    importer = partial(import_folder, source, dataset, settings)
    _run(importer, scheduler, workers, json, drop_copies, allow_alike=allow_alike)


def _camera(text: str | None) -> Intrinsics | None:
    from ..core.geometry import Intrinsics

    return Intrinsics(*numbers(text, "--intrinsics", count=4)) if text else None


def _run(
    importer: Callable[..., Any],
    scheduler: str | None,
    workers: int | None,
    json: bool,
    drop_copies: bool,
    **others: Any,
) -> None:
    from ..core.cluster import Cluster
    from ..datasets.importers import ImportOptions

    with reporting() as report:
        cluster = Cluster(scheduler, workers)
        options = ImportOptions(cluster=cluster, report=report, drop_copies=drop_copies, **others)
        imported = importer(options=options)
    if json:
        print_json(asdict(imported))
    else:
        print_table(
            f"{imported.frames} frames, {imported.frames_with_depth} with depth "
            f"({imported.ground_truth})",
            ["split", "frames", "scenes", "example scenes"],
            [
                (
                    split,
                    imported.split_frames[split],
                    len(scenes),
                    ", ".join(scenes[:_SCENES_SHOWN]),
                )
                for split, scenes in imported.scenes.items()
            ],
        )
    if list(imported.scenes) == ["train"]:
        say(
            "All these frames are in the train split. Run `depthcue dataset split` to hold some "
            "out."
        )
