"""What a loss is given: metric truth as it is, and unscaled truth with its factor taken out."""

import torch
from torch.nn import functional as F

from ...models.base import DepthRange, Prediction, Target
from ..data.samples import Batch
from ..losses import masked_mean


def loss_inputs(
    prediction: Prediction, batch: Batch, depth: DepthRange, nearest: float
) -> tuple[Prediction, Target]:
    """Of an unscaled frame, both maps get the same geometric mean.

    So every loss, a user's too, ignores that frame's factor. Limits in metres do not apply to it.
    """
    truth = batch.depth
    if truth.shape != prediction.depth.shape:
        truth = F.interpolate(truth, prediction.depth.shape[2:], mode="nearest-exact")
    valid = truth > nearest
    farthest = torch.full((len(truth), 1, 1, 1), depth.maximum, device=truth.device)
    kinds = [frame.sequence.info.is_metric for frame in batch.frames]
    if not all(kinds):
        is_metric = torch.tensor(kinds, device=truth.device).view(-1, 1, 1, 1)
        measured = (truth > 0) & truth.isfinite()
        to_truth, to_prediction = (
            (depth.mean / masked_mean(logs, measured).exp()).where(~is_metric, 1)
            for logs in (truth.where(measured, 1).log(), prediction.depth.clamp(min=1e-6).log())
        )
        truth, prediction = truth * to_truth, prediction.scaled(to_prediction)
        beyond = 1.25 * truth.where(measured, depth.mean).amax((1, 2, 3), keepdim=True)
        valid, farthest = valid.where(is_metric, truth > 0), farthest.where(is_metric, beyond)
    if prediction.sky is not None:
        valid = valid & truth.isfinite()
    scenes = [frame.scene for frame in batch.frames]
    return prediction, Target(truth, valid, farthest, batch.image, scenes, batch.all_reduce)
