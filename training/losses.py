"""The losses that work with any model, and weighted sums of them.

Each loss takes a `Prediction` and a `Target`, and returns a scalar tensor.
"""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.errors import DepthcueError, first_line
from ..core.user_code import is_code_reference, read_user_code
from ..models.base import NEAREST, LossTerm, LossTerms, Prediction, Target, disable_autocast

_LAYER_OFFSET = 0.001  # metres that BinsFormer adds before it takes logarithms
_GRADIENT_STRIDES = 1, 2, 4, 8
_TERM = re.compile(r"(?:(\d*\.?\d+(?:e[+-]?\d+)?)\s*\*)?\s*(.*)", re.IGNORECASE | re.DOTALL)


class WeightedLoss(nn.Module):
    """Evaluates a loss formula, and returns a dictionary of scalar tensors.

    It holds each term by name, their weighted sum as "loss", and as "total" that sum plus the
    losses of auxiliary networks such as a discriminator.
    """

    def __init__(self, formula: str, extra: Mapping[str, LossTerm]) -> None:
        """`extra` holds the model's own terms, which the formula may use beside `LOSSES`."""
        super().__init__()
        check_loss(formula, extra)
        known = LOSSES | dict(extra)
        self._terms = {
            name: (weight, _user_loss(name) if is_code_reference(name) else known[name])
            for name, weight in parse_loss(formula).items()
        }
        for name, (_, term) in self._terms.items():
            if isinstance(term, nn.Module):
                self.add_module(name, term)

    def forward(self, prediction: Prediction, target: Target) -> LossTerms:
        terms, summands, auxiliary = {}, [], []
        for name, (weight, term) in self._terms.items():
            found = term(prediction, target)
            terms[name], *own = found if isinstance(found, tuple) else (found,)
            summands.append(weight * terms[name])
            auxiliary += own
        loss = torch.stack(summands).sum()
        return terms | {"loss": loss, "total": sum(auxiliary, loss)}


def parse_loss(formula: str) -> dict[str, float]:
    """Parse a formula such as "silog + 0.5*mine.py:loss" into weights, without loading code."""
    weights: dict[str, float] = {}
    for part in re.split(r"(?<!\d[eE])\+", formula):
        weight, name = _TERM.fullmatch(part.strip()).groups()  # type: ignore[union-attr]
        name = name if is_code_reference(name) else name.lower().replace("_", "-")
        weights[name] = weights.get(name, 0) + float(weight or 1)
    return weights


def check_loss(formula: str, extra: Collection[str]) -> None:
    """Raise an error if the formula names a term that is neither built in nor in `extra`."""
    for name in parse_loss(formula):
        if not (is_code_reference(name) or name in LOSSES or name in extra):
            raise DepthcueError(
                f"There is no loss {name!r}.",
                f"Choose from {', '.join([*LOSSES, *extra])} and FILE.py:function. Terms can be "
                "weighted and added, as in silog+0.5*gradient.",
            )


def supervises_scale(formula: str) -> bool:
    """Whether any term of the formula depends on absolute scale, so that metres are learned."""
    counted = {name for name, weight in parse_loss(formula).items() if weight}
    return not counted <= {"scale-invariant", "gradient", "sky"}


def _user_loss(name: str) -> LossTerm:
    function: Callable[..., Tensor] = read_user_code(name).value
    requirement = "Write a function of (prediction, truth, valid) that returns a scalar tensor."

    def term(prediction: Prediction, target: Target) -> Tensor:
        depth, truth = target.within_range(prediction.depth)
        try:
            with disable_autocast(depth):
                # Invalid pixels are set to 1, so that logarithms and ratios stay finite before
                # masking.
                loss = function(depth, truth.where(target.valid, 1), target.valid)
        except Exception as error:
            raise DepthcueError(
                f"The loss {name} fails: {first_line(error)}", requirement
            ) from error
        if not (isinstance(loss, Tensor) and loss.numel() == 1):
            raise DepthcueError(f"The loss {name} returned {loss!r:.80}.", requirement)
        if torch.is_grad_enabled() and not loss.requires_grad:
            raise DepthcueError(
                f"The result of the loss {name} has no gradient.",
                "Compute it from the prediction with torch operations, and do not detach it.",
            )
        return loss.reshape(())

    return term


def log_errors(prediction: Prediction, target: Target, offset: float = 0) -> Tensor:
    """Return log(prediction) - log(truth) as B x 1 x H x W, with 0 at invalid pixels."""
    depth, truth = (
        each.add(offset).clamp(min=1e-6) for each in target.within_range(prediction.depth)
    )
    return (depth.log() - truth.log()) * target.valid


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    """Average each image over its valid pixels. The result is B x 1 x 1 x 1, or 0 without any."""
    total, count = (each.sum((1, 2, 3), keepdim=True) for each in (values * valid, valid))
    return total / count.clamp(min=1)


def scale_invariant(prediction: Prediction, target: Target) -> Tensor:
    """The mean absolute log error, after subtracting each image's mean log error."""
    errors = log_errors(prediction, target)
    return masked_mean((errors - masked_mean(errors, target.valid)).abs(), target.valid).mean()


