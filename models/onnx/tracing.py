"""Tracing a model's whole path from image to depth into one ONNX graph.

torch.export cannot reason about the arithmetic that derives the network's input size from the
image's. That arithmetic is therefore traced as a separate graph. It outputs two vectors whose
lengths are the chosen height and width, and the main graph reads their shapes.
"""

import json
import logging
import warnings
from typing import Any

import onnx
import torch
from onnx import compose
from PIL import Image
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional as F

from ...core.arrays import Size
from ..model import Model
from ..preprocessing import Preprocessing

# The graph value that holds `Preprocessing.focal_ratio`. Exported files are edited by this name.
FOCAL_RATIO = "camera/zoom"


def trace(model: Model, size: Size | None) -> onnx.ModelProto:
    """Trace for a fixed (height, width), or for any size if that is None.

    The graph's inputs are `image` (H x W x 3 uint8) and `focal` (one float32, in pixels).
    """
    image = torch.zeros(*size or (483, 709), 3, dtype=torch.uint8)
    camera, focal = _SizeAndFocalRatio(model.preprocessing, size), torch.tensor([500.0])
    sides = {} if size else {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    length = {} if size else {0: Dim.DYNAMIC}
    chosen = ["rows", "columns", "zoom"]
    first = _export(camera, (image, focal), (sides, {}), ["image", "focal"], chosen)
    second = _export(
        _ResizeAndPredict(model),
        (image, *camera(image, focal)),
        (sides, length, length, {}),
        ["image", *chosen],
        ["depth"],
    )
    first = compose.add_prefix(first, "camera/", rename_inputs=False)
    second = compose.add_prefix(second, "network/")
    links = [(f"camera/{name}", f"network/{name}") for name in chosen]
    first.graph.node.append(onnx.helper.make_node("Identity", ["image"], ["camera/image"]))
    first.graph.output.add().CopyFrom(first.graph.input[0])
    first.graph.output[-1].name = "camera/image"
    merged = compose.merge_models(first, second, [*links, ("camera/image", "network/image")])
    del merged.graph.value_info[:]  # the two graphs use the same symbols for different sizes
    used = {name for node in merged.graph.node for name in node.input}
    for unused in [each for each in merged.graph.initializer if each.name not in used]:
        merged.graph.initializer.remove(unused)  # onnxruntime would warn of it at every start
    for value in merged.graph.input[0], merged.graph.output[0]:
        for dimension, name in zip(
            value.type.tensor_type.shape.dim, ["height", "width"], strict=False
        ):
            if not size:
                dimension.dim_param = name
    return merged


class _SizeAndFocalRatio(nn.Module):
    """Returns vectors as long as the input's rows and columns of patches, and the focal ratio."""

    def __init__(self, preprocessing: Preprocessing, size: Size | None) -> None:
        super().__init__()
        self.preprocessing, self.size = preprocessing, size

    def forward(self, image: Tensor, focal: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        preprocessing = self.preprocessing
        height, width = (torch.ones(n, dtype=torch.float64).sum() for n in image.shape[:2])
        sides: Any = preprocessing.size_for(self.size) if self.size else None
        sides = sides or preprocessing.sides_for(torch, height, width)
        resized_focal = focal * (sides[0] / height).float()
        focal_ratio = resized_focal / preprocessing.focal if preprocessing.focal else 1 + 0 * focal
        counts = (
            n // preprocessing.patch if self.size else (n / preprocessing.patch).long().item()
            for n in sides
        )
        down, across = (torch.arange(n, dtype=torch.float32) for n in counts)
        return down, across, focal_ratio


class _ResizeAndPredict(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network, self.model = model.network, model

    def forward(self, image: Tensor, rows: Tensor, columns: Tensor, focal_ratio: Tensor) -> Tensor:
        preprocessing, planes = self.model.preprocessing, image.permute(2, 0, 1)[None].float()
        size = preprocessing.patch * rows.shape[0], preprocessing.patch * columns.shape[0]
        inputs = _resized(planes, size, preprocessing).round().clamp(0, 255)
        return self.model.predict_tensors(inputs, planes, focal_ratio)[0][0, 0]


def _resized(planes: Tensor, size: Size, preprocessing: Preprocessing) -> Tensor:
    """Resize as `Preprocessing.resized` does. ONNX has no operator for OpenCV's area averaging."""
    if preprocessing.processor:
        is_cubic = json.loads(preprocessing.processor).get("resample") == Image.Resampling.BICUBIC
        return F.interpolate(
            planes, size, mode="bicubic" if is_cubic else "bilinear", antialias=True
        )
    new, old = ([torch.arange(n, dtype=torch.float32) for n in k] for k in (size, planes.shape[2:]))
    steps = [(a[-1] + 1) / (b[-1] + 1) for a, b in zip(old, new, strict=True)]
    is_shrinking = (steps[0] > 1) & (steps[1] > 1)

    def weights(new: Tensor, old: Tensor, step: Tensor) -> Tensor:
        start, end = new[:, None] * step, (new[:, None] + 1) * step
        shared = (end.minimum(old + 1) - start.maximum(old)) / step
        centre = ((start + end - 1) / 2).clamp(min=0).minimum(old[-1])
        return shared.where(is_shrinking, 1 - (centre - old).abs()).clamp(min=0)

    down, across = map(weights, new, old, steps, strict=True)
    return down @ planes @ across.T


def _export(
    part: nn.Module,
    example: tuple[Tensor, ...],
    dynamic_shapes: Any,
    inputs: list[str],
    outputs: list[str],
) -> onnx.ModelProto:
    logging.disable(logging.WARNING)  # the exporter logs its own optimisation passes
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                part.eval(),
                example,
                input_names=inputs,
                output_names=outputs,
                dynamic_shapes=dynamic_shapes,
                verbose=False,
            )
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    # These hold stack traces, and with them the paths of the machine that exports.
    merged = graph.graph
    for entry in merged, *merged.node, *merged.input, *merged.output, *merged.initializer:
        del entry.metadata_props[:]
    return graph
