"""BinsFormer (Li et al. 2022): each bin is a query, refined from coarse features to fine ones."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.errors import DepthcueError
from ...core.settings import newer_setting, setting
from ..base import (
    ChannelLayout,
    DepthRange,
    LossTerm,
    Prediction,
    Target,
    disable_autocast,
    pad_to_multiple,
    resize_like,
)
from ..layers.bins import bin_centres, depth_from_bins, mlp
from ..layers.deformable import DeformableLayer, sinusoidal_encoding
from ..layers.encoders import PyramidArchitecture, PyramidEncoder
from .presets import RESNET, SMALL, published

PRESETS = published(
    {
        "batch_size": 16,
        "learning_rate": 1e-4,
        "steps": 38_400,
        "schedule": "one-cycle",
        "cycle_momentum": False,
        "weight_decay": 0.01,
        "decayed": "not-norms",
        "clip": 35,
        "rotation": 2.5,
        "rotation_chance": 0.5,
        "snapshot_every": 800,
        "drop_path": 0.3,
    }
)
PRESETS["nyu"] |= {"scenes": 25}
PRESETS["small"] = SMALL | {
    "encoder": RESNET,
    "width": 32,
    "hidden": 64,
    "heads": 4,
    "points": 2,
    "neck_layers": 1,
    "layers_per_level": 1,
    "bins": 32,
    "log_depth": True,
}
# The thesis's BFn is BinsFormer trained from scratch, without augmentation.
_PLAIN = {"batch_size": 8, "rotation": 0, "mirror": False} | dict.fromkeys(
    ["crop_height", "crop_width", "brightness"]
)
BFN_PRESETS = {
    name: preset
    | {"encoder_rate": 1, "pretrained": False}
    | ({"steps": 1000} if name == "small" else _PLAIN)
    for name, preset in PRESETS.items()
}
_LEVELS = 3  # strides 8, 16 and 32

Count = Annotated[int, Field(ge=1, le=16)]


@dataclass(frozen=True)
class BinsFormer(PyramidArchitecture):
    """The settings of BinsFormer. The defaults are those of the paper's Swin-T model."""

    name = "binsformer"

    encoder: str = setting(
        "swin_tiny_patch4_window7_224.ms_in1k", "The encoder, as the name of a timm model."
    )
    width: Annotated[int, Field(ge=32, le=1024, multiple_of=32)] = setting(
        256, "The decoder's width in channels."
    )
    hidden: Annotated[int, Field(ge=16, le=4096)] = setting(
        1024, "The feed-forward width of the neck. The decoder's is twice this."
    )
    heads: Annotated[int, Field(ge=1, le=32)] = setting(8, "The number of attention heads.")
    points: Count = setting(
        8, "The number of sampling points per head and level in deformable attention."
    )
    neck_layers: Count = setting(6, "The number of deformable attention layers in the neck.")
    layers_per_level: Count = setting(3, "The number of decoder layers for each feature level.")
    cycle_levels: bool = setting(
        False,
        "Cycle through the feature levels layer by layer, instead of finishing one level first.",
    )
    bins: Annotated[int, Field(ge=2, le=1024)] = setting(64, "The number of depth bins.")
    scenes: Annotated[int, Field(ge=0, le=1000)] = setting(
        0, "The number of room classes for the auxiliary scene loss. 0 turns it off."
    )
    log_depth: bool = setting(False, "Space the bins in log depth.")
    centred_code: bool = newer_setting(
        False,
        "Compute the position encoding at cell centres instead of their far corners.",
        before=True,
    )

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        if self.width % self.heads:
            raise DepthcueError(
                f"The setting width ({self.width}) is not a multiple of heads ({self.heads}).",
                "Change one of them with --set.",
            )
        return BinsFormerNetwork(self, layout, depth.maximum)

    @property
    def default_loss(self) -> str:
        return "layered-silog + 0.01*scene" if self.scenes else "layered-silog"

    def extra_losses(self, depth: DepthRange, scenes: set[str]) -> dict[str, LossTerm]:
        kinds = sorted(set(map(_kind_of_room, scenes)))[: self.scenes]
        return {"scene": partial(_scene_loss, kinds)} if self.scenes else {}


def _scene_loss(kinds: list[str], prediction: Prediction, target: Target) -> Tensor:
    rooms = [kinds.index(k) if k in kinds else -100 for k in map(_kind_of_room, target.scenes)]
    labels = torch.tensor(rooms, device=target.depth.device)  # -100 is ignored
    losses = [F.cross_entropy(each, labels, reduction="none") for each in prediction.scene_logits]
    return torch.stack(losses).mean(1).sum()


def _kind_of_room(scene: str) -> str:
    return scene.rpartition("/")[2].partition("_")[0]


