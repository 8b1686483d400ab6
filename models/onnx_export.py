"""A network as an ONNX file."""

import logging
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..core.arrays import Size
from ..core.errors import DepthcueError
from ..core.files import refuse_existing, replacing
from .model import Model

_TOLERANCE = 1e-3
_LONGEST_SIDE = 4096


@dataclass(frozen=True)
class Exported:
    inputs: dict[str, int]  # channels, in order; the image runs from 0 to 255
    height: int
    width: int
    focal: float | None  # for another, multiply depth by it and divide by this one
    largest_difference: float  # from PyTorch: relative, and in metres below 1 m


class _Metres(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network, self.model = model.network, model

    def forward(self, inputs: Tensor) -> Tensor:
        image = (
            inputs[:, :3] if self.model.inputs.image else 0 * inputs[:, :1].expand(-1, 3, -1, -1)
        )
        return self.model.depth_of(inputs, image)[0]


def export_onnx(
    model: Model, path: Path, size: Size | None = None, overwrite: bool = False
) -> Exported:
    """For one image of one size: by default, a training frame's as the network sees it."""
    import onnxruntime

    refuse_existing(path, overwrite=overwrite)
    height, width = size or model.optics.size_for(model.optics.frame)
    if not 0 < min(height, width) <= max(height, width) <= _LONGEST_SIDE:
        raise DepthcueError(
            f"{width}x{height} will not do.", f"Give sides from 1 to {_LONGEST_SIDE}."
        )
    module = _Metres(model).cpu().eval()
    noise = torch.randn(2, 1, model.inputs.channels, height, width, generator=torch.Generator())
    read = slice(model.inputs.channels)
    example, other = model.network.mean[read] + noise * model.network.deviation[read]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with replacing(path) as scratch, warnings.catch_warnings(action="ignore"), torch.no_grad():
        output = "metres" if model.depth.is_metric else "relative_depth"
        names = {"input_names": ["inputs"], "output_names": [output]}
        torch.onnx.export(module, (example,), scratch, external_data=False, verbose=False, **names)  # type: ignore[arg-type]
        session = onnxruntime.InferenceSession(
            scratch.read_bytes(), providers=["CPUExecutionProvider"]
        )
        (found,) = session.run(None, {"inputs": other.numpy()})
        ours = module(other).numpy()
        # On a sharp edge, rounding can put a pixel on either side.
        difference = float(np.quantile(np.abs(found - ours) / ours.clip(1), 0.999))
        if not difference < _TOLERANCE:
            raise DepthcueError(
                f"onnxruntime differs from PyTorch by {difference:.2%}, so nothing was saved.",
                "Upgrade torch, onnxscript and onnxruntime.",
            )
    return Exported(model.inputs.layout, height, width, model.optics.focal, difference)
