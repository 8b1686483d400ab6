"""A vision transformer whose first blocks are frozen, so that their output can be cached.

Its shape and pretrained weights come from timm. The layers are implemented here because importing
timm and torchvision would take longer than predicting a photo.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.settings import setting
from ..base import ChannelLayout
from .encoders import Encoder, EncoderArchitecture, from_timm, unsuitable_encoder

SMALL_DINO, BASE_DINO = (f"vit_{size}_patch14_dinov2.lvd142m" for size in ("small", "base"))
_TAPS = 4  # the decoder reads the output of this many final blocks


class VitShape(NamedTuple):
    """The layer sizes of a plain ViT."""

    width: int
    blocks: int
    heads: int
    hidden: int  # the hidden width of each block's MLP
    patch: int
    grid: int  # patches along a side of the position embedding
    layer_scale: bool


@dataclass(frozen=True)
class VitArchitecture(EncoderArchitecture):
    """The settings shared by architectures with a partly frozen ViT encoder."""

    encoder: str = setting(SMALL_DINO, "The encoder, as the name of a plain ViT in timm.")
    tuned_blocks: Annotated[int, Field(ge=0)] | None = setting(
        3,
        "The number of final encoder blocks to fine-tune. With 0 the encoder is frozen, "
        "and with none all of it is trained.",
    )
    encoder_shape: str = setting("", "The encoder's layer sizes. Training fills this in.")

    def resolved(self) -> Self:
        return replace(self, encoder_shape=" ".join(str(int(n)) for n in self.shape))

    @property
    def shape(self) -> VitShape:
        if not self.encoder_shape:
            return _shape_in_timm(self)
        *sizes, layer_scale = map(int, self.encoder_shape.split())
        return VitShape._make([*sizes, bool(layer_scale)])

    @property
    def patch(self) -> int:
        return self.shape.patch


class PartlyFrozenVit(Encoder):
    """Returns the layer-normalised tokens of its last four blocks, each B x tokens x width.

    The class token comes first. `forward` can take the cached output of `frozen`.
    """

    settings: VitArchitecture

    def __init__(self, settings: VitArchitecture, layout: ChannelLayout) -> None:
        super().__init__(settings, layout)
        blocks, self.patch = self.network.blocks, self.network.shape.patch
        self._taps = list(range(1, len(blocks) + 1))[-_TAPS:]
        self.widths = [self.network.shape.width] * len(self._taps)
        # Nothing is frozen if the weights are random, or if the first layer takes cues, not RGB.
        is_frozen = settings.pretrained and "I" in layout and settings.tuned_blocks is not None
        self._frozen = max(0, len(blocks) - (settings.tuned_blocks or 0)) if is_frozen else 0
        self.frozen_taps = sorted({min(tap, self._frozen) for tap in self._taps} - {0})
        self.network.requires_grad_(not self._frozen)
        blocks[self._frozen :].requires_grad_(True)
        self.network.norm.requires_grad_(False)  # unused; the decoder learns its own scale

    def forward(self, inputs: Tensor, frozen: Tensor | None = None) -> list[Tensor]:
        if self._frozen:
            frozen = self.frozen(inputs) if frozen is None else frozen
            after = dict(zip(self.frozen_taps, frozen.unbind(1), strict=True))
        else:
            after = {0: self.network.embed(inputs)}
        for index in range(self._frozen, self._taps[-1]):
            after[index + 1] = self.network.blocks[index](after[index])
        return [F.layer_norm(after[tap], after[tap].shape[-1:]) for tap in self._taps]

    @torch.no_grad()
    def frozen(self, inputs: Tensor) -> Tensor:
        """Run the frozen blocks, and return what later layers need: B x taps x tokens x width."""
        tokens, kept = self.network.embed(inputs), []
        for index, block in enumerate(self.network.blocks[: self._frozen], start=1):
            tokens = block(tokens)
            kept += [tokens] * (index in self.frozen_taps)
        return torch.stack(kept, dim=1).float()

    def _create(self, channels: int, pretrained: bool) -> Any:
        if pretrained:
            return from_timm(self.settings, channels, pretrained, num_classes=0)
        return Vit(self.settings.shape, channels, self.settings.drop_path)


class Vit(nn.Module):
    """A plain ViT with the same state-dict keys as timm's."""

    def __init__(self, shape: VitShape, channels: int, drop_path: float) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 1 + shape.grid**2, width))
        self.patch_embed = nn.ModuleDict(
            {"proj": nn.Conv2d(channels, width, shape.patch, shape.patch)}
        )
        self.blocks = nn.ModuleList(
            _Block(shape, drop_path * k / max(1, shape.blocks - 1)) for k in range(shape.blocks)
        )
        self.norm = nn.LayerNorm(width)

    def embed(self, inputs: Tensor) -> Tensor:
        """Turn B x C x H x W (multiples of the patch size) into B x tokens x width."""
        patches = self.patch_embed["proj"](inputs)
        positions = self.pos_embed[:, 1:].unflatten(1, (self.shape.grid, -1)).permute(0, 3, 1, 2)
        positions = F.interpolate(positions, patches.shape[2:], mode="bicubic", antialias=True)
        first = (self.cls_token + self.pos_embed[:, :1]).expand(patches.shape[0], -1, -1)
        return torch.cat([first, (patches + positions).flatten(2).transpose(1, 2)], 1)