class BinsFormerNetwork(nn.Module):
    """A feature pyramid, and a transformer decoder whose queries become depth bins."""

    def __init__(self, settings: BinsFormer, layout: ChannelLayout, farthest: float) -> None:
        super().__init__()
        self.encoder = PyramidEncoder(settings, layout)
        widths, n = self.encoder.widths[1:], settings.width
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in widths)
        self.neck = Neck(settings, widths[1:])
        self.laterals = nn.ModuleList(_convolution(width, n, 1, leak=0) for width in widths[2::-1])
        self.smoothers = nn.ModuleList(_convolution(n, n, 3) for _ in self.laterals)
        self.decoder = BinsDecoder(settings, farthest)
        for name, parameter in self.named_parameters():
            if parameter.ndim > 1 and not name.startswith("encoder."):
                nn.init.xavier_uniform_(parameter)
        for layer in self.neck.modules():
            if isinstance(layer, DeformableLayer):
                layer.reset_sampling_offsets()

    def forward(self, inputs: Tensor) -> Prediction:
        x = pad_to_multiple(inputs, 8)
        maps = [
            norm(each.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            for norm, each in zip(self.norms, self.encoder(x)[1:], strict=True)
        ]
        levels = self.neck(maps[1:])
        pixels = levels[0]
        for lateral, smoother, skip in zip(self.laterals, self.smoothers, maps[2::-1], strict=True):
            pixels = smoother(resize_like(pixels, skip) + lateral(skip))
        depths, scene_logits = self.decoder(levels, pixels)
        *intermediate, last = (
            resize_like(d, x)[..., : inputs.shape[2], : inputs.shape[3]] for d in depths
        )
        return Prediction(last, tuple(intermediate), scene_logits=tuple(scene_logits))


class Neck(nn.Module):
    """A deformable attention encoder over the feature maps at strides 8, 16 and 32."""

    def __init__(self, settings: BinsFormer, widths: list[int]) -> None:
        super().__init__()
        n, self.settings = settings.width, settings
        self.projections = nn.ModuleList(_convolution(width, n, 1) for width in widths)
        self.levels = nn.Parameter(torch.empty(_LEVELS, n))
        self.layers = nn.ModuleList(
            DeformableLayer(n, settings.hidden, settings.heads, _LEVELS, settings.points)
            for _ in range(settings.neck_layers)
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        maps = [project(each) for project, each in zip(self.projections, maps, strict=True)]
        sizes = [(each.shape[2], each.shape[3]) for each in maps]
        tokens = torch.cat([each.flatten(2).mT for each in maps], 1)
        positions = torch.cat(_positions(maps, self.levels, self.settings))
        for layer in self.layers:
            tokens = layer(tokens, positions, sizes)
        parts = tokens.split([h * w for h, w in sizes], dim=1)
        return [part.mT.unflatten(2, size) for part, size in zip(parts, sizes, strict=True)]


class BinsDecoder(nn.Module):
    """Refines the bin queries. It returns depth after each level in training, or else once."""

    def __init__(self, settings: BinsFormer, farthest: float) -> None:
        super().__init__()
        n, self.settings, self.farthest = settings.width, settings, farthest
        queries = settings.bins + bool(settings.scenes)
        self.contents = nn.Parameter(torch.empty(queries, n))
        self.positions = nn.Parameter(torch.empty(queries, n))
        self.levels = nn.Parameter(torch.empty(_LEVELS, n))
        self.layers = nn.ModuleList(
            QueryLayer(n, 2 * settings.hidden, settings.heads)
            for _ in range(_LEVELS * settings.layers_per_level)
        )
        self.norm, self.widths, self.keys = nn.LayerNorm(n), nn.Linear(n, 1), mlp(n, n, n)
        self.scene = mlp(n, n, settings.scenes) if settings.scenes else None

    def forward(self, levels: list[Tensor], pixels: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        values = [each.flatten(2).mT for each in levels]
        positions = _positions(levels, self.levels, self.settings)
        keys = [value + position for value, position in zip(values, positions, strict=True)]
        queries, each = self.contents.expand(len(pixels), -1, -1), self.settings.layers_per_level
        depths, scene_logits = [], []
        for number, layer in enumerate(self.layers):
            level = -1 - (number % _LEVELS if self.settings.cycle_levels else number // each)
            queries = layer(queries, self.positions, keys[level], values[level])
            if (number + 1) % (each if self.training else len(self.layers)) == 0:
                with disable_autocast(pixels):
                    normal = self.norm(queries.float())
                    depths.append(self._depth(normal[:, -self.settings.bins :], pixels.float()))
                    scene_logits += [] if self.scene is None else [self.scene(normal[:, 0])]
        return depths, scene_logits

    def _depth(self, bins: Tensor, pixels: Tensor) -> Tensor:
        widths = self.widths(bins)[..., 0].softmax(-1)
        centres = bin_centres(widths, self.farthest, self.settings.log_depth)
        return depth_from_bins(pixels, self.keys(bins), centres)


class QueryLayer(nn.Module):
    """Post-norm: attention to the image, then among the queries, then a feed-forward layer."""

    def __init__(self, width: int, hidden: int, heads: int) -> None:
        super().__init__()
        self.across = nn.MultiheadAttention(width, heads, batch_first=True)
        self.among = nn.MultiheadAttention(width, heads, batch_first=True)
        self.feedforward = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(self, x: Tensor, positions: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        x = self.norms[0](x + self.across(x + positions, keys, values, need_weights=False)[0])
        x = self.norms[1](x + self.among(x + positions, x + positions, x, need_weights=False)[0])
        updated: Tensor = self.norms[2](x + self.feedforward(x))
        return updated


def _positions(maps: list[Tensor], levels: Tensor, settings: BinsFormer) -> list[Tensor]:
    """Return each map's position encoding plus its level embedding, as cells x width."""
    return [
        sinusoidal_encoding(
            (m.shape[2], m.shape[3]), settings.width, m.device, settings.centred_code
        )
        + level
        for m, level in zip(maps, levels, strict=True)
    ]


def _convolution(inputs: int, outputs: int, side: int, leak: float = 0.01) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(leak))
