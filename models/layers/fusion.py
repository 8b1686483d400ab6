"""DPT's fusion decoder (Ranftl et al. 2021), which joins an encoder's maps from coarse to fine."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F


class Fusion(nn.Module):
    """Fuses feature maps with `widths` channels, finest first, into one of the finest's size."""

    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            nn.Conv2d(each, width, 3, padding=1, bias=False) for each in widths
        )
        self.skips = nn.ModuleList(_Residual(width) for _ in widths[1:])
        self.refiners = nn.ModuleList(
            nn.Sequential(_Residual(width), nn.Conv2d(width, width, 1)) for _ in widths
        )

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        x: Tensor = self.refiners[-1](self.laterals[-1](maps[-1]))
        for level in reversed(range(len(self.skips))):
            skip = self.skips[level](self.laterals[level](maps[level]))
            x = self.refiners[level](skip + F.interpolate(x, skip.shape[2:], mode="bilinear"))
        return x


def zero_conv(width: int, outputs: int) -> nn.Module:
    """A 1x1 convolution that is initialised to zero, so that it has no effect before training."""
    head = nn.Conv2d(width, outputs, 1)
    for parameter in head.parameters():
        nn.init.zeros_(parameter)
    return head


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.layers = nn.Sequential(nn.ReLU(), first, nn.ReLU(), second)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)
