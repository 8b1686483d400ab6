"""The default model: DINOv2 with its first blocks frozen, and a light convolutional decoder."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.settings import setting
from ..base import ChannelLayout, DepthRange, Prediction, disable_autocast, pad_to_multiple
from ..layers.edges import guided_upsampling
from ..layers.fusion import zero_conv
from ..layers.vit import BASE_DINO, PartlyFrozenVit, VitArchitecture
from .presets import Preset

_SMALL: Preset = {
    "steps": 1700,
    "batch_size": 4,
    "learning_rate": 2e-3,
    "muon": True,
    "schedule": "cosine",
    "encoder_rate": 0.025,
    "weight_decay": 0.01,
    "decayed": "not-norms",
    "clip": 1,
    "snapshot_every": 850,
    "stored_views": 4,
    "mirror": True,
    "rotation": 3,
    "zoom": 1.5,
    "aspect": 1.9,
    "brightness": 0.2,
    "saturation": 0.6,
    "blur": 1,
    "noise": 6,
}
PRESETS = {
    "small": _SMALL,
    "long": _SMALL
    | {"encoder": BASE_DINO, "tuned_blocks": 2, "encoder_rate": 0.02}
    | {"steps": 1000, "snapshot_every": 1000, "stored_views": 2},
    # The whole encoder learns, at the rate and about the size of Depth Anything V2's fine-tuning.
    "paper": _SMALL
    | {"encoder": BASE_DINO, "tuned_blocks": None, "encoder_rate": 0.0025, "patches": 1369}
    | {"steps": None, "epochs": 20, "batch_size": 8, "snapshot_every": None, "stored_views": 0},
}
_SKY_THRESHOLD = 1.5  # a logit; mistaking a tree for sky is far worse than the reverse
_CELLS = 8  # the decoder's output resolution, in cells along the side of a patch


@dataclass(frozen=True)
class Dino(VitArchitecture):
    """The settings of the default model."""

    name = "dino"
    clamps_depth = False
    predicts_sky = True
    exports_any_size = True

    patches: Annotated[int, Field(ge=4, le=10_000)] = setting(
        300,
        "The input size: images are resized to about this many ViT patches, keeping "
        "their aspect ratio.",
    )
    width: Annotated[int, Field(ge=16, le=1024, multiple_of=8)] = setting(
        128, "The decoder's width in channels."
    )

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        return DinoNetwork(self, layout, depth)

    @property
    def preprocessing_overrides(self) -> dict[str, Any]:
        return {"patches": self.patches, "patch": self.patch}

    @property
    def default_loss(self) -> str:
        return "scale-invariant + 0.5*scale + 2*gradient + sky"

    def frozen_encoder(self, body: Any) -> PartlyFrozenVit | None:
        return body.encoder if body.encoder.frozen_taps else None

    def postprocess(self, prediction: Prediction, image: Tensor, farthest: Tensor) -> Tensor:
        """Put the sky at the maximum depth, and upsample without blending it into nearer things."""
        assert prediction.sky is not None
        sky = prediction.depth.amax((1, 2, 3), keepdim=True).maximum(farthest)
        return guided_upsampling(
            prediction.depth.where(prediction.sky < _SKY_THRESHOLD, sky), image
        )


class DinoNetwork(nn.Module):
    """A partly frozen ViT, and a light decoder that outputs log depth and sky."""

    def __init__(self, settings: Dino, layout: ChannelLayout, depth: DepthRange) -> None:
        super().__init__()
        # Cues enter after the encoder, so that it can stay frozen. Without an image, they are its
        # input.
        encoder_layout = {"I": 3} if "I" in layout else layout
        self.encoder, self.mean_depth = PartlyFrozenVit(settings, encoder_layout), depth.mean
        channels, self._encoder_channels, n = (
            sum(layout.values()),
            sum(encoder_layout.values()),
            settings.width,
        )
        self.patches = nn.Linear(sum(self.encoder.widths), n)
        self.summary = nn.Linear(self.encoder.widths[-1], n)
        self.place = nn.Conv2d(2, n, 1)
        self.cues = (
            zero_conv(channels - self._encoder_channels, n)
            if channels > self._encoder_channels
            else None
        )
        self.coarse = nn.Sequential(
            *(_Residual(n), _Residual(n), nn.Conv2d(n, 2 * n, 1), nn.PixelShuffle(2)),
            *(_Residual(n // 2), nn.Conv2d(n // 2, n // 4, 1)),
        )
        # Patches are too coarse to tell where an edge lies, so the last layers see the inputs too.
        self.detail = nn.Conv2d(channels, n // 8, 3, padding=1)
        self.detail_halved = nn.Conv2d(n // 8, n // 4, 4, stride=2, padding=1)
        self.middle = nn.Sequential(_Residual(n // 4), nn.Conv2d(n // 4, n // 8, 1))
        self.fine = nn.Conv2d(n // 8, n // 8, 3, padding=1)
        self.head = nn.Conv2d(n // 8, 2, 1)  # log depth, and the logit of sky
        with torch.no_grad():
            self.head.get_parameter("bias").copy_(torch.tensor([0, -2]))

    def forward(self, inputs: Tensor, frozen: Tensor | None = None) -> Prediction:
        """`frozen` is the cached output of the encoder's frozen blocks for these inputs, if any."""
        x, patch = pad_to_multiple(inputs, self.encoder.patch, smallest=1), self.encoder.patch
        rows, columns = (side // patch for side in x.shape[2:])
        tokens = self.encoder(x[:, : self._encoder_channels], frozen)
        merged = self.patches(torch.cat(tokens, -1))[:, -rows * columns :]
        merged = merged + self.summary(tokens[-1][:, :1])
        maps = merged.unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
        maps = maps + self.place(_offsets(rows, columns, x.device))
        if self.cues:
            maps = maps + self.cues(F.avg_pool2d(x[:, self._encoder_channels :], patch))
        detail = self.detail(F.interpolate(x, (_CELLS * rows, _CELLS * columns), mode="bilinear"))
        maps = self.middle(_upsample_twice(self.coarse(maps)) + self.detail_halved(F.silu(detail)))
        maps = _upsample_twice(maps) + detail
        maps = maps + self.fine(F.silu(maps))
        with disable_autocast(x):
            output = self.head(maps.float()).contiguous()
            # Losses are computed at the decoder's resolution. Three times the pixels would add
            # nothing.
            if not (self.training and x.shape == inputs.shape):
                output = F.interpolate(output, x.shape[2:], mode="bilinear")
                output = output[..., : inputs.shape[2], : inputs.shape[3]]
            log_factor, sky = output.split(1, dim=1)
            return Prediction(self.mean_depth * log_factor.clamp(-20, 20).exp(), sky=sky)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.silu(self.first(F.silu(x))))


def _upsample_twice(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2, mode="bilinear")


def _offsets(rows: int, columns: int, device: torch.device) -> Tensor:
    """Return each patch's offset from the image centre, on which the ground's depth depends.

    The result is 1 x 2 x rows x columns, in units of ten patches.
    """
    indices = (torch.arange(n, dtype=torch.float32, device=device) for n in (rows, columns))
    axes = [(each - each.mean()) / 10 for each in indices]
    return torch.stack(torch.meshgrid(axes, indexing="ij"))[None]
