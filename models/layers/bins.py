"""Depth as a blend of bins, whose widths a network chooses for each image."""

import math

import torch
from torch import Tensor

_NEAREST = 0.001
_LOG_SPAN = math.log(512)  # of the farthest edge over the nearest, where they are spaced in logs


def bin_centres(widths: Tensor, farthest: float, in_logs: bool = False) -> Tensor:
    """In metres, from widths that sum to 1 along the last axis."""
    shares = widths.cumsum(-1) - widths / 2
    if in_logs:
        return farthest * torch.exp(_LOG_SPAN * (shares - 1))
    return _NEAREST + (farthest - _NEAREST) * shares


def depth_from_bins(
    features: Tensor, keys: Tensor, centres: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Each pixel weighs the centres by how well its features match each bin's key.

    From B x C x H x W features and B x bins x C keys, to B x 1 x H x W metres.
    """
    logits = features.flatten(2).mT @ keys.mT
    weights = (logits if bias is None else logits + bias).softmax(-1)
    return (weights @ centres[..., None]).mT.unflatten(2, features.shape[2:])


def mlp(inputs: int, hidden: int, outputs: int, leak: float = 0) -> torch.nn.Module:
    linear, activation = torch.nn.Linear, torch.nn.LeakyReLU(leak)
    layers = linear(inputs, hidden), activation, linear(hidden, hidden), activation
    return torch.nn.Sequential(*layers, linear(hidden, outputs))
