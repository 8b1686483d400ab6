"""What every model is: settings that build a network, inside one that normalises its inputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class DepthRange:
    """Of the training frames, in metres."""

    mean: float
    maximum: float


@dataclass(frozen=True)
class Architecture(ABC):
    """A subclass's fields are its settings, as plain data."""

    name: ClassVar[str]

    @abstractmethod
    def build(self, channels: int, depth: DepthRange) -> nn.Module:
        """A module from B x channels x H x W, of any size, to float32 metres, B x 1 x H x W."""


class DepthNetwork(nn.Module):
    """Takes inputs in their own units, and gives each channel mean 0 and deviation 1."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture, channels: int, depth: DepthRange) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("deviation", torch.ones(channels, 1, 1))
        self.body = architecture.build(channels, depth)

    def normalise_by(self, mean: Tensor, deviation: Tensor) -> None:
        self.mean.copy_(mean[:, None, None])
        # A constant channel, such as N, has no scale; dividing would blow up its rounding errors.
        constant = deviation <= 1e-5 * mean.abs()
        self.deviation.copy_(torch.where(constant, 1, deviation)[:, None, None])

    def forward(self, inputs: Tensor) -> Tensor:
        normalised = (inputs - self.mean) / self.deviation
        depth: Tensor = self.body(normalised.contiguous(memory_format=torch.channels_last))
        return depth
