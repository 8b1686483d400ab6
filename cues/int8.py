"""Frozen layers in 8-bit integers, which x86 processors multiply twice as fast as float32.

They take and give float32, and round each input over its own range, so nothing is calibrated.
The operators are those of oneDNN, which torch's compiler emits for quantised networks.
"""

from collections.abc import Collection
from typing import Any

import cv2
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_ONEDNN = torch.ops.onednn


def has_int8(device: torch.device) -> bool:
    """Whether these layers can run on that device, and gain by it."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))


class Int8Linear(nn.Module):
    """A linear layer, from ... x inputs to ... x outputs."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        levels, scales, zeros = _rounded(layer.weight)
        self._weights = _ONEDNN.qlinear_prepack(levels, None), scales, zeros
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        rows = _bytes(x.reshape(-1, x.shape[-1]))
        y: Tensor = _ONEDNN.qlinear_pointwise(
            *rows, *self._weights, self.bias, 1.0, 0, torch.float32, "none", [], ""
        )
        return y.view(*x.shape[:-1], -1)


def quantise_linears(network: nn.Module, names: Collection[str]) -> None:
    """Replace each linear layer that its parent calls by one of these names."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if name in names and isinstance(layer, nn.Linear):
                setattr(parent, name, Int8Linear(layer))


class Int8ResNet(nn.Module):
    """timm's ResNet of bottleneck blocks. It gives a list that holds its last feature map.

    The sum that runs through the blocks stays in float32: rounding it doubles the error.
    """

    def __init__(self, resnet: Any) -> None:
        super().__init__()
        self._stem = _folded(resnet.conv1, resnet.bn1)
        self._blocks = [
            (
                block.downsample and _Convolution(*block.downsample),
                _Convolution(block.conv1, block.bn1),
                _Convolution(block.conv2, block.bn2),
                _Convolution(block.conv3, block.bn3),
            )
            for stage in (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4)
            for block in stage
        ]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        x = F.max_pool2d(F.conv2d(pixels, *self._stem, stride=2, padding=3), 3, 2, 1).relu_()
        for shortcut, first, second, third in self._blocks:
            rounded = _map_bytes(x)
            narrow = second(_map_bytes(first(rounded, "relu")), "relu")
            x = third.add_to(shortcut(rounded, "none") if shortcut else x, _map_bytes(narrow))
        return [x]


type _Bytes = tuple[Tensor, float, int]  # the levels, the step between them, and the level of zero


class _Convolution:
    """With the batch norm that follows it."""

    def __init__(self, layer: Any, norm: Any) -> None:
        weight, bias = _folded(layer, norm)
        levels, scales, zeros = _rounded(weight)
        shape = layer.stride, layer.padding, layer.dilation, layer.groups
        self._weights = _ONEDNN.qconv_prepack(levels, scales, 1.0, 0, *shape, None), scales, zeros
        self._rest = bias, *shape, 1.0, 0, torch.float32

    def __call__(self, x: _Bytes, activation: str) -> Any:
        return _ONEDNN.qconv2d_pointwise(*x, *self._weights, *self._rest, activation, [], "")

    def add_to(self, total: Tensor, x: _Bytes) -> Any:
        """In place, and followed by a ReLU."""
        return _ONEDNN.qconv2d_pointwise.binary(
            *x, *self._weights, total, *self._rest, 1.0, 0, "sum", 1.0, "relu", [], ""
        )


def _bytes(rows: Tensor, low: float | None = None) -> _Bytes:
    """OpenCV scales, rounds and converts in one pass, where torch takes three."""
    low = min(rows.amin().item(), 0) if low is None else low
    step = (max(rows.amax().item(), 1e-6) - low) / 255
    zero = round(-low / step)
    levels = cv2.convertScaleAbs(rows.numpy(), alpha=1 / step, beta=zero)
    return torch.from_numpy(levels), step, zero


def _map_bytes(x: Tensor) -> _Bytes:
    """Of B x channels x H x W, after a ReLU."""
    pixels = x.permute(0, 2, 3, 1)
    levels, step, zero = _bytes(pixels.flatten(0, 2), low=0)
    return levels.view(pixels.shape).permute(0, 3, 1, 2), step, zero


def _folded(layer: Any, norm: Any) -> tuple[Tensor, Tensor]:
    """The weight and bias of a convolution that does the work of its batch norm too."""
    gain = norm.weight * (norm.running_var + 1e-5).rsqrt()
    return layer.weight * gain[:, None, None, None], norm.bias - norm.running_mean * gain


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The levels, and for each output their step and the level of zero."""
    rows = weight.flatten(1)
    scales = rows.abs().amax(1).clamp(1e-12) / 127
    levels = (rows / scales[:, None]).round_().char().view(weight.shape)
    return levels, scales, torch.zeros(len(scales), dtype=torch.long)
