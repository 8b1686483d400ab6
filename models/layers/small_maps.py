"""A faster convolution for training on a CPU, where feature maps have only a few pixels."""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MOST_PIXELS = 64  # in a whole batch


class SmallMapConv(nn.Conv2d):
    """A 3x3 convolution that trains as one matrix product when its input is tiny.

    oneDNN rearranges the weights and their gradient in every pass. With 512 channels and the 2x3
    maps of the small recipes, that takes twice as long as the arithmetic.
    """

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        if not (self.training and x.is_cpu and batch * height * width <= _MOST_PIXELS):
            return super().forward(x)
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        shifted = [padded[:, i : i + height, j : j + width] for i, j in product(range(3), repeat=2)]
        weights = self.weight.permute(0, 2, 3, 1).flatten(1)  # a view, in channels-last format
        return F.linear(torch.cat(shifted, -1), weights, self.bias).permute(0, 3, 1, 2)


def use_small_map_convs(network: nn.Module) -> None:
    """Turn the network's plain 3x3 convolutions into `SmallMapConv`, keeping their weights."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups == 1 and layer.padding_mode == "zeros":
            geometry = layer.kernel_size, layer.stride, layer.padding, layer.dilation
            if geometry == ((3, 3), (1, 1), (1, 1), (1, 1)):
                layer.__class__ = SmallMapConv
