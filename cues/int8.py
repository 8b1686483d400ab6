"""Frozen layers in 8-bit integers, which x86 processors multiply twice as fast as float32.

They take and give float32, and round each input over its own range, so nothing is calibrated.
The operators are those of oneDNN, which torch's compiler emits for quantised networks.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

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
        self.bias = layer.bias
        self._convolution = _Convolution(layer.weight[..., None, None], layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        y = self._convolution(_rounded(pixels, min(x.amin().item(), 0)), "none")
        return y.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def quantise_linears(network: nn.Module, names: Collection[str]) -> None:
    """Replace each linear layer that its parent calls by one of these names."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if name in names and isinstance(layer, nn.Linear):
                setattr(parent, name, Int8Linear(layer))


class Int8ResNet(nn.Module):
    """timm's ResNet of bottleneck blocks. It gives a list that holds its last feature map.

    The sum that runs through the blocks stays in float32, since rounding it adds the most error.
    """

    def __init__(self, resnet: Any) -> None:
        super().__init__()
        self._stem = _folded(resnet.conv1, resnet.bn1)
        self._blocks = [
            (
                block.downsample and _with_norm(*block.downsample),
                _with_norm(block.conv1, block.bn1),
                _with_norm(block.conv2, block.bn2),
                _with_norm(block.conv3, block.bn3),
            )
            for stage in (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4)
            for block in stage
        ]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        x = F.max_pool2d(F.conv2d(pixels, *self._stem, stride=2, padding=3), 3, 2, 1).relu_()
        for shortcut, first, second, third in self._blocks:
            rounded = _rounded(x)
            narrow = second(_rounded(first(rounded, "relu")), "relu")
            x = third.add_to(shortcut(rounded, "none") if shortcut else x, _rounded(narrow))
        return [x]


class _Rounded(NamedTuple):
    levels: Tensor
    step: float
    zero: int


class _Convolution:
    """Without VNNI, sums of two products saturate at 16 bits. That errs less than 7-bit weights."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int = 1) -> None:
        steps = weight.flatten(1).abs().amax(1).clamp(1e-12) / 127
        levels = (weight / steps[:, None, None, None]).round_().char().contiguous()
        shape = [stride] * 2, [weight.shape[-1] // 2] * 2, [1, 1], 1
        packed = _ONEDNN.qconv_prepack(levels, steps, 1.0, 0, *shape, None)
        self._weights = packed, steps, torch.zeros(len(steps), dtype=torch.long)
        self._rest = bias, *shape, 1.0, 0, torch.float32

    def __call__(self, x: _Rounded, activation: str) -> Tensor:
        y: Tensor = _ONEDNN.qconv2d_pointwise(*x, *self._weights, *self._rest, activation, [], "")
        return y

    def add_to(self, total: Tensor, x: _Rounded) -> Any:
        """In place, and followed by a ReLU."""
        return _ONEDNN.qconv2d_pointwise.binary(
            *x, *self._weights, total, *self._rest, 1.0, 0, "sum", 1.0, "relu", [], ""
        )


def _rounded(x: Tensor, low: float = 0) -> _Rounded:
    """B x channels x H x W as bytes. OpenCV needs one pass for that, where torch takes three."""
    pixels = x.permute(0, 2, 3, 1)
    step = (max(pixels.amax().item(), 1e-6) - low) / 255
    zero = round(-low / step)
    levels = cv2.convertScaleAbs(pixels.flatten(0, 2).numpy(), alpha=1 / step, beta=zero)
    return _Rounded(torch.from_numpy(levels).view(pixels.shape).permute(0, 3, 1, 2), step, zero)


def _with_norm(layer: Any, norm: Any) -> _Convolution:
    return _Convolution(*_folded(layer, norm), layer.stride[0])


def _folded(layer: Any, norm: Any) -> tuple[Tensor, Tensor]:
    """The weight and bias of a convolution that does the work of its batch norm too."""
    gain = norm.weight * (norm.running_var + 1e-5).rsqrt()
    return layer.weight * gain[:, None, None, None], norm.bias - norm.running_mean * gain
