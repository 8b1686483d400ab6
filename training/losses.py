"""What each model minimises."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..models.base import Architecture, DepthRange
from ..models.model import NEAREST
from ..models.pix2pix import Discriminator, Pix2pix
from .batches import Batch

_L1_WEIGHT = 100


class Pix2pixLoss(nn.Module):
    """The losses of generator and discriminator, arranged so that one backward pass serves both.

    Returns named terms. "loss" is the generator's; "total" is the one to minimise.
    """

    def __init__(self, settings: Pix2pix, depth: DepthRange) -> None:
        super().__init__()
        self.log_depth, self.depth = settings.log_depth, depth
        self.discriminator = Discriminator(settings.width)

    def forward(self, prediction: Tensor, batch: Batch) -> dict[str, Tensor]:
        measured, sky = batch.depth > 0, batch.depth >= self.depth.maximum
        truth = batch.depth.clamp(max=self.depth.maximum)
        clamped = prediction.clamp(max=self.depth.maximum)
        # Sky is "at least this far". Elsewhere, too far must still be pulled back.
        error = self._scaled(torch.where(sky, clamped, prediction)) - self._scaled(truth)
        l1 = (error.abs() * measured).sum() / measured.sum().clamp(min=1)

        # Clamped and masked, a prediction has the truth's limits, so these give nothing away.
        image = batch.image / 127.5 - 1
        made, real = (self._for_discriminator(depth) * measured for depth in (clamped, truth))
        self.discriminator.requires_grad_(False)
        fooling = self._cross_entropy(image, made, is_real=True)
        self.discriminator.requires_grad_(True)
        telling = self._cross_entropy(image, real, is_real=True)
        telling = telling + self._cross_entropy(image, made.detach(), is_real=False)

        loss = _L1_WEIGHT * l1 + fooling
        return {"total": loss + telling, "loss": loss, "l1": l1, "discriminator": telling}

    def _scaled(self, depth: Tensor) -> Tensor:
        return depth.clamp(min=NEAREST).log() if self.log_depth else depth

    def _for_discriminator(self, depth: Tensor) -> Tensor:
        return self._scaled(depth / self.depth.mean)

    def _cross_entropy(self, image: Tensor, depth: Tensor, *, is_real: bool) -> Tensor:
        logits = self.discriminator(image, depth).float()
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, is_real))


def loss_for(architecture: Architecture, depth: DepthRange) -> nn.Module:
    match architecture:
        case Pix2pix():
            return Pix2pixLoss(architecture, depth)
    raise TypeError(f"{architecture.name} has no loss")
