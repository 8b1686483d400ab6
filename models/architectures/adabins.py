"""AdaBins (Bhat et al. 2021), and the variants of Auty and Mikolajczyk that take cues."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.arrays import Size
from ...core.devices import IMAGENET_MEAN, IMAGENET_STD
from ...core.settings import setting
from ..base import (
    ChannelLayout,
    DepthRange,
    Prediction,
    depth_factor,
    disable_autocast,
    pad_to_multiple,
    resize_like,
    split_channels,
)
from ..layers.bins import bin_centres, depth_from_bins, mlp
from ..layers.encoders import PyramidArchitecture, PyramidEncoder
from .presets import RESNET, SMALL, Preset, published

_MOST_TOKENS = 500
_STACK_WIDTH = 10
_EMBEDDED_CUES = "AF"  # apparent and familiar size
_B1, _B5 = "tf_efficientnet_b1.ap_in1k", "tf_efficientnet_b5.ap_in1k"


@dataclass(frozen=True)
class AdaBins(PyramidArchitecture):
    """The settings of AdaBins. The defaults are those of the paper."""

    name = "adabins"

    encoder: str = setting(_B5, "The encoder, as the name of a timm model.")
    width: Annotated[int, Field(ge=16, le=4096)] | None = setting(
        None, "The decoder's width in channels. The default is that of the encoder's last layer."
    )
    embedding: Annotated[int, Field(ge=4, le=256, multiple_of=4)] = setting(
        128, "The width of the bin transformer, which is also its number of queries."
    )
    patch: Annotated[int, Field(ge=1, le=32)] = setting(
        16, "The patch size of the bin transformer."
    )
    bins: Annotated[int, Field(ge=0, le=1024)] = setting(
        256, "The number of depth bins. With 0, the decoder regresses depth directly."
    )
    log_depth: bool = setting(
        False, "Space the bins in log depth or, without bins, regress log depth."
    )
    stacks: bool = setting(
        False, "Embed each of the cues A and F into ten learned channels before the encoder."
    )
    original_decoder: bool = setting(
        False, "Pad the decoder's first feature map, as the official code does."
    )

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        return AdaBinsNetwork(self, layout, depth)

    def load_pretrained(self, body: Any) -> tuple[Tensor, Tensor] | None:
        statistics = super().load_pretrained(body)
        # AdvProp's weights were trained with 0.5 for both, but the authors feed them ImageNet's.
        if statistics and self.encoder.endswith((".ap_in1k", "_ap")):
            return 255 * torch.tensor(IMAGENET_MEAN), 255 * torch.tensor(IMAGENET_STD)
        return statistics

    @property
    def default_loss(self) -> str:
        chamfer = "log-chamfer" if self.log_depth else "chamfer"
        return f"unbiased-silog + 0.1*{chamfer}" if self.bins else "unbiased-silog"


def _presets(batch_size: int, bins: int, encoder: str) -> dict[str, Preset]:
    paper = {
        "batch_size": batch_size,
        "learning_rate": 3.57e-4,
        "epochs": 25,
        "schedule": "one-cycle",
        "weight_decay": 0.1,
        "clip": 0.1,
        "sync_norms": True,
        "nearest": 0.001,
        "bins": bins,
        "encoder": encoder,
    }
    small = {"encoder": RESNET, "first_layer": "zero", "width": 256, "embedding": 32, "patch": 4}
    return published(paper) | {"small": SMALL | small | {"bins": min(bins, 64), "log_depth": True}}


AUTY = AdaBins(_B1, first_layer="random", stacks=True)
PRESETS, AUTY_PRESETS = _presets(16, 256, _B5), _presets(9, 256, _B1)
PLAIN_PRESETS = _presets(9, 0, _B5)  # B5 as in the paper, although its code uses B1


class AdaBinsNetwork(nn.Module):
    """An encoder and decoder whose head blends depth bins, or outputs depth directly."""

    def __init__(self, settings: AdaBins, layout: ChannelLayout, depth: DepthRange) -> None:
        super().__init__()
        self.layout, self.depth, self.log_depth = layout, depth, settings.log_depth
        stacked = [letter for letter in layout if settings.stacks and letter in _EMBEDDED_CUES]
        self.stacks = nn.ModuleDict({letter: _stack(layout[letter]) for letter in stacked})
        self.encoder = PyramidEncoder(settings, layout | dict.fromkeys(stacked, _STACK_WIDTH))
        width = settings.width or self.encoder.widths[-1]
        outputs = settings.embedding if settings.bins else 1
        self.decoder = Decoder(self.encoder.widths, width, outputs, int(settings.original_decoder))
        self.bins = AdaptiveBins(settings, depth.maximum) if settings.bins else None

    def forward(self, inputs: Tensor) -> Prediction:
        x = pad_to_multiple(inputs, 8)
        if self.stacks:
            parts = split_channels(x, self.layout).items()
            x = torch.cat(
                [self.stacks[k](part) if k in self.stacks else part for k, part in parts], 1
            )
        features = self.decoder(self.encoder(x))
        if self.bins is not None:
            depth, centres = self.bins(self.decoder.head(features))
        else:
            with disable_autocast(x):
                # Predict relative to the mean depth. Starting at zero, the ReLU would kill half the
                # pixels.
                output, centres = self.decoder.head(features.float()), None
                depth = self.depth.mean * depth_factor(output, self.log_depth) + 1e-4
        upsampled = resize_like(depth, x)[..., : inputs.shape[2], : inputs.shape[3]]
        return Prediction(upsampled, centres=centres)


class Decoder(nn.Module):
    """The U-Net decoder. The caller applies `head`, in whichever precision it needs."""

    def __init__(self, skips: list[int], width: int, outputs: int, padding: int) -> None:
        super().__init__()
        self.bottom = nn.Conv2d(skips[-1], width, 1, padding=padding)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *_convolution((width >> k) + skip, width >> (k + 1)),
                *_convolution(width >> (k + 1), width >> (k + 1)),
            )
            for k, skip in enumerate(reversed(skips[:-1]))
        )
        self.head = nn.Conv2d(width >> 4, outputs, 3, padding=1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        x: Tensor = self.bottom(maps[-1])
        for block, skip in zip(self.blocks, reversed(maps[:-1]), strict=True):
            x = block(torch.cat([resize_like(x, skip), skip], 1))
        return x


class AdaptiveBins(nn.Module):
    """The mini-ViT. Its first token predicts the bin widths, and the next ones query the pixels.

    It maps B x C x H x W features to B x 1 x H x W depth and B x bins centres, in metres.
    """

    def __init__(self, settings: AdaBins, farthest: float) -> None:
        super().__init__()
        n = self.queries = settings.embedding
        self.patch, self.farthest, self.in_logs = settings.patch, farthest, settings.log_depth
        self.embed = nn.Conv2d(n, n, self.patch, stride=self.patch)
        self.positions = nn.Parameter(torch.rand(_MOST_TOKENS, n))
        layers = (nn.TransformerEncoderLayer(n, 4, 8 * n, batch_first=True) for _ in range(4))
        self.transformer = nn.Sequential(*layers)
        self.widths = mlp(n, 2 * n, settings.bins, leak=0.01)
        self.pixels = nn.Conv2d(n, n, 3, padding=1)
        self.to_bins = nn.Linear(n, settings.bins)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        grid = features.shape[2] // self.patch, features.shape[3] // self.patch
        tokenised = features
        if not self.queries < math.prod(grid) <= _MOST_TOKENS:
            size = [
                side * self.patch
                for side in self._grid_like((features.shape[2], features.shape[3]))
            ]
            tokenised = F.interpolate(features, size, mode="bilinear")
        tokens = self.embed(tokenised).flatten(2).mT
        tokens = self.transformer(tokens + self.positions[: tokens.shape[1]])
        pixels = self.pixels(features)
        with disable_autocast(features):
            widths = self.widths(tokens[:, 0].float()).relu() + 0.1
            centres = bin_centres(
                widths / widths.sum(-1, keepdim=True), self.farthest, self.in_logs
            )
            # Both steps are linear, so they are multiplied once here instead of at every pixel.
            keys = self.to_bins.weight @ tokens[:, 1 : self.queries + 1].float()
            return depth_from_bins(pixels.float(), keys, centres, self.to_bins.bias), centres

    def _grid_like(self, size: Size) -> Size:
        """Return a token grid of about this shape, with a token for each query and at most 500."""
        if math.prod(size) > _MOST_TOKENS * self.patch**2:
            rows = max(1, int(math.sqrt(_MOST_TOKENS * size[0] / size[1])))
            return min(rows, _MOST_TOKENS), max(1, _MOST_TOKENS // rows)
        rows = min(max(1, round(math.sqrt(self.queries * size[0] / size[1]))), self.queries)
        return rows, self.queries // rows + 1


def _convolution(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.LeakyReLU()]


def _stack(inputs: int) -> nn.Module:
    first, second = nn.Conv2d(inputs, _STACK_WIDTH, 1), nn.Conv2d(_STACK_WIDTH, _STACK_WIDTH, 1)
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
