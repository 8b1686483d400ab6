"""Preparing a prediction and its ground truth for the losses."""

import torch
from torch.nn import functional as F

from ...models.base import DepthRange, Prediction, Target
from ..data.samples import Batch
from ..losses import masked_mean


def loss_inputs(
    prediction: Prediction, batch: Batch, depth: DepthRange, nearest: float
) -> tuple[Prediction, Target]:
    """Return the prediction and the target that a loss receives.

    For a frame whose depth has an unknown scale, both maps are rescaled to the same geometric mean.
    Every loss, including a user's, is then invariant to that scale. For the other frames, ground
    truth nearer than `nearest` metres is invalid.
    """
    truth = batch.depth
    if truth.shape != prediction.depth.shape:
        truth = F.interpolate(truth, prediction.depth.shape[2:], mode="nearest-exact")
    valid = truth > nearest
    farthest = torch.full((len(truth), 1, 1, 1), depth.maximum, device=truth.device)
    metric_flags = [frame.sequence.info.is_metric for frame in batch.frames]
    if not all(metric_flags):
        is_metric = torch.tensor(metric_flags, device=truth.device).view(-1, 1, 1, 1)
        measured = (truth > 0) & truth.isfinite()
        truth_factor, prediction_factor = (
            (depth.mean / masked_mean(logs, measured).exp()).where(~is_metric, 1)
            for logs in (truth.where(measured, 1).log(), prediction.depth.clamp(min=1e-6).log())
        )
        truth, prediction = truth * truth_factor, prediction.scaled(prediction_factor)
        unscaled_limit = 1.25 * truth.where(measured, depth.mean).amax((1, 2, 3), keepdim=True)
        valid, farthest = (
            valid.where(is_metric, truth > 0),
            farthest.where(is_metric, unscaled_limit),
        )
    if prediction.sky is not None:
        valid = valid & truth.isfinite()
    scenes = [frame.scene for frame in batch.frames]
    return prediction, Target(truth, valid, farthest, batch.image, scenes, batch.all_reduce)
