"""A vision transformer whose first blocks are frozen, so that their output can be stored."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.settings import setting
from .base import Layout
from .encoders import Encoder, WithEncoder

SMALL_DINO, BASE_DINO = (f"vit_{size}_patch14_dinov2.lvd142m" for size in ("small", "base"))
_TAPS = 4  # the decoder reads the tokens after each of the last so many blocks


@dataclass(frozen=True)
class WithVit(WithEncoder):
    encoder: str = setting(SMALL_DINO, "A plain ViT from timm.")
    tuned_blocks: Annotated[int, Field(ge=0)] | None = setting(
        3, "This many of the encoder's last blocks learn. With none, all of it does."
    )

    @property
    def patch(self) -> int:
        with torch.device("meta"):
            return PartlyFrozenVit(self, {"I": 3}).patch


class PartlyFrozenVit(Encoder):
    """Gives B x tokens x width, normalised, after some of its blocks. The patches come last."""

    settings: WithVit

    def __init__(self, settings: WithVit, layout: Layout) -> None:
        super().__init__(settings, layout)
        blocks = self.network.blocks
        self.patch: int = self.network.patch_embed.patch_size[0]
        self._taps = list(range(1, len(blocks) + 1))[-_TAPS:]
        self.widths = [self.network.embed_dim] * len(self._taps)
        # Random weights, and a first layer that takes cues, have everything to learn.
        is_frozen = settings.pretrained and "I" in layout and settings.tuned_blocks is not None
        self._frozen = max(0, len(blocks) - (settings.tuned_blocks or 0)) if is_frozen else 0
        self.frozen_taps = sorted({min(tap, self._frozen) for tap in self._taps} - {0})
        self.network.requires_grad_(not self._frozen)
        blocks[self._frozen :].requires_grad_(True)
        self.network.norm.requires_grad_(False)  # the decoder's own weights take its place
        for name, layer in list(blocks.named_modules()):
            if type(layer) is nn.Linear:
                blocks.set_submodule(name, _Linear.sharing(layer))

    def forward(self, inputs: Tensor, frozen: Tensor | None = None) -> list[Tensor]:
        if not self._frozen:
            after = dict(zip(self._taps, self._tokens(inputs, self._taps), strict=True))
        else:
            frozen = self.frozen(inputs) if frozen is None else frozen
            after = dict(zip(self.frozen_taps, frozen.unbind(1), strict=True))
            self._choose_attention(inputs.device)
            for done in range(self._frozen, self._taps[-1]):
                after[done + 1] = self.network.blocks[done](after[done])
        return [F.layer_norm(after[tap], after[tap].shape[-1:]) for tap in self._taps]

    @torch.no_grad()
    def frozen(self, inputs: Tensor) -> Tensor:
        """All that the rest needs of the frozen blocks: B x taps x tokens x width."""
        return torch.stack(self._tokens(inputs, self.frozen_taps), dim=1).float()

    def _tokens(self, inputs: Tensor, taps: list[int]) -> list[Tensor]:
        self._choose_attention(inputs.device)
        options = {"output_fmt": "NLC", "intermediates_only": True, "stop_early": True}
        found = self.network.forward_intermediates(
            inputs, [tap - 1 for tap in taps], return_prefix_tokens=True, **options
        )
        return [each if isinstance(each, Tensor) else torch.cat(each[::-1], 1) for each in found]

    def _choose_attention(self, device: torch.device) -> None:
        """In bfloat16 on a CPU, two plain products take half the time of torch's fused kernel."""
        for block in self.network.blocks:
            block.attn.fused_attn = not (device.type == "cpu" and torch.is_autocast_enabled("cpu"))

    def _create(self, channels: int, pretrained: bool) -> Any:
        network = self._from_timm(channels, pretrained, dynamic_img_size=True, num_classes=0)
        if type(network).__name__ != "VisionTransformer":
            raise self._unsuitable("it is not a plain ViT")
        return network


class _Linear(nn.Linear):
    """In float32 on a CPU it runs as a convolution, for which torch uses oneDNN and not MKL.

    That is twice as fast on AMD's processors.
    """

    @classmethod
    def sharing(cls, layer: nn.Linear) -> _Linear:
        twin = cls(layer.in_features, layer.out_features, device="meta")
        twin.weight, twin.bias = layer.weight, layer.bias
        return twin

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting():
            return super().forward(x)
        pixels = x[:, None].permute(0, 3, 1, 2)
        return F.conv2d(pixels, self.weight[..., None, None], self.bias).permute(0, 2, 3, 1)[:, 0]
