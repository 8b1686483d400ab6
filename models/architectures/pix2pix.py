"""The thesis's pix2pix: a U-Net generator and a patch discriminator (its tables 6 to 8)."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.settings import setting
from ..base import (
    NEAREST,
    Architecture,
    ChannelLayout,
    DepthRange,
    LossTerm,
    Prediction,
    Target,
    depth_factor,
    disable_autocast,
)
from .presets import Preset

# The thesis's appendix A and experiment 1a.
_PAPER: Preset = {"batch_size": 1, "learning_rate": 1e-5, "keep": "last"}
PRESETS = {
    "kitti": _PAPER,
    "nyu": _PAPER,
    "capture": _PAPER
    | {"steps": 5_000_000, "snapshot_every": 100_000, "height": 256, "window": "square"},
    "small": {
        "batch_size": 8,
        "learning_rate": 2e-3,
        "steps": 3000,
        "schedule": "cosine",
        "height": 48,
        "mirror": True,
        "width": 16,
        "levels": 4,
        "log_depth": True,
    },
}
_LEAK = 0.2
_DISCRIMINATOR_SIDE = 24  # the smallest input that gives one output patch


@dataclass(frozen=True)
class Pix2pix(Architecture):
    """The settings of pix2pix. The defaults are those of the thesis."""

    name = "pix2pix"
    exports_any_size = True

    width: Annotated[int, Field(ge=1, le=256)] = setting(
        64, "The number of channels in the first layer."
    )
    levels: Annotated[int, Field(ge=2, le=10)] = setting(
        8, "The number of U-Net levels, each of which halves the resolution."
    )
    log_depth: bool = setting(False, "Predict log depth, and compute the L1 loss on it.")

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        return Generator(self, sum(layout.values()), depth.mean)

    @property
    def default_loss(self) -> str:
        return f"100*{'log-l1' if self.log_depth else 'l1'} + discriminator"

    def extra_losses(self, depth: DepthRange, scenes: set[str]) -> dict[str, LossTerm]:
        return {"discriminator": AdversarialLoss(self, depth.mean)}


class Generator(nn.Module):
    """The U-Net that maps normalised inputs to depth."""

    def __init__(self, settings: Pix2pix, channels: int, mean_depth: float) -> None:
        super().__init__()
        self.log_depth, self.mean_depth = settings.log_depth, mean_depth
        widths = [settings.width * min(2**level, 8) for level in range(settings.levels)]
        innermost = settings.levels - 1
        self.down = nn.ModuleList(
            _convolution(a, b, norm=0 < level < innermost)
            for level, (a, b) in enumerate(pairwise([channels, *widths]))
        )
        # Each but the innermost also takes a skip connection, which doubles its input.
        self.up = nn.ModuleList(
            nn.Sequential(
                nn.ConvTranspose2d(
                    widths[level] * (1 if level == innermost else 2),
                    widths[level - 1],
                    kernel_size=4,
                    stride=2,
                    padding=1,
                    bias=False,
                ),
                InstanceNorm(),
                nn.Dropout(0.5) if level >= 5 else nn.Identity(),
            )
            for level in range(innermost, 0, -1)
        )
        self.head = nn.ConvTranspose2d(2 * settings.width, 1, kernel_size=4, stride=2, padding=1)
        # Start near the mean depth. Starting at zero would give the discriminator an easy win, and
        # leave half the pixels dead behind the ReLU. The weights are small but not zero, because
        # they could otherwise all take one sign and never predict beyond the mean.
        nn.init.normal_(self.head.weight, std=0.2 / math.sqrt(settings.width))
        nn.init.zeros_(self.head.get_parameter("bias"))

    def forward(self, inputs: Tensor) -> Prediction:
        height, width = inputs.shape[-2:]
        skips, x = [], inputs
        for down in self.down:
            skips.append(down(_pad_to_even(x)))
            x = F.leaky_relu(skips[-1], _LEAK)
        x = skips.pop()
        for up in self.up:
            skip = skips.pop()
            x = torch.cat([up(F.relu(x))[..., : skip.shape[2], : skip.shape[3]], skip], dim=1)
        with disable_autocast(x):
            output: Tensor = self.head(F.relu(x).float())[..., :height, :width]
            return Prediction(self.mean_depth * depth_factor(output, self.log_depth))


class Discriminator(nn.Sequential):
    """A PatchGAN that scores patches of an image and its depth map as real or fake, in logits."""

    def __init__(self, width: int) -> None:
        super().__init__(
            _convolution(4, width, norm=False),
            nn.LeakyReLU(_LEAK),
            _convolution(width, 2 * width),
            nn.LeakyReLU(_LEAK),
            _convolution(2 * width, 4 * width),
            nn.LeakyReLU(_LEAK),
            _convolution(4 * width, 8 * width, stride=1),
            nn.LeakyReLU(_LEAK),
            _convolution(8 * width, 1, stride=1, norm=False),
        )

    def forward(self, image: Tensor, depth: Tensor) -> Tensor:  # type: ignore[override]
        pair = torch.cat([image, depth], dim=1)
        below, right = (max(0, _DISCRIMINATOR_SIDE - side) for side in pair.shape[-2:])
        pair = F.pad(pair, (0, right, 0, below)).contiguous(memory_format=torch.channels_last)
        for layer in self:
            pair = layer(pair)
        return pair


class AdversarialLoss(nn.Module):
    """Returns the generator's and the discriminator's loss. One backward pass serves both."""

    def __init__(self, settings: Pix2pix, mean_depth: float) -> None:
        super().__init__()
        self.log_depth, self.mean_depth = settings.log_depth, mean_depth
        self.layers = Discriminator(settings.width)

    def forward(self, prediction: Prediction, target: Target) -> tuple[Tensor, Tensor]:
        # Clamp and mask the prediction like the truth, or the discriminator would spot those
        # differences.
        depths = prediction.depth, target.depth
        fake, real = (each.clamp(max=target.farthest) / self.mean_depth for each in depths)
        if self.log_depth:
            fake, real = fake.clamp(min=NEAREST).log(), real.clamp(min=NEAREST).log()
        fake, real, image = fake * target.valid, real * target.valid, target.image / 127.5 - 1
        frozen = {name: weight.detach() for name, weight in self.layers.named_parameters()}
        generator_loss = _cross_entropy(
            torch.func.functional_call(self.layers, frozen, (image, fake)), 1
        )
        real_loss = _cross_entropy(self.layers(image, real), 1)
        return generator_loss, real_loss + _cross_entropy(self.layers(image, fake.detach()), 0)


def _cross_entropy(logits: Tensor, label: float) -> Tensor:
    logits = logits.float()
    return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))


class InstanceNorm(nn.Module):
    """Instance normalisation that keeps channels-last format and accepts a 1x1 input."""

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[2] * x.shape[3] == 1:
            return x
        return F.instance_norm(x).contiguous(memory_format=torch.channels_last)


def _convolution(inputs: int, outputs: int, *, stride: int = 2, norm: bool = True) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel_size=4, stride=stride, padding=1, bias=not norm)
    return nn.Sequential(convolution, InstanceNorm()) if norm else convolution


def _pad_to_even(x: Tensor) -> Tensor:
    """Pad so that halving rounds up. No pixel is dropped, and no side reaches zero."""
    below, right = x.shape[2] % 2, x.shape[3] % 2
    is_needed = torch.compiler.is_exporting() or below or right
    return F.pad(x, (0, right, 0, below)) if is_needed else x