class _Block(nn.Module):
    def __init__(self, shape: VitShape, drop_path: float) -> None:
        super().__init__()
        self.heads, self.drop_path, width = shape.heads, drop_path, shape.width
        self.norm1, self.norm2 = (nn.LayerNorm(width, 1e-6) for _ in range(2))
        self.attn = nn.ModuleDict({"qkv": _Linear(width, 3 * width), "proj": _Linear(width, width)})
        self.mlp = nn.ModuleDict(
            {"fc1": _Linear(width, shape.hidden), "fc2": _Linear(shape.hidden, width)}
        )
        self.ls1, self.ls2 = (
            nn.ParameterDict({"gamma": torch.ones(width)} if shape.layer_scale else {})
            for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.attn["qkv"](self.norm1(x)).unflatten(2, (3, self.heads, -1))
        attended = _attention(*mixed.permute(2, 0, 3, 1, 4)).transpose(1, 2).flatten(2)
        x = self._add_residual(x, self.attn["proj"](attended), self.ls1)
        return self._add_residual(
            x, self.mlp["fc2"](F.gelu(self.mlp["fc1"](self.norm2(x)))), self.ls2
        )

    def _add_residual(self, x: Tensor, residual: Tensor, scale: nn.ParameterDict) -> Tensor:
        if self.training and self.drop_path:
            residual = residual * F.dropout(torch.ones_like(residual[:, :1, :1]), self.drop_path)
        return torch.addcmul(x, residual, scale["gamma"]) if scale else x + residual


def _attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """On a CPU in bfloat16, two plain matrix products are twice as fast as torch's fused kernel."""
    if (query.is_cpu and query.dtype == torch.bfloat16) or torch.compiler.is_exporting():
        return (query * query.shape[-1] ** -0.5 @ key.transpose(2, 3)).softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value)


class _Linear(nn.Linear):
    """A linear layer that runs as a convolution in float32 on a CPU.

    torch then uses oneDNN instead of MKL, which is twice as fast on AMD processors.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting():
            return super().forward(x)
        pixels = x[:, None].permute(0, 3, 1, 2)
        return F.conv2d(pixels, self.weight[..., None, None], self.bias).permute(0, 2, 3, 1)[:, 0]


def _shape_in_timm(settings: VitArchitecture) -> VitShape:
    with torch.device("meta"):
        reference = from_timm(settings, 3, pretrained=False, num_classes=0)
        if type(reference).__name__ == "VisionTransformer":
            block, embedding = reference.blocks[0], reference.patch_embed
            shape = VitShape(
                reference.embed_dim,
                len(reference.blocks),
                block.attn.num_heads,
                block.mlp.fc1.out_features,
                embedding.patch_size[0],
                embedding.grid_size[0],
                hasattr(block.ls1, "gamma"),
            )
            is_gelu = type(block.mlp.act).__name__ == "GELU"
            if is_gelu and _shapes_by_key(Vit(shape, 3, 0)) == _shapes_by_key(reference):
                return shape
    raise unsuitable_encoder(settings, "it is not a plain ViT with a class token and no registers")


def _shapes_by_key(network: nn.Module) -> dict[str, torch.Size]:
    return {name: weights.shape for name, weights in network.state_dict().items()}
