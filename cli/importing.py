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

app = Typer(help="Copy frames into a data set. The same command resumes.", no_args_is_help=True)

DepthFolder = Annotated[Path | None, Option(help="The folder of depth, if it is another.")]
IntrinsicsText = Annotated[
    str | None,
    Option(metavar="FX,FY,CX,CY", help="In pixels. By default, as the files state them."),
]
Fov = Annotated[float | None, Option(help="Or the horizontal field of view, in degrees.")]
Poses = Annotated[bool, Option(help="Read the poses that lie beside the frames, and check them.")]
DropCopies = Annotated[
    bool,
    Option("--drop-copies", help="Leave out held-out frames that look like training frames."),
]
_SCENES_SHOWN = 2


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
    drop_copies: DropCopies = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """KITTI's colour cameras. A complete copy gets Eigen's split; any other, whole drives."""
    from ..datasets.importers import import_kitti

    lists = by_role(train_list, val_list, test_list)
    importer = partial(import_kitti, raw, dataset, depth, ground_truth)
    _run(importer, scheduler, workers, json, drop_copies, standard=standard, lists=lists)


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
    drop_copies: DropCopies = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """NYU Depth v2, divided into its official training and test rooms."""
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
    """Virtual KITTI 2. Whole scenes are held out, with all their variants."""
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
    """Middlebury's stereo scenes, with depth from their disparity. All are for testing."""
    from ..datasets.importers import import_middlebury

    _run(partial(import_middlebury, source, dataset), scheduler, workers, json, drop_copies)


def _add_layout(name: str, summary: str) -> None:
    @app.command(name, help=summary)
    def command(
        source: Annotated[Path, Argument(help="Its folder, or any part of it.")],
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
        if name == "carla":  # it has no folders of its own, only its way to pack depth
            importer = partial(import_folder, source, dataset, replace(settings, encoding=name))
        else:
            importer = partial(import_layout, name, source, dataset, settings)
        _run(importer, scheduler, workers, json, drop_copies)


for _name, _summary in {
    "tartanair": "TartanAir 1 or 2, with poses. Whole environments are held out.",
    "sunrgbd": "SUN RGB-D's raw depth, with each frame's camera.",
    "hypersim": "Hypersim, with planar depth, each scene's camera, and poses.",
    "diode": "DIODE, masked. Its val folder becomes the split test.",
    "ibims": "iBims-1, masked. All frames are for testing.",
    "movie-render-queue": "EXR files from Unreal Engine, with the pass WorldDepth.",
    "airsim": "AirSim's recordings, with DepthPlanar or DepthPerspective.",
    "carla": "Images beside CARLA's raw depth PNGs.",
    "stray-scanner": "An iPhone's video and lidar, as that app records them.",
    "record3d": "An iPhone's frames and lidar, as that app's EXR + JPG sequence.",
    "polycam": "An iPhone's frames and lidar, as that app's raw data.",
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
            help="Units per metre, such as 1000 for mm; or unknown, if each map has its own scale.",
        ),
    ] = None,
    listing: Annotated[
        Path | None, Option("--list", help="A file with an image and its depth on each line.")
    ] = None,
    sky: Annotated[
        float | None, Option(help="Stored values from this one on are sky, such as 65535 or inf.")
    ] = None,
    holes: Annotated[
        float | None, Option(help="Stored values from this one on are no measurement.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        Option(min=0, help="Depth below this confidence becomes a hole. 0 also ignores masks."),
    ] = None,
    radial: Annotated[
        bool, Option("--radial", help="The maps hold distance along the ray, not planar depth.")
    ] = False,
    encoding: Annotated[
        str | None, Option(help="For packed depth: carla, airsim, float16 or sunrgbd.")
    ] = None,
    intrinsics: IntrinsicsText = None,
    fov: Fov = None,
    poses: Poses = True,
    baseline: Annotated[float | None, Option(help="In metres, if the maps hold disparity.")] = None,
    disparity_offset: Annotated[float, Option(help="Pixels to add to it: Middlebury's doffs.")] = 0,
    protocol: Annotated[
        str, Option(help="Such as nyu: it gives the frames their valid window and usual protocol.")
    ] = "full",
    drop_copies: DropCopies = False,
    allow_alike: Annotated[
        bool,
        Option("--allow-alike", help="These frames are no copies, though they may look alike."),
    ] = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Your own recording, with its depth, cameras and poses. Known layouts are recognised."""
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
            ["split", "frames", "scenes", "such as"],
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
        say("All these frames are for training. `depthcue dataset split` holds some out.")
