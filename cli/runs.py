"""The commands that use a finished run."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import (
    Device,
    Flip,
    Overwrite,
    Plugins,
    RunArgument,
    numbers,
)
from .output import (
    JsonFlag,
    print_json,
    print_records,
    print_table,
    reporting,
    say,
)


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

    wanted = Wanted(focal, fov, npy, cloud, flip)
    with reporting() as report:
        results = predict_files(run, source, out, wanted, overwrite, device, report)
    median = "median_metres" if results[0].is_metric else "median_relative"
    if json:
        print_json(
            [{median if k == "median" else k: v for k, v in asdict(e).items()} for e in results]
        )
    else:
        rows = [(each.depth, each.median, each.focal) for each in results[:20]]
        header = ["depth", median.replace("_", " "), "focal"]
        print_table(f"Predicted {len(results)} images", header, rows)
    if not results[0].is_metric:
        return say("The depth is relative: this model learned it only up to a scale.")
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

    sides = (
        [round(side) for side in numbers(size.lower().replace("x", ","), "--size", 2)]
        if size
        else None
    )
    exported = export_onnx(
        load_model(run, "cpu"), onnx, (sides[1], sides[0]) if sides else None, overwrite
    )
    print_json(asdict(exported)) if json else print_records(f"Wrote {onnx}", [asdict(exported)])
