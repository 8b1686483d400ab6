"""Shifted-window attention as in the original Swin, for maps that are not a multiple of the window.

timm shifts such a map before it pads it. Its mask then misses the seam, so the top of the image
attends to the bottom, and the left to the right.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MASKED = -100.0


def pad_before_shifting(network: nn.Module) -> None:
    """Replace each shifted block of a timm Swin in place. State-dict keys do not change."""
    from timm.models.swin_transformer import SwinTransformerBlock

    for name, block in list(network.named_modules()):
        if isinstance(block, SwinTransformerBlock) and any(block.shift_size):
            network.set_submodule(name, ShiftedBlock(block))


class ShiftedBlock(nn.Module):
    """A shifted Swin block on B x H x W x C tensors that reuses the layers of a timm block."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.window: tuple[int, int] = block.window_size
        self.shift: tuple[int, int] = block.shift_size
        self.norm1, self.attn, self.drop_path1 = block.norm1, block.attn, block.drop_path1
        self.norm2, self.mlp, self.drop_path2 = block.norm2, block.mlp, block.drop_path2

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.drop_path1(self._attend(self.norm1(x)))
        return x + self.drop_path2(self.mlp(self.norm2(x)))

    def _attend(self, x: Tensor) -> Tensor:
        (rows, columns), (down, right), (height, width) = self.window, self.shift, x.shape[1:3]
        x = F.pad(x, (0, 0, 0, -width % columns, 0, -height % rows)).roll((-down, -right), (1, 2))
        # Cells that wrapped around share windows with cells that did not, so they are masked.
        wrapped = x.new_zeros(1, *x.shape[1:3], 1)
        wrapped[:, x.shape[1] - down :] += 1
        wrapped[:, :, x.shape[2] - right :] += 2
        regions = self._windows(wrapped)
        attended = self.attn(self._windows(x), mask=(regions != regions.mT).to(x.dtype) * _MASKED)
        grid = attended.reshape(
            len(x), x.shape[1] // rows, x.shape[2] // columns, rows, columns, -1
        )
        whole = grid.transpose(2, 3).reshape(x.shape)
        return torch.roll(whole, self.shift, (1, 2))[:, :height, :width]

    def _windows(self, x: Tensor) -> Tensor:
        """Partition B x H x W x C into (B * windows) x cells x C."""
        cut = x.unflatten(2, (-1, self.window[1])).unflatten(1, (-1, self.window[0]))
        return cut.transpose(2, 3).flatten(3, 4).flatten(0, 2)
