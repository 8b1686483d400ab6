"""Edits to a traced ONNX graph: metadata, default cameras, calibration and 8-bit quantisation."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...core.arrays import Array
from ...datasets.leaks import UsedFrames
from ..interface import AT_LIMIT, ModelCard
from ..preprocessing import Preprocessing
from .runtime import CARD_KEY, HISTORY_KEY
from .tracing import FOCAL_RATIO


def add_metadata(
    graph: onnx.ModelProto, card: ModelCard, seen_frames: tuple[UsedFrames, UsedFrames]
) -> None:
    """Name the graph's output, and store its description and training frames as metadata."""
    output, name = graph.graph.output[0], "metres" if card.is_metric else "relative_depth"
    _rename(graph, output.name, name)
    output.name = name
    focal = "float32 [1]: in pixels of the image; 0 assumes the training camera"
    metadata = {
        "image": "uint8, height x width x 3, in RGB order",
        "focal": focal if card.preprocessing.focal else "float32 [1]: this model does not use it",
        name: f"float32, height x width: planar depth; the sky is at {card.farthest:g} or beyond",
        CARD_KEY: json.dumps(card.to_plain()),
        HISTORY_KEY: json.dumps([each.to_plain() for each in seen_frames]),
    }
    helper.set_model_props(graph, metadata)


def assume_cameras(graph: onnx.ModelProto, preprocessing: Preprocessing) -> None:
    """Add the fallback of `Preprocessing.focal_ratio` for a focal length that is 0 or unusable."""
    if not preprocessing.focal:
        return
    node, width_factor = _Splice(graph, FOCAL_RATIO), 10**6
    size = node("ReduceSum", node("Mul", node("Shape", "image"), np.array([1, width_factor, 0])))
    assumed: str | float = (preprocessing.usual_focal or preprocessing.focal) / preprocessing.focal
    is_known = node("Greater", "focal", 0)
    for name in sorted({*preprocessing.cameras, *preprocessing.uncalibrated}):
        columns, rows = map(int, name.split("x"))
        is_that = node("Equal", size, np.array(rows + width_factor * columns))
        assumed = node("Where", is_that, preprocessing.focal_ratio((rows, columns), None), assumed)
        if name in preprocessing.uncalibrated:
            is_known = node("And", is_known, node("Not", is_that))
    node.finish(node("Where", is_known, node.original, assumed))


def calibrate(graph: onnx.ModelProto, factor: float, power: float, farthest: float) -> None:
    """Add `factor * depth ** power` before the focal correction, as `DepthNetwork` does."""
    node = _Splice(graph, graph.graph.output[0].name)
    # With a wider lens, the sky is still at `farthest`. It must stay at the end of the range.
    is_sky = node("GreaterOrEqual", node.original, AT_LIMIT * farthest)
    focal_ratio = node("Where", is_sky, node("Max", FOCAL_RATIO, 1), FOCAL_RATIO)
    raised = node("Pow", node("Div", node.original, focal_ratio), power)
    node.finish(node("Mul", raised, node("Mul", focal_ratio, factor)))


def save_quantised(graph: onnx.ModelProto, path: Path) -> None:
    """Save the graph with 8-bit linear layers, in which a transformer spends most of its time."""
    from onnxruntime.quantization import quantize_dynamic

    logging.disable(logging.WARNING)  # it recommends preprocessing that the exporter has done
    try:
        quantize_dynamic(
            graph,
            path,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,  # or sums overflow on processors without VNNI
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    finally:
        logging.disable(logging.NOTSET)


class _Splice:
    """Inserts nodes between one of a graph's values and its consumers.

    The new nodes read the value as `original`, and `finish` names its replacement.
    """

    def __init__(self, graph: onnx.ModelProto, value: str) -> None:
        self._graph, self._value, self._nodes = graph, value, list[onnx.NodeProto]()
        self._prefix = f"edit{len(graph.graph.node)}/"
        self.original = f"{self._prefix}given"

    def __call__(self, operator: str, *inputs: str | float | Array, **attributes: Any) -> str:
        """Add a node and return the name of its output. Numbers become float32 constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = f"{self._prefix}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def finish(self, result: str) -> None:
        nodes = self._graph.graph.node
        after = next(k for k, node in enumerate(nodes, start=1) if self._value in node.output)
        _rename(self._graph, self._value, self.original)
        for node in reversed([*self._nodes, helper.make_node("Identity", [result], [self._value])]):
            nodes.insert(after, node)

    def _constant(self, value: float | Array) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        return self("Constant", value=numpy_helper.from_array(array))


def _rename(graph: onnx.ModelProto, old: str, new: str) -> None:
    for node in graph.graph.node:
        node.output[:] = [new if name == old else name for name in node.output]
