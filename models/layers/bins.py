"""Adaptive bins: depth as a weighted mean of bin centres that are predicted for each image."""

import math

import torch
from torch import Tensor

_NEAREST = 0.001
_LOG_SPAN = math.log(512)  # the log ratio of the last edge to the first, for log-spaced bins


def bin_centres(widths: Tensor, farthest: float, in_logs: bool = False) -> Tensor:
    """Turn B x bins widths that sum to 1 into B x bins centres in metres."""
    shares = widths.cumsum(-1) - widths / 2
    if in_logs:
        return farthest * torch.exp(_LOG_SPAN * (shares - 1))
    return _NEAREST + (farthest - _NEAREST) * shares


def depth_from_bins(
    features: Tensor, keys: Tensor, centres: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Weight the bin centres by the softmax of each pixel's similarity to the bins' keys.

    `features` is B x C x H x W, `keys` B x bins x C and `centres` B x bins. The result is B x 1 x H
    x W, in metres.
    """
    logits = features.flatten(2).mT @ keys.mT
    weights = (logits if bias is None else logits + bias).softmax(-1)
    return (weights @ centres[..., None]).mT.unflatten(2, features.shape[2:])


def mlp(inputs: int, hidden: int, outputs: int, leak: float = 0) -> torch.nn.Module:
    """Three linear layers with leaky ReLUs of slope `leak` between them."""
    linear, activation = torch.nn.Linear, torch.nn.LeakyReLU(leak)
    layers = linear(inputs, hidden), activation, linear(hidden, hidden), activation
    return torch.nn.Sequential(*layers, linear(hidden, outputs))
