"""The losses that any model can take, and weighted sums of them."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn

from ..models.base import NEAREST, LossTerm, Prediction, Target, Terms

_LAYER_OFFSET = 0.001  # metres that BinsFormer adds before it takes logarithms


class WeightedLoss(nn.Module):
    """Gives each term, their sum as "loss", and as "total" all that is to be minimised."""

    def __init__(self, formula: str, known: Mapping[str, LossTerm]) -> None:
        super().__init__()
        self._terms = {}
        for part in formula.split("+"):
            weight, _, name = part.strip().rpartition("*")
            self._terms[name] = float(weight or 1), (term := known[name])
            if isinstance(term, nn.Module):
                self.add_module(name, term)

    def forward(self, prediction: Prediction, target: Target) -> Terms:
        terms, summands, others = {}, [], []
        for name, (weight, term) in self._terms.items():
            found = term(prediction, target)
            terms[name], *own = found if isinstance(found, tuple) else (found,)
            summands.append(weight * terms[name])
            others += own
        loss = torch.stack(summands).sum()
        return terms | {"loss": loss, "total": sum(others, loss)}


def silog(
    prediction: Prediction, target: Target, unbiased: bool = False, offset: float = 0
) -> Tensor:
    """Over the pixels of the whole batch. It is next to 0 if none counts."""
    depth, truth = target.within_range(prediction.depth)
    errors = (depth + offset).clamp(min=1e-6).log() - (truth + offset).clamp(min=1e-6).log()
    errors = errors * target.valid
    count, total, squares = target.pool(
        torch.stack([target.valid.sum(), errors.sum(), errors.square().sum()])
    )
    mean = total / count.clamp(min=1)
    variance = (squares - total * mean) / (count - int(unbiased)).clamp(min=1)
    return 10 * (variance + 0.15 * mean**2).clamp(min=1e-12).sqrt()


def layered_silog(prediction: Prediction, target: Target) -> Tensor:
    """Each earlier layer's depth counts half as much as the next one's."""
    layers = prediction.depth, *prediction.earlier[::-1]
    losses = [silog(Prediction(each), target, True, _LAYER_OFFSET) for each in layers]
    return torch.stack([loss / 2**k for k, loss in enumerate(losses)]).sum()


def l1(prediction: Prediction, target: Target, in_logs: bool = False) -> Tensor:
    depth, truth = target.within_range(prediction.depth)
    if in_logs:
        depth, truth = depth.clamp(min=NEAREST).log(), truth.clamp(min=NEAREST).log()
    errors = (depth - truth).abs() * target.valid
    total, count = target.pool(torch.stack([errors.sum(), target.valid.sum()]))
    return total / count.clamp(min=1)


def bin_chamfer(prediction: Prediction, target: Target, in_logs: bool = False) -> Tensor:
    assert prediction.centres is not None
    scale = torch.log if in_logs else torch.clone
    truth = target.within_range(prediction.depth)[1]
    images = zip(prediction.centres, truth, target.valid, strict=True)
    return torch.stack([chamfer(scale(c), scale(d[valid])) for c, d, valid in images]).mean()


def chamfer(centres: Tensor, depths: Tensor) -> Tensor:
    """Mean squared distances to the nearest of the other set, both ways. Centres are ascending."""

    def one_way(points: Tensor, targets: Tensor) -> Tensor:
        midway = ((targets[1:] + targets[:-1]) / 2).detach()
        return (points - targets[torch.searchsorted(midway, points.detach())]).square().mean()

    if not len(depths):
        return 0 * centres.sum()
    return one_way(centres, depths.sort().values) + one_way(depths, centres)


LOSSES: dict[str, LossTerm] = {
    "silog": silog,
    "unbiased-silog": partial(silog, unbiased=True),
    "layered-silog": layered_silog,
    "l1": l1,
    "log-l1": partial(l1, in_logs=True),
    "chamfer": bin_chamfer,
    "log-chamfer": partial(bin_chamfer, in_logs=True),
}
