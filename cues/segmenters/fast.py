"""The segmenter `detr-sam-fast`, which uses int8 layers on a CPU and a smaller input for SAM."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers.models.sam2.modeling_sam2 import do_pool, window_unpartition

from ...core.arrays import Array
from ...core.devices import mixed_precision
from ..int8 import Int8ResNet, has_int8, quantise_linears
from .detector_sam import DetectorWithSam


class FastDetrWithSam(DetectorWithSam):
    """A faster `DetectorWithSam` for DETR and SAM 2. Its output must not change: runs rely on it.

    DETR's input is not reduced, because even at 95% of its size an eighth of the objects in street
    scenes are missed.
    """

    def __init__(
        self, library: Any, detector: str, sam: str, confidence: float, device: torch.device
    ) -> None:
        super().__init__(library, detector, sam, confidence, device)
        if has_int8(device):
            detr = self._detector.model
            detr.backbone.model = Int8ResNet(detr.backbone.model)
            quantise_linears(detr.encoder, ["fc1", "fc2"])
            quantise_linears(self._sam.vision_encoder, ["qkv", "proj", "proj_in", "proj_out"])
            two_way = self._sam.mask_decoder.transformer
            for layer in two_way.layers:  # the projections of all image tokens, run for each box
                quantise_linears(layer.cross_attn_token_to_image, ["k_proj", "v_proj"])
                quantise_linears(layer.cross_attn_image_to_token, ["q_proj", "o_proj"])
            quantise_linears(two_way.final_attn_token_to_image, ["k_proj", "v_proj"])

    def _most_pixels(self, size: Array) -> float:
        """Return SAM's pixel budget: 200,000 for a KITTI frame, and 500,000 for a 4:3 frame."""
        return float(np.clip(670_000 * size.min() / size.max(), 200_000, 500_000))

    def _encode(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Run SAM's encoder, and skip the outputs that the mask decoder never reads."""
        hiera, neck = self._sam.vision_encoder.backbone, self._sam.vision_encoder.neck.convs
        x, stages = hiera.patch_embed(pixels), []
        x = x + hiera._get_pos_embed(x.shape[1:3])
        with nullcontext() if has_int8(self._device) else mixed_precision(self._device):
            for number, block in enumerate(hiera.blocks):
                x = _hiera_block(block, x)
                stages += [x.float().permute(0, 3, 1, 2)] * (number in hiera.stage_ends)
        decoder = self._sam.mask_decoder
        return (
            _fused_convolutions(neck[3], decoder.conv_s0, stages[0]),
            _fused_convolutions(neck[2], decoder.conv_s1, stages[1]),
            neck[1](stages[2]) + F.interpolate(neck[0](stages[3]), scale_factor=2),
        )


def _fused_convolutions(first: Any, second: Any, x: Tensor) -> Tensor:
    """Apply two 1x1 convolutions as one, without computing the wide feature map between them."""
    outer = second.weight.flatten(1)
    weight = (outer @ first.weight.flatten(1))[..., None, None]
    return F.conv2d(x, weight, outer @ first.bias + second.bias)


def _hiera_block(block: Any, x: Tensor) -> Tensor:
    """Run a Hiera block on B x H x W x C. It pads after the projection, which saves work."""
    normed, attention, window = block.layer_norm1(x), block.attn, block.window_size
    if block.dim != block.dim_out:
        x = do_pool(block.proj(normed), block.query_stride)
    mixed = attention.qkv(normed)
    if window:
        batch, height, width, _ = mixed.shape
        padded = height + -height % window, width + -width % window
        if padded != (height, width):
            whole = attention.qkv.bias.to(mixed.dtype).repeat(batch, *padded, 1)
            whole[:, :height, :width] = mixed
            mixed = whole
        tiles = mixed.unflatten(2, (-1, window)).unflatten(1, (-1, window))
        mixed = tiles.transpose(2, 3).flatten(0, 2)
    query, key, value = mixed.chunk(3, dim=-1)
    query = do_pool(query, block.query_stride)
    heads = (
        each.flatten(1, 2).unflatten(2, (attention.num_attention_heads, -1)).transpose(1, 2)
        for each in (query, key, value)
    )
    attended = F.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(query.shape)
    if window:
        side, size = query.shape[1], x.shape[1:3]
        attended = window_unpartition(attended, side, [n + -n % side for n in size], size)
    x = x + attention.proj(attended)
    change: Tensor = block.mlp(block.layer_norm2(x))
    return x + change
