"""Exporting a run to ONNX, and checking that the graph agrees with the PyTorch model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from matplotlib import cbook

from ...core.arrays import Size
from ...core.errors import DepthcueError, first_line
from ...core.files import atomic_write, refuse_existing
from ...core.images import read_rgb, resize
from ..model import Model
from .editing import add_metadata, assume_cameras, save_quantised
from .runtime import OnnxModel
from .tracing import trace

_TOLERANCE, _INT8_TOLERANCE = 0.005, 0.05
_LONGEST_SIDE = 8192
_CHECKED_SIZES = (480, 640), (375, 1242), (721, 405), (61, 97)


@dataclass(frozen=True)
class ExportResult:
    """A summary of an exported file."""

    image: str  # "any size", or the fixed size as WIDTHxHEIGHT
    output: str
    megabytes: float
    checked_at: list[str]
    largest_difference: float  # the mean relative difference from PyTorch, at the worst size


def export_onnx(
    model: Model,
    path: Path,
    size: Size | None = None,
    overwrite: bool = False,
    int8: bool = False,
) -> ExportResult:
    """Export a model to an ONNX file, which is kept only if it agrees with `predict`.

    Args:
        model: A model on the CPU that needs no cues computed outside its network.
        path: The file to write.
        size: A fixed image size as (height, width). By default the graph takes any size or, if the
            architecture cannot do that, the size of the training frames.
        overwrite: Replace an existing file.
        int8: Quantise the linear layers to 8 bits.
    """
    refuse_existing(path, overwrite=overwrite)
    if letters := "".join(cue.letter for cue in model.inputs.cues):
        raise DepthcueError(
            f"This run needs the cues {letters}, which are computed outside its network and "
            "cannot be exported with it.",
            "Train on the image alone, or with live cues: run `cues fit live`, then `train "
            "--live`.",
        )
    if size and not 0 < min(size) <= max(size) <= _LONGEST_SIDE:
        raise DepthcueError(
            f"--size {size[1]}x{size[0]} is out of range.",
            f"Pass a width and height from 1 to {_LONGEST_SIDE}.",
        )
    if not (model.architecture.exports_any_size or size):
        size = model.preprocessing.frame
    try:
        graph = trace(model, size)
    except torch.onnx.OnnxExporterError as error:
        raise DepthcueError(
            f"torch cannot export this network: {first_line(error.__cause__ or error)}",
            "Predict with the run itself, or remove the unsupported operation from the network.",
        ) from None
    assume_cameras(graph, model.preprocessing)
    add_metadata(graph, model.card, model.seen_frames())
    sizes = [size] if size else list(dict.fromkeys([model.preprocessing.frame, *_CHECKED_SIZES]))
    with atomic_write(path) as scratch:
        save_quantised(graph, scratch) if int8 else onnx.save(graph, scratch, "protobuf")
        difference = _largest_difference(model, OnnxModel(scratch, "cpu"), sizes)
        if not difference < (_INT8_TOLERANCE if int8 else _TOLERANCE):
            raise DepthcueError(
                f"The exported graph's depth differs from the run's by {difference:.1%}, so it "
                "was not saved.",
                "Leave out --int8." if int8 else "Pass your camera's image size as --size.",
            )
    names = [f"{columns}x{rows}" for rows, columns in sizes]
    image, megabytes = names[0] if size else "any size", path.stat().st_size / 1e6
    return ExportResult(image, graph.graph.output[0].name, megabytes, names, difference)


def _largest_difference(model: Model, exported: OnnxModel, sizes: list[Size]) -> float:
    photo = read_rgb(Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    differences = []
    for number, size in enumerate(sizes):
        rgb, focal = resize(photo, size), (0.6 + 0.2 * number) * size[1]
        ratios = exported.predict(rgb, focal) / model.predict(rgb, focal)
        # Clip, so that a few pixels that only one model calls sky do not dominate the mean.
        differences.append(np.abs(np.log(ratios)).clip(max=np.log(2)).mean())
    return float(np.max(differences))
