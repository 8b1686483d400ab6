"""The commands that make and use runs."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import (
    DatasetArgument,
    Device,
    Flip,
    Overwrite,
    Plugins,
    Protocol,
    RunArgument,
    numbers,
    with_plugins,
)
from .output import (
    JsonFlag,
    is_first_process,
    print_json,
    print_records,
    print_table,
    reporting,
    say,
)


def train(
    dataset: DatasetArgument,
    out: Annotated[Path, Option(help="The run's folder.")],
    model: Annotated[
        str | None,
        Option(help="pix2pix (the default), bts, adabins, binsformer, bfn, auty or auty-plain."),
    ] = None,
    inputs: Annotated[
        str | None, Option(help="I for the image (the default), and cues' letters.")
    ] = None,
    recipe: Annotated[
        str | None,
        Option(help="paper, kitti, nyu, small or FILE.toml. By default paper on CUDA, else small."),
    ] = None,
    steps: Annotated[int | None, Option(help="By default, as many as the recipe has.")] = None,
    seed: Annotated[int | None, Option(help="For weights, order and augmentation.")] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Change a setting, such as batch_size=8."),
    ] = None,
    split: Annotated[str, Option(help="The training frames, such as train-10.")] = "train",
    start_from: Annotated[
        Path | None, Option("--from", help="Fine-tune this run, with its network and cues.")
    ] = None,
    protocol: Protocol = None,
    compile: Annotated[bool, Option("--compile", help="Use torch.compile.")] = False,
    plugins: Plugins = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Train a depth network. Run the same command again to resume."""
    from .. import training
    from ..core.settings import parse_assignments
    from ..training.choosing import choose_recipe

    letters = with_plugins(inputs or "", plugins) or None
    flags = {name: value for name, value in [("steps", steps), ("seed", seed)] if value is not None}
    asked = flags | parse_assignments(changes or [])
    title, chosen = choose_recipe(dataset, split, model, recipe, asked, start_from, device)
    if is_first_process():
        say(title)
    with reporting() as report:
        trained = training.train(
            dataset,
            out,
            chosen,
            letters,
            split=split,
            start_from=start_from,
            protocol=protocol,
            device=device,
            compile=compile,
            report=report,
        )
    if is_first_process():
        print_json(asdict(trained)) if json else print_records(f"Saved {out}", [asdict(trained)])


def predict(
    run: RunArgument,
    source: Annotated[Path, Argument(help="An image, a folder of images, or a video.")],
    out: Annotated[Path, Option(help="The folder for the results.")],
    focal: Annotated[float | None, Option(help="In pixels. By default, from EXIF.")] = None,
    fov: Annotated[
        float | None, Option(help="Or the horizontal field of view, in degrees.")
    ] = None,
    npy: Annotated[bool, Option("--npy", help="Write float32 metres, not PNG.")] = False,
    cloud: Annotated[bool, Option("--cloud", help="Write a point cloud too, as PLY.")] = False,
    flip: Flip = False,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Write each image's depth as a 16-bit PNG (256 units a metre), and in colours."""
    from ..workflows.predict import Wanted, predict_files

    with_plugins("", plugins)
    wanted = Wanted(focal, fov, npy, cloud, flip)
    with reporting() as report:
        results = predict_files(run, source, out, wanted, overwrite, device, report)
    if json:
        print_json([asdict(each) for each in results])
    else:
        rows = [(each.depth, each.median_metres, each.focal) for each in results[:20]]
        print_table(f"Predicted {len(results)} images", ["depth", "median metres", "focal"], rows)
    for assumed in dict.fromkeys(each.assumed for each in results):
        fix = " If that is wrong, so are the metres: give --focal or --fov." * (
            "ASSUMED" in assumed
        )
        say(f"The focal length is {assumed}.{fix}")


def export(
    run: RunArgument,
    onnx: Annotated[Path, Option(help="The file to write.")],
    size: Annotated[
        str | None,
        Option(metavar="WIDTHxHEIGHT", help="By default, as it saw its training frames."),
    ] = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    json: JsonFlag = False,
) -> None:
    """Write the network, from image and cue channels to metres, and check it in onnxruntime."""
    from ..models import load_model
    from ..models.onnx_export import export_onnx

    with_plugins("", plugins)
    sides = (
        [round(side) for side in numbers(size.lower().replace("x", ","), "--size", 2)]
        if size
        else None
    )
    exported = export_onnx(
        load_model(run, "cpu"), onnx, (sides[1], sides[0]) if sides else None, overwrite
    )
    print_json(asdict(exported)) if json else print_records(f"Wrote {onnx}", [asdict(exported)])
