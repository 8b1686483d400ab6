"""A DINOv2 encoder with a DPT decoder (Ranftl et al. 2021)."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.settings import setting
from ..base import (
    ChannelLayout,
    DepthRange,
    Prediction,
    depth_factor,
    disable_autocast,
    pad_to_multiple,
)
from ..layers.encoders import Encoder, EncoderArchitecture, from_timm
from ..layers.fusion import Fusion, zero_conv
from ..layers.vit import BASE_DINO, SMALL_DINO
from .presets import SMALL, published

# No paper trains this network on one data set, so these are our own.
PRESETS = published(
    {
        "batch_size": 16,
        "learning_rate": 2e-4,
        "epochs": 20,
        "schedule": "cosine",
        "encoder_rate": 0.05,
        "weight_decay": 0.01,
        "decayed": "not-norms",
        "clip": 35,
    }
)
PRESETS["small"] = SMALL | {
    "learning_rate": 5e-3,
    "encoder_rate": 0.01,
    "height": 112,
    "crop_width": 196,
    "zoom": 3,
    "encoder": SMALL_DINO,
    "width": 32,
    "blocks": 9,
    "frozen_blocks": 9,
}


@dataclass(frozen=True)
class Dpt(EncoderArchitecture):
    """The settings of the DPT model."""

    name = "dpt"

    encoder: str = setting(BASE_DINO, "The encoder, as the name of a plain ViT in timm.")
    width: Annotated[int, Field(ge=8, le=512, multiple_of=8)] = setting(
        128, "The decoder's width in channels."
    )
    blocks: Annotated[int, Field(ge=1)] | None = setting(
        None, "The number of encoder blocks to use. The default is all."
    )
    frozen_blocks: Annotated[int, Field(ge=0)] = setting(
        0, "The number of initial encoder blocks to freeze."
    )

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        return DptNetwork(self, layout, depth)


class DptNetwork(nn.Module):
    """A ViT, and a decoder that merges its features from four depths."""

    def __init__(self, settings: Dpt, layout: ChannelLayout, depth: DepthRange) -> None:
        super().__init__()
        # Cues enter after the encoder, so that it can stay frozen. Without an image, they are its
        # input.
        encoder_layout = {"I": 3} if "I" in layout else layout
        self.encoder, self.mean_depth = Transformer(settings, encoder_layout), depth.mean
        self._encoder_channels, cues = (
            sum(encoder_layout.values()),
            sum(layout.values()) - sum(encoder_layout.values()),
        )
        self.entries = nn.ModuleList(zero_conv(cues, each) for each in self.encoder.widths if cues)
        n = settings.width
        widths = [n, n, 2 * n, 4 * n]
        resizers = (
            nn.ConvTranspose2d(widths[0], widths[0], 4, stride=4),
            nn.ConvTranspose2d(widths[1], widths[1], 2, stride=2),
            nn.Identity(),
            nn.Conv2d(widths[3], widths[3], 3, stride=2, padding=1),
        )
        self.reassemble = nn.ModuleList(
            nn.Sequential(nn.Conv2d(tokens, width, 1), resizer, nn.BatchNorm2d(width))
            for tokens, width, resizer in zip(self.encoder.widths, widths, resizers, strict=True)
        )
        self.fusion = Fusion(widths, n)
        # Patches are too coarse to tell where an edge lies, so the last layers see the inputs too.
        self.detail = nn.Sequential(
            *_convolution(sum(layout.values()), n // 2), *_convolution(n // 2, n // 2)
        )
        self.narrow = nn.Conv2d(n, n // 2, 1)
        self.finish = nn.Sequential(*_convolution(n, n // 2), *_convolution(n // 2, n // 2))
        # Not initialised to zero: after a ReLU, all its weights could take one sign and cap the
        # depth.
        self.head = nn.Conv2d(n // 2, 1, 1)

    def forward(self, inputs: Tensor) -> Prediction:
        x = pad_to_multiple(inputs, self.encoder.patch)
        maps = self.encoder(x[:, : self._encoder_channels])
        if self.entries:
            cues = F.avg_pool2d(x[:, self._encoder_channels :], self.encoder.patch)
            maps = [each + entry(cues) for each, entry in zip(maps, self.entries, strict=True)]
        maps = [layer(each) for layer, each in zip(self.reassemble, maps, strict=True)]
        detail = self.detail(F.avg_pool2d(x, 2))
        coarse = F.interpolate(self.narrow(self.fusion(maps)), detail.shape[2:], mode="bilinear")
        features = self.finish(torch.cat([coarse, detail], 1))
        with disable_autocast(x):
            output = F.interpolate(self.head(features.float()), x.shape[2:], mode="bilinear")
            output = output[..., : inputs.shape[2], : inputs.shape[3]]
            return Prediction(self.mean_depth * depth_factor(output, log_depth=True))


def _convolution(inputs: int, outputs: int) -> tuple[nn.Module, ...]:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()


class Transformer(Encoder):
    """A timm ViT that returns its patch features after each quarter of its blocks."""

    settings: Dpt

    def __init__(self, settings: Dpt, layout: ChannelLayout) -> None:
        super().__init__(settings, layout)
        blocks = self.network.blocks
        self._taps = [(len(blocks) * quarter - 1) // 4 for quarter in (1, 2, 3, 4)]
        self.patch: int = self.network.patch_embed.patch_size[0]
        self.widths = [self.network.embed_dim] * 4
        if settings.frozen_blocks and settings.pretrained:
            self.network.requires_grad_(False)
            # It was pretrained on images.
            self.network.patch_embed.requires_grad_("I" not in layout)
            blocks[settings.frozen_blocks :].requires_grad_(True)

    def forward(self, inputs: Tensor) -> list[Tensor]:
        taps = sorted(set(self._taps))
        features = self.network.forward_intermediates(
            inputs, taps, norm=True, intermediates_only=True
        )
        return [features[taps.index(tap)] for tap in self._taps]

    def _create(self, channels: int, pretrained: bool) -> Any:
        options = {"dynamic_img_size": True, "num_classes": 0}
        network = from_timm(self.settings, channels, pretrained, **options)
        network.blocks = network.blocks[: self.settings.blocks]
        return network