def scale(prediction: Prediction, target: Target) -> Tensor:
    """The absolute value of each image's mean log error, which `scale_invariant` ignores."""
    return masked_mean(log_errors(prediction, target), target.valid).abs().mean()


def gradient_matching(prediction: Prediction, target: Target) -> Tensor:
    """The L1 norm of the log error's spatial gradient, at four scales (Li and Snavely 2018)."""
    errors, losses = log_errors(prediction, target), []
    for stride in _GRADIENT_STRIDES:
        sampled, valid = errors[..., ::stride, ::stride], target.valid[..., ::stride, ::stride]
        across = sampled.diff(dim=3).abs() * (valid[..., 1:] & valid[..., :-1])
        down = sampled.diff(dim=2).abs() * (valid[..., 1:, :] & valid[..., :-1, :])
        losses.append(torch.stack([across.sum() + down.sum(), valid.sum()]))
    totals, counts = target.all_reduce(torch.stack(losses)).T
    return (totals / counts.clamp(min=1)).sum()


def silog(
    prediction: Prediction, target: Target, unbiased: bool = False, offset: float = 0
) -> Tensor:
    """The scale-invariant log loss of BTS (λ = 0.85), over all valid pixels of the batch.

    `unbiased` uses the sample variance, and `offset` is added to both depths, in metres.
    """
    errors = log_errors(prediction, target, offset)
    count, total, squares = target.all_reduce(
        torch.stack([target.valid.sum(), errors.sum(), errors.square().sum()])
    )
    mean = total / count.clamp(min=1)
    variance = (squares - total * mean) / (count - int(unbiased)).clamp(min=1)
    return 10 * (variance + 0.15 * mean**2).clamp(min=1e-12).sqrt()


def layered_silog(prediction: Prediction, target: Target) -> Tensor:
    """SILog on each decoder layer's depth. Each layer has half the weight of the next."""
    layers = prediction.depth, *prediction.intermediate[::-1]
    losses = [silog(Prediction(each), target, True, _LAYER_OFFSET) for each in layers]
    return torch.stack([loss / 2**k for k, loss in enumerate(losses)]).sum()


def sky(prediction: Prediction, target: Target) -> Tensor:
    """Binary cross-entropy of the sky map. Pixels without a measurement are ignored."""
    if prediction.sky is None:
        raise DepthcueError(
            "The loss term sky needs a model that predicts a sky map, which only dino does.",
            "Remove sky from the loss, or use --model dino.",
        )
    is_sky = target.depth.isinf().float()
    errors = F.binary_cross_entropy_with_logits(prediction.sky, is_sky, reduction="none")
    return masked_mean(errors, target.depth > 0).mean()


def l1(prediction: Prediction, target: Target, in_logs: bool = False) -> Tensor:
    """The mean absolute error over all valid pixels of the batch, in metres or in log depth."""
    depth, truth = target.within_range(prediction.depth)
    if in_logs:
        depth, truth = depth.clamp(min=NEAREST).log(), truth.clamp(min=NEAREST).log()
    errors = (depth - truth).abs() * target.valid
    total, count = target.all_reduce(torch.stack([errors.sum(), target.valid.sum()]))
    return total / count.clamp(min=1)


def bin_chamfer(prediction: Prediction, target: Target, in_logs: bool = False) -> Tensor:
    """The chamfer loss of AdaBins between each image's bin centres and its true depths."""
    if prediction.centres is None:
        raise DepthcueError(
            "The loss term chamfer needs a model with bins, such as adabins.",
            "Remove chamfer from the loss, or choose another --model.",
        )
    scale = torch.log if in_logs else torch.clone
    truth = target.within_range(prediction.depth)[1]
    images = zip(prediction.centres, truth.where(target.valid, 1), target.valid, strict=True)
    return torch.stack(
        [chamfer(scale(c), scale(d).ravel(), v.ravel()) for c, d, v in images]
    ).mean()


def chamfer(centres: Tensor, depths: Tensor, valid: Tensor) -> Tensor:
    """The two-way mean squared distance between ascending `centres` and the valid `depths`."""

    def squares(points: Tensor, targets: Tensor) -> Tensor:
        midway = ((targets[1:] + targets[:-1]) / 2).detach()
        return (points - targets[torch.searchsorted(midway, points.detach())]).square()

    # Invalid pixels take a measured depth, because boolean indexing would synchronise the GPU.
    measured = depths.where(valid, depths.where(valid, depths.min()).max())
    to_centres = (squares(depths, centres) * valid).sum() / valid.sum().clamp(min=1)
    return squares(centres, measured.sort().values).mean() * valid.any() + to_centres


LOSSES: dict[str, LossTerm] = {
    "silog": silog,
    "unbiased-silog": partial(silog, unbiased=True),
    "layered-silog": layered_silog,
    "scale-invariant": scale_invariant,
    "scale": scale,
    "gradient": gradient_matching,
    "sky": sky,
    "l1": l1,
    "log-l1": partial(l1, in_logs=True),
    "chamfer": bin_chamfer,
    "log-chamfer": partial(bin_chamfer, in_logs=True),
}
