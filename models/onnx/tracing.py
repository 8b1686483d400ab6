"""A model's whole path, from a camera's image to depth, traced into one graph.

The network's size follows from the image's by arithmetic that torch cannot reason about. So that
arithmetic is traced apart, and hands the rest one number for each row and column that it chose.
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

FOCAL_RATIO = "camera/zoom"  # the graph's value of `Preprocessing.focal_ratio`


def trace(model: Model, size: Size | None) -> onnx.ModelProto:
    """For images of that size, or of any. Its inputs are `image` and a known `focal`."""
    image = torch.zeros(*size or (483, 709), 3, dtype=torch.uint8)
    camera, focal = _Camera(model.preprocessing, size), torch.tensor([500.0])
    sides = {} if size else {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    length = {} if size else {0: Dim.DYNAMIC}
    chosen = ["rows", "columns", "zoom"]
    first = _exported(camera, (image, focal), (sides, {}), ["image", "focal"], chosen)
    second = _exported(
        _Depth(model),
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
    whole = compose.merge_models(first, second, [*links, ("camera/image", "network/image")])
    del whole.graph.value_info[:]  # the two parts use the same symbols for other sizes
    used = {name for node in whole.graph.node for name in node.input}
    for unused in [each for each in whole.graph.initializer if each.name not in used]:
        whole.graph.initializer.remove(unused)  # onnxruntime would warn of it at every start
    for value in whole.graph.input[0], whole.graph.output[0]:
        for dimension, name in zip(
            value.type.tensor_type.shape.dim, ["height", "width"], strict=False
        ):
            if not size:
                dimension.dim_param = name
    return whole


class _Camera(nn.Module):
    """Gives a number for each row and column of patches or pixels, and the focal correction."""

    def __init__(self, preprocessing: Preprocessing, size: Size | None) -> None:
        super().__init__()
        self.preprocessing, self.size = preprocessing, size

    def forward(self, image: Tensor, focal: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        preprocessing = self.preprocessing
        height, width = (torch.ones(n, dtype=torch.float64).sum() for n in image.shape[:2])
        sides: Any = preprocessing.size_for(self.size) if self.size else None
        sides = sides or preprocessing.sides_for(torch, height, width)
        shrunk = focal * (sides[0] / height).float()
        focal_ratio = shrunk / preprocessing.focal if preprocessing.focal else 1 + 0 * focal
        counts = (
            n // preprocessing.patch if self.size else (n / preprocessing.patch).long().item()
            for n in sides
        )
        down, across = (torch.arange(n, dtype=torch.float32) for n in counts)
        return down, across, focal_ratio


class _Depth(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network, self.model = model.network, model

    def forward(self, image: Tensor, rows: Tensor, columns: Tensor, focal_ratio: Tensor) -> Tensor:
        preprocessing, planes = self.model.preprocessing, image.permute(2, 0, 1)[None].float()
        size = preprocessing.patch * rows.shape[0], preprocessing.patch * columns.shape[0]
        inputs = _resized(planes, size, preprocessing).round().clamp(0, 255)
        return self.model.predict_tensors(inputs, planes, focal_ratio)[0][0, 0]


def _resized(planes: Tensor, size: Size, preprocessing: Preprocessing) -> Tensor:
    """As `Optics.resized` does it. ONNX has no operator for OpenCV's averaging over areas."""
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


def _exported(
    part: nn.Module, example: tuple[Tensor, ...], free: Any, inputs: list[str], outputs: list[str]
) -> onnx.ModelProto:
    logging.disable(logging.WARNING)  # the exporter's libraries remark on their own passes
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                part.eval(),
                example,
                input_names=inputs,
                output_names=outputs,
                dynamic_shapes=free,
                verbose=False,
            )
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    # These hold stack traces, and with them the paths of the machine that exports.
    whole = graph.graph
    for noted in whole, *whole.node, *whole.input, *whole.output, *whole.initializer:
        del noted.metadata_props[:]
    return graph
