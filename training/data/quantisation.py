"""Quantising cached features to one byte per value."""

import torch
from torch import Tensor

HEADER_ROWS = 4  # rows that hold each channel's minimum and step, as float16


def quantise(features: Tensor) -> Tensor:
    """Turn float ... x tokens x channels into uint8 ... x (HEADER_ROWS + tokens) x channels.

    Each channel has its own range, because a few channels are far larger than the rest.
    """
    low = features.amin(-2, keepdim=True).half()
    step = ((features.amax(-2, keepdim=True) - low) / 255).clamp(min=1e-4).half()
    levels = ((features - low) / step).round_().clamp_(0, 255).byte()
    limits = (
        torch.cat([low, step], -1).view(torch.uint8).reshape(*levels.shape[:-2], HEADER_ROWS, -1)
    )
    return torch.cat([limits, levels], -2)


def dequantise(packed: Tensor) -> Tensor:
    """The inverse of `quantise`, in float32."""
    limits, levels = packed[..., :HEADER_ROWS, :], packed[..., HEADER_ROWS:, :]
    low, step = (
        limits.flatten(-2)[..., None, :].contiguous().view(torch.float16).float().chunk(2, -1)
    )
    return torch.addcmul(low, levels.float(), step)
