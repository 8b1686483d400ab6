"""The commands that use a trained model."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .options import (
    DatasetArgument,
    Device,
    Flip,
    MetresFromSize,
    ModelArgument,
    Overwrite,
    Plugins,
    RunArgument,
    Sizes,
    SizeSegmenter,
    numbers,
)
from .output import (
    JsonFlag,
    print_json,
    print_table,
    reporting,
    say,
)
from .sizes import print_scales, warn_of_scales

if TYPE_CHECKING:
    from ..workflows.prediction import PredictionRecord

_SHOWN_FILES = 20


def predict(
    model: ModelArgument,
    source: Annotated[Path, Argument(help="An image, a folder of images, or a video.")],
    out: Annotated[Path, Option(help="The folder to write the results to.")],
    focal: Annotated[
        float | None, Option(help="The focal length in pixels. By default, it is read from EXIF.")
    ] = None,
    fov: Annotated[
        float | None, Option(help="The horizontal field of view in degrees, instead of --focal.")
    ] = None,
    depth_scale: Annotated[
        float | None,
        Option(
            help="The units per metre of the depth PNG. Use 1000 for millimetres, as ROS and "
            "Open3D expect."
        ),
    ] = None,
    npy: Annotated[
        bool, Option("--npy", help="Write float32 metres as .npy instead of PNG.")
    ] = False,
    cloud: Annotated[bool, Option("--cloud", help="Also write a point cloud as PLY.")] = False,
    flip: Flip = False,
    metres_from_size: MetresFromSize = False,
    sizes: Sizes = None,
    segmenter: SizeSegmenter = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Predict depth for images or a video.

    Each image gets a 16-bit depth PNG, normally with 256 units per metre, and a coloured picture.
    """
    from ..core.depth_files import PNG_UNITS
    from ..workflows.prediction import PredictOptions, predict_files

    options = PredictOptions(
        focal, fov, npy, cloud, flip, depth_scale, metres_from_size, sizes, segmenter
    )
    with reporting() as report:
        results = predict_files(model, source, out, options, overwrite, device, report)
    is_metric, is_from_size = results[0].is_metric, bool(results[0].from_size)
    if json:
        print_json([_plain(each) for each in results])
    elif is_from_size:
        print_scales(results, _SHOWN_FILES)
    else:
        rows = [(e.depth, e.median, e.focal, e.focal_source) for e in results[:_SHOWN_FILES]]
        header = [
            "depth",
            f"median {'metres' if is_metric else 'relative'}",
            "focal",
            "source of focal length",
        ]
        print_table(f"Images predicted: {len(results)}", header, rows)
    if unusual := [
        e for e in results if e.units_per_metre != (1 if npy else depth_scale or PNG_UNITS)
    ]:
        say(
            f"The depth range of {len(unusual)} images does not suit the usual {PNG_UNITS} units "
            f"per metre, so {unusual[0].depth} uses {unusual[0].units_per_metre:g}. The "
            ".depth.json beside each file records its scale."
        )
    if is_from_size:
        warn_of_scales(results)
    elif not is_metric:
        say(
            "The depth is relative and has no unit. `depthcue calibrate` can give it a real scale, "
            "and --metres-from-size can estimate one."
        )
    elif assumed := sum("ASSUMED" in each.focal_source for each in results):
        say(
            f"The focal length of {assumed} of {len(results)} images is unknown and was ASSUMED. "
            "If it is wrong, the depth is off by the same factor. Pass --focal or --fov to set "
            "it."
        )


def _plain(record: PredictionRecord) -> dict[str, Any]:
    median = "median_metres" if record.is_metric else "median_relative"
    names = {"median": median, "focal_source": "assumed"}
    return {names.get(key, key): value for key, value in asdict(record).items()}


def calibrate(
    model: ModelArgument,
    dataset: DatasetArgument,
    out: Annotated[Path, Option(help="The folder to save the calibrated run in.")],
    split: Annotated[str, Option(help="The training split to take frames from.")] = "train",
    frames: Annotated[
        int, Option(min=1, max=1000, help="The largest number of frames to use.")
    ] = 32,
    plugins: Plugins = None,
    device: Device = None,
    json: JsonFlag = False,
) -> None:
    """Make any model predict metres, using a few frames with measured depth."""
    from ..workflows.calibration import calibrate

    with reporting() as report:
        fit = calibrate(model, dataset, out, split, frames, device, report)
    for warning in fit.warnings:
        say(warning)
    if json:
        return print_json(asdict(fit))
    title = (
        f"Wrote {out}: metres = {fit.factor:.4g} x depth^{fit.power:.3g}, from {fit.frames} frames"
    )
    rows = [
        ("before", fit.abs_rel_before),
        ("after, on frames left out of the fit", fit.abs_rel_after),
        ("a constant depth", fit.abs_rel_constant),
    ]
    print_table(title, ["", "AbsRel"], rows)


def export(
    run: RunArgument,
    onnx: Annotated[Path, Option(help="The ONNX file to write.")],
    size: Annotated[
        str | None,
        Option(metavar="WIDTHxHEIGHT", help="Export for this fixed image size only."),
    ] = None,
    int8: Annotated[
        bool,
        Option("--int8", help="Quantise to 8-bit weights, which are smaller and faster on a CPU."),
    ] = False,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    json: JsonFlag = False,
) -> None:
    """Export a run as one ONNX graph from image to depth, and check it against `predict`."""
    from ..models import load_model
    from ..models.onnx.export import export_onnx

    sides = (
        [round(side) for side in numbers(size.lower().replace("x", ","), "--size", 2)]
        if size
        else None
    )
    model = load_model(run, "cpu")
    if note := model.card.unfinished_note(run):
        say(note)
    exported = export_onnx(model, onnx, (sides[1], sides[0]) if sides else None, overwrite, int8)
    facts = asdict(exported)
    if json:
        return print_json(facts)
    facts |= {"checked_at": ", ".join(exported.checked_at)}
    facts |= {"largest_difference": f"{exported.largest_difference:.2%}"}
    print_table(f"Wrote {onnx}", ["", ""], [(k.replace("_", " "), v) for k, v in facts.items()])
