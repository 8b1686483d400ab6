"""Dynamic int8 quantisation of frozen layers, for faster inference on x86 CPUs.

The layers take and return float32. Each input is quantised over its own range, so no calibration
is needed. They call the oneDNN operators that `torch.compile` emits for quantised networks.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import cv2
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_ONEDNN = torch.ops.onednn


def has_int8(device: torch.device) -> bool:
    """Whether this device is a CPU with AVX2, on which int8 layers are faster than float32."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))


class Int8Linear(nn.Module):
    """An int8 replacement for `nn.Linear`, which runs as a 1x1 convolution."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.bias = layer.bias
        self._convolution = _Convolution(layer.weight[..., None, None], layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        y = self._convolution(_quantise(pixels, min(x.amin().item(), 0)), "none")
        return y.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def quantise_linears(network: nn.Module, names: Collection[str]) -> None:
    """Replace, in place, each `nn.Linear` whose attribute name is in `names` by `Int8Linear`."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if name in names and isinstance(layer, nn.Linear):
                setattr(parent, name, Int8Linear(layer))


class Int8ResNet(nn.Module):
    """An int8 copy of a timm bottleneck ResNet. It returns a list with only its last feature map.

    The residual sum stays in float32, because quantising it would add the most error.
    """

    def __init__(self, resnet: Any) -> None:
        super().__init__()
        self._stem = _fold_batch_norm(resnet.conv1, resnet.bn1)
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
            quantised = _quantise(x)
            narrow = second(_quantise(first(quantised, "relu")), "relu")
            x = third.add_to(shortcut(quantised, "none") if shortcut else x, _quantise(narrow))
        return [x]


class _Quantised(NamedTuple):
    levels: Tensor
    scale: float
    zero_point: int


class _Convolution:
    """An int8 convolution with a scale for each output channel, and float32 output.

    On CPUs without VNNI, a sum of two products can saturate at 16 bits. The usual remedy, 7-bit
    weights, causes a larger error than that.
    """

    def __init__(self, weight: Tensor, bias: Tensor, stride: int = 1) -> None:
        scales = weight.flatten(1).abs().amax(1).clamp(1e-12) / 127
        levels = (weight / scales[:, None, None, None]).round_().char().contiguous()
        shape = [stride] * 2, [weight.shape[-1] // 2] * 2, [1, 1], 1
        packed = _ONEDNN.qconv_prepack(levels, scales, 1.0, 0, *shape, None)
        self._weights = packed, scales, torch.zeros(len(scales), dtype=torch.long)
        self._options = bias, *shape, 1.0, 0, torch.float32

    def __call__(self, x: _Quantised, activation: str) -> Tensor:
        y: Tensor = _ONEDNN.qconv2d_pointwise(
            *x, *self._weights, *self._options, activation, [], ""
        )
        return y

    def add_to(self, total: Tensor, x: _Quantised) -> Any:
        """Add the convolution of `x` to `total` in place, and apply a ReLU."""
        return _ONEDNN.qconv2d_pointwise.binary(
            *x, *self._weights, total, *self._options, 1.0, 0, "sum", 1.0, "relu", [], ""
        )


def _quantise(x: Tensor, low: float = 0) -> _Quantised:
    """Quantise B x C x H x W values from `low` up to uint8. OpenCV needs one pass, torch three."""
    pixels = x.permute(0, 2, 3, 1)
    scale = (max(pixels.amax().item(), 1e-6) - low) / 255
    zero_point = round(-low / scale)
    levels = cv2.convertScaleAbs(pixels.flatten(0, 2).numpy(), alpha=1 / scale, beta=zero_point)
    return _Quantised(
        torch.from_numpy(levels).view(pixels.shape).permute(0, 3, 1, 2), scale, zero_point
    )


def _with_norm(layer: Any, norm: Any) -> _Convolution:
    return _Convolution(*_fold_batch_norm(layer, norm), layer.stride[0])


def _fold_batch_norm(layer: Any, norm: Any) -> tuple[Tensor, Tensor]:
    """Fold a batch norm into the convolution before it, and return the new weight and bias."""
    gain = norm.weight * (norm.running_var + 1e-5).rsqrt()
    return layer.weight * gain[:, None, None, None], norm.bias - norm.running_mean * gain
