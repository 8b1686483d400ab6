"""Changes to a traced graph: its metadata, a calibration, and 8-bit weights."""

import json
import logging
from dataclasses import asdict
from pathlib import Path

import onnx
from onnx import helper

from ...datasets.leaks import Seen
from ..interface import ModelCard
from .runtime import CARD_KEY, HISTORY_KEY
from .tracing import ZOOM


def describe(graph: onnx.ModelProto, card: ModelCard, history: tuple[Seen, Seen]) -> None:
    """Name its output, and give it the facts that a program or a person needs."""
    output, name = graph.graph.output[0], "metres" if card.is_metric else "relative_depth"
    _rename(graph, output.name, name)
    output.name = name
    focal = "float32 [1]: in pixels of the image; 0 assumes the training frames' field of view"
    facts = {
        "image": "uint8, height x width x 3, in RGB order",
        "focal": focal if card.optics.focal else "float32 [1]: this model does not use it",
        name: f"float32, height x width: planar depth; the sky is at {card.farthest:g} or beyond",
        CARD_KEY: json.dumps(asdict(card)),
        HISTORY_KEY: json.dumps([each.to_plain() for each in history]),
    }
    helper.set_model_props(graph, facts)


def calibrate(graph: onnx.ModelProto, factor: float, power: float) -> None:
    """As `DepthNetwork` does it: before the correction for the focal length."""
    output, start = graph.graph.output[0].name, f"calibration{len(graph.graph.node)}/"
    _rename(graph, output, f"{start}given")
    graph.graph.node.extend(
        [
            helper.make_node("Constant", [], [f"{start}factor"], value_float=factor),
            helper.make_node("Constant", [], [f"{start}power"], value_float=power),
            helper.make_node("Div", [f"{start}given", ZOOM], [f"{start}own"]),
            helper.make_node("Pow", [f"{start}own", f"{start}power"], [f"{start}raised"]),
            helper.make_node("Mul", [ZOOM, f"{start}factor"], [f"{start}scale"]),
            helper.make_node("Mul", [f"{start}raised", f"{start}scale"], [output]),
        ]
    )


def save_quantised(graph: onnx.ModelProto, path: Path) -> None:
    """The linear layers get 8-bit weights. They hold most of a transformer's work."""
    from onnxruntime.quantization import quantize_dynamic

    logging.disable(logging.WARNING)  # it advises a step that the exporter has taken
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


def _rename(graph: onnx.ModelProto, old: str, new: str) -> None:
    for node in graph.graph.node:
        node.output[:] = [new if name == old else name for name in node.output]
