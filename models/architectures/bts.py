"""BTS (Lee et al. 2019): a decoder that is guided by local planes at three scales."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.settings import setting
from ..base import ChannelLayout, DepthRange, Prediction, disable_autocast, pad_to_multiple
from ..layers.encoders import PyramidArchitecture, PyramidEncoder
from .presets import RESNET, SMALL, published

_PAPER = published(
    {
        "learning_rate": 1e-4,
        "schedule": "poly",
        "epsilon": 1e-3,
        "weight_decay": 0.01,
        "decayed": "encoder",
        "frozen_norms": "encoder-weights",
    }
)
PRESETS = {
    "kitti": _PAPER["kitti"] | {"nearest": 1},
    "nyu": _PAPER["nyu"] | {"nearest": 0.1},
    "small": SMALL | {"encoder": RESNET, "width": 128},
}
_RATES = (3, 6, 12, 18, 24)
_LEAST_SLANT = 1e-2  # keeps depth positive where a plane is seen edge-on


@dataclass(frozen=True)
class Bts(PyramidArchitecture):
    """The settings of BTS. The defaults are those of the paper."""

    name = "bts"

    encoder: str = setting("densenet161.tv_in1k", "The encoder, as the name of a timm model.")
    width: Annotated[int, Field(ge=128, le=2048, multiple_of=128)] = setting(
        512, "The decoder's width in channels."
    )
    original_decoder: bool = setting(
        False,
        "Match the official decoder exactly: start at half the depth range, and do not "
        "clamp planes that are seen edge-on.",
    )

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        return BtsNetwork(self, layout, depth)


class BtsNetwork(nn.Module):
    """An encoder, and a decoder that is guided by local planes at three scales."""

    def __init__(self, settings: Bts, layout: ChannelLayout, depth: DepthRange) -> None:
        super().__init__()
        self.encoder = PyramidEncoder(settings, layout)
        self.decoder = Decoder(
            self.encoder.widths, settings.width, depth, settings.original_decoder
        )
        for layer in self.decoder.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.xavier_uniform_(layer.weight)

    def forward(self, inputs: Tensor) -> Prediction:
        depth = self.decoder(self.encoder(pad_to_multiple(inputs, 32)))
        return Prediction(depth[..., : inputs.shape[2], : inputs.shape[3]])


class Decoder(nn.Module):
    """The BTS decoder. The number in a layer's name is its stride."""

    def __init__(self, skips: list[int], n: int, depth: DepthRange, is_original: bool) -> None:
        super().__init__()
        s2, s4, s8, s16, s32 = skips
        self.maximum = depth.maximum
        self.least_slant = -math.inf if is_original else _LEAST_SLANT
        share = 0.5 if is_original else min(depth.mean / depth.maximum, 0.9)
        self.start = math.log(share / (1 - share))  # so that the first prediction is near the mean
        self.up16, self.join16 = _up(s32, n), _convolution(n + s16, n)
        self.up8 = _up(n, n // 2)
        self.join8 = nn.Sequential(_convolution(n // 2 + s8, n // 2), _norm(n // 2))
        self.atrous = nn.ModuleList(
            _atrous(n // 2 + (s8 + k * n // 4 if k else 0), n // 4, rate, not k, is_original)
            for k, rate in enumerate(_RATES)
        )
        self.gather8, self.planes8 = (
            _convolution(n // 2 + 5 * n // 4, n // 4),
            _reduction(n // 4, n // 4, 3),
        )
        self.up4, self.join4 = _up(n // 4, n // 4), _convolution(n // 4 + s4 + 1, n // 4)
        self.planes4 = _reduction(n // 4, n // 8, 3)
        self.up2, self.join2 = _up(n // 4, n // 8), _convolution(n // 8 + s2 + 1, n // 8)
        self.planes2 = _reduction(n // 8, n // 16, 3)
        self.up1, self.direct1 = _up(n // 8, n // 16, norm=False), _reduction(n // 16, n // 32, 1)
        self.join1 = _convolution(n // 16 + 4, n // 16)
        self.head = nn.Conv2d(n // 16, 1, 3, padding=1, bias=False)

    def forward(self, maps: list[Tensor]) -> Tensor:
        s2, s4, s8, s16, s32 = maps
        x = self.join16(torch.cat([self.up16(s32.relu()), s16], 1))
        joined = torch.cat([self.up8(x), s8], 1)
        x, dilated = self.join8(joined), list[Tensor]()
        for layer in self.atrous:
            dilated.append(layer(torch.cat([joined, *dilated], 1) if dilated else x))
        x = self.gather8(torch.cat([x, *dilated], 1))
        guide8 = planar_guidance(self.planes8(x), 8, self.least_slant)
        x = self.join4(torch.cat([self.up4(x), s4, guide8[..., ::4, ::4]], 1))
        guide4 = planar_guidance(self.planes4(x), 4)
        x = self.join2(torch.cat([self.up2(x), s2, guide4[..., ::2, ::2]], 1))
        guide2 = planar_guidance(self.planes2(x), 2)
        x = self.up1(x)
        x = self.join1(torch.cat([x, self.direct1(x).sigmoid(), guide2, guide4, guide8], 1))
        with disable_autocast(x):
            return torch.sigmoid(self.head(x.float()) + self.start) * self.maximum


def planar_guidance(planes: Tensor, k: int, least_slant: float = _LEAST_SLANT) -> Tensor:
    """Local planar guidance: evaluate each cell's plane at its k x k pixels.

    `planes` holds B x 3 x h x w logits for tilt, direction and distance. The result is B x 1 x hk x
    wk, as a fraction of the maximum depth.
    """
    with disable_autocast(planes):
        tilt, turn, distance = planes.float().sigmoid().split(1, dim=1)
        tilt, turn = tilt * (math.pi / 3), turn * math.tau
        offsets = (torch.arange(k, device=planes.device) - (k - 1) / 2) / k
        across, down = offsets.repeat(k)[:, None, None], offsets.repeat_interleave(k)[:, None, None]
        slant = tilt.sin() * (across * turn.cos() + down * turn.sin()) + tilt.cos()
        return F.pixel_shuffle(distance / slant.clamp(min=least_slant), k)


def _norm(channels: int, eps: float = 1.1e-5) -> nn.Module:
    return nn.BatchNorm2d(channels, eps=eps, momentum=0.01)


def _convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.ELU())


def _up(inputs: int, outputs: int, norm: bool = True) -> nn.Module:
    layers = nn.Upsample(scale_factor=2), _convolution(inputs, outputs)
    return nn.Sequential(*layers, _norm(outputs) if norm else nn.Identity())


def _atrous(inputs: int, outputs: int, rate: int, is_first: bool, is_original: bool) -> nn.Module:
    return nn.Sequential(
        nn.Identity() if is_first else _norm(inputs),
        nn.ReLU(),
        nn.Conv2d(inputs, 2 * outputs, 1, bias=False),
        _norm(2 * outputs, eps=1e-5) if is_original else _norm(2 * outputs),
        nn.ReLU(),
        nn.Conv2d(2 * outputs, outputs, 3, padding=rate, dilation=rate, bias=False),
    )


def _reduction(inputs: int, first: int, outputs: int) -> nn.Module:
    """1x1 convolutions that halve the channels, from `first` down to 8."""
    widths = [inputs, *(first >> k for k in range(8) if first >> k >= 8)]
    layers = [x for a, b in pairwise(widths) for x in (nn.Conv2d(a, b, 1, bias=False), nn.ELU())]
    return nn.Sequential(*layers, nn.Conv2d(widths[-1], outputs, 1, bias=False))
