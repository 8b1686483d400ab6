"""Multi-scale deformable self-attention (Zhu et al. 2021), in plain torch."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.arrays import Size

DROPOUT = 0.1


class DeformableLayer(nn.Module):
    """A post-norm transformer layer in which each token samples a few points on every level."""

    def __init__(self, width: int, hidden: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.shape = heads, levels, points
        self.offsets = nn.Linear(width, 2 * math.prod(self.shape))
        self.weights = nn.Linear(width, math.prod(self.shape))
        self.values, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.feedforward = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(hidden, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.dropout = nn.Dropout(DROPOUT)

    @torch.no_grad()
    def reset_sampling_offsets(self) -> None:
        """Initialise each head to look in its own direction, with points one cell apart."""
        heads, levels, points = self.shape
        for parameter in (self.offsets.weight, *self.weights.parameters()):
            parameter.zero_()
        angles = torch.arange(heads) * math.tau / heads
        directions = F.normalize(torch.stack([angles.cos(), angles.sin()], -1), p=math.inf, dim=-1)
        steps = torch.arange(1, points + 1).repeat(levels)
        self.offsets.bias.copy_((directions[:, None] * steps[:, None]).flatten())

    def forward(self, tokens: Tensor, positions: Tensor, sizes: list[Size]) -> Tensor:
        """Update B x N x C tokens: flattened levels of these `sizes`, with N x C `positions`."""
        tokens = self.norms[0](tokens + self.dropout(self.attend(tokens, positions, sizes)))
        updated: Tensor = self.norms[1](tokens + self.dropout(self.feedforward(tokens)))
        return updated

    def attend(self, tokens: Tensor, positions: Tensor, sizes: list[Size]) -> Tensor:
        """Return B x N x C: for each token, a weighted sum of a few points in every level."""
        heads, levels, points = self.shape

        def by_head(x: Tensor) -> Tensor:  # B x N x (heads C) to (B heads) x N x C
            return x.unflatten(2, (heads, -1)).transpose(1, 2).flatten(0, 1)

        queries = tokens + positions
        offsets = by_head(self.offsets(queries)).float().unflatten(2, (levels, points, 2))
        weights = by_head(self.weights(queries)).float().softmax(-1).unflatten(2, (levels, points))
        centres = torch.cat([cell_coordinates(size, tokens.device) for size in sizes])[:, None]
        values = by_head(self.values(tokens)).float().split([h * w for h, w in sizes], dim=1)
        attended = values[0].new_zeros(())
        for level, (size, value) in enumerate(zip(sizes, values, strict=True)):
            coordinates = centres + offsets[:, :, level] / offsets.new_tensor(size[::-1])
            sampled = F.grid_sample(
                value.mT.unflatten(2, size), 2 * coordinates - 1, align_corners=False
            )
            attended = attended + (sampled * weights[:, None, :, level]).sum(-1)
        output: Tensor = self.output(attended.unflatten(0, (-1, heads)).flatten(1, 2).mT)
        return output


def cell_coordinates(size: Size, device: torch.device, within: float = 0.5) -> Tensor:
    """Return the (x, y) of each cell from 0 to 1, row by row. `within=0.5` gives cell centres."""
    rows, columns = ((torch.arange(n, device=device) + within) / n for n in size)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).flatten(0, 1)


def sinusoidal_encoding(
    size: Size, width: int, device: torch.device, centred: bool = False
) -> Tensor:
    """Return a cells x width position encoding, with half the channels for y and half for x.

    Unless `centred` is set, cells are counted from 1, as in DETR.
    """
    frequencies = 10_000 ** -(torch.arange(width // 4, device=device) / (width // 4))
    coordinates = cell_coordinates(size, device, 0.5 if centred else 1)
    angles = math.tau * coordinates.flip(-1)[..., None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
