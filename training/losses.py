"""What each model minimises. A loss gives named terms: "loss", and "total" if that is more."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..models.adabins import AdaBins
from ..models.base import DepthRange, Prediction
from ..models.binsformer import BinsFormer
from ..models.model import NEAREST
from ..models.pix2pix import Discriminator, Pix2pix
from .batches import Batch
from .processes import summed
from .recipes import Recipe

Terms = dict[str, Tensor]

_L1_WEIGHT = 100
_CHAMFER_WEIGHT = 0.1
_SCENE_WEIGHT = 0.01


def loss_for(recipe: Recipe, depth: DepthRange, scenes: set[str]) -> nn.Module:
    if isinstance(recipe.architecture, Pix2pix):
        return Pix2pixLoss(recipe.architecture, depth)
    return SilogLoss(recipe, depth.maximum, scenes)


def within_range(prediction: Tensor, truth: Tensor, farthest: float) -> tuple[Tensor, Tensor]:
    """Sky is "at least this far". Elsewhere, too far must still be pulled back."""
    at_least = torch.where(truth >= farthest, prediction.clamp(max=farthest), prediction)
    return at_least, truth.clamp(max=farthest)


def silog(prediction: Tensor, truth: Tensor, counted: Tensor, unbiased: bool) -> Tensor:
    """Over the pixels of all processes. It is next to 0 if none counts."""
    errors = (prediction.clamp(min=1e-6).log() - truth.clamp(min=1e-6).log()) * counted
    count, total, squares = summed(
        torch.stack([counted.sum(), errors.sum(), errors.square().sum()])
    )
    mean = total / count.clamp(min=1)
    variance = (squares - total * mean) / (count - int(unbiased)).clamp(min=1)
    return 10 * (variance + 0.15 * mean**2).clamp(min=1e-12).sqrt()


def chamfer(centres: Tensor, depths: Tensor) -> Tensor:
    """Mean squared distances to the nearest of the other set, both ways. Centres are ascending."""

    def one_way(points: Tensor, targets: Tensor) -> Tensor:
        midway = ((targets[1:] + targets[:-1]) / 2).detach()
        return (points - targets[torch.searchsorted(midway, points.detach())]).square().mean()

    if not len(depths):
        return 0 * centres.sum()
    return one_way(centres, depths.sort().values) + one_way(depths, centres)


class SilogLoss(nn.Module):
    """BTS's loss, with AdaBins's chamfer term, or BinsFormer's earlier layers and scene query."""

    def __init__(self, recipe: Recipe, farthest: float, scenes: set[str]) -> None:
        super().__init__()
        model = recipe.architecture
        self.nearest, self.farthest = recipe.nearest, farthest
        self.unbiased = isinstance(model, AdaBins | BinsFormer)
        self.offset = 0.001 if isinstance(model, BinsFormer) else 0
        self.in_logs = getattr(model, "log_depth", False)
        kinds = sorted(set(map(_kind_of_room, scenes)))[: getattr(model, "scenes", 0)]
        self.rooms = {kind: number for number, kind in enumerate(kinds)}

    def forward(self, prediction: Prediction, batch: Batch) -> Terms:
        counted = batch.depth > self.nearest
        stages = [
            self._silog(each, batch, counted)
            for each in (prediction.depth, *prediction.earlier[::-1])
        ]
        terms = {
            "silog": stages[0],
            "loss": torch.stack([s / 2**k for k, s in enumerate(stages)]).sum(),
        }
        if prediction.centres is not None:
            scale = torch.log if self.in_logs else torch.clone
            images = zip(
                prediction.centres, batch.depth.clamp(max=self.farthest), counted, strict=True
            )
            terms["chamfer"] = torch.stack(
                [chamfer(scale(c), scale(d[m])) for c, d, m in images]
            ).mean()
            terms["loss"] = terms["loss"] + _CHAMFER_WEIGHT * terms["chamfer"]
        if prediction.scene_logits:
            rooms = [self.rooms.get(_kind_of_room(frame.scene), -100) for frame in batch.frames]
            labels = torch.tensor(rooms, device=batch.depth.device)  # -100 is ignored
            losses = [
                F.cross_entropy(each, labels, reduction="none") for each in prediction.scene_logits
            ]
            terms["scene"] = torch.stack(losses).mean(1).sum()
            terms["loss"] = terms["loss"] + _SCENE_WEIGHT * terms["scene"]
        return terms

    def _silog(self, depth: Tensor, batch: Batch, counted: Tensor) -> Tensor:
        depth, truth = within_range(depth, batch.depth, self.farthest)
        return silog(depth + self.offset, truth + self.offset, counted, self.unbiased)


def _kind_of_room(scene: str) -> str:
    return scene.rpartition("/")[2].partition("_")[0]


class Pix2pixLoss(nn.Module):
    """The losses of generator and discriminator, arranged so that one backward pass serves both."""

    def __init__(self, settings: Pix2pix, depth: DepthRange) -> None:
        super().__init__()
        self.log_depth, self.depth = settings.log_depth, depth
        self.discriminator = Discriminator(settings.width)

    def forward(self, prediction: Prediction, batch: Batch) -> Terms:
        measured = batch.depth > 0
        depth, truth = within_range(prediction.depth, batch.depth, self.depth.maximum)
        errors = (self._scaled(depth) - self._scaled(truth)).abs() * measured
        total, count = summed(torch.stack([errors.sum(), measured.sum()]))
        l1 = total / count.clamp(min=1)

        # Clamped and masked, a prediction has the truth's limits, so these give nothing away.
        image, clamped = batch.image / 127.5 - 1, depth.clamp(max=self.depth.maximum)
        made, real = (self._scaled(each / self.depth.mean) * measured for each in (clamped, truth))
        frozen = {name: weight.detach() for name, weight in self.discriminator.named_parameters()}
        fooling = _cross_entropy(
            torch.func.functional_call(self.discriminator, frozen, (image, made)), True
        )
        telling = _cross_entropy(self.discriminator(image, real), True)
        telling = telling + _cross_entropy(self.discriminator(image, made.detach()), False)

        loss = _L1_WEIGHT * l1 + fooling
        return {"total": loss + telling, "loss": loss, "l1": l1, "discriminator": telling}

    def _scaled(self, depth: Tensor) -> Tensor:
        return depth.clamp(min=NEAREST).log() if self.log_depth else depth


def _cross_entropy(logits: Tensor, is_real: bool) -> Tensor:
    return F.binary_cross_entropy_with_logits(
        logits.float(), torch.full_like(logits, is_real, dtype=torch.float32)
    )
