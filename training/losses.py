"""The losses that any model can take, and weighted sums of them."""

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
    """Gives each term, their sum as "loss", and as "total" all that is to be minimised."""

    def __init__(self, formula: str, own: Mapping[str, LossTerm]) -> None:
        """`own` are the model's terms, which join `LOSSES`."""
        super().__init__()
        check_loss(formula, own)
        known = LOSSES | dict(own)
        self._terms = {
            name: (weight, _users_term(name) if is_code_reference(name) else known[name])
            for name, weight in parse_loss(formula).items()
        }
        for name, (_, term) in self._terms.items():
            if isinstance(term, nn.Module):
                self.add_module(name, term)

    def forward(self, prediction: Prediction, target: Target) -> LossTerms:
        terms, summands, others = {}, [], []
        for name, (weight, term) in self._terms.items():
            found = term(prediction, target)
            terms[name], *own = found if isinstance(found, tuple) else (found,)
            summands.append(weight * terms[name])
            others += own
        loss = torch.stack(summands).sum()
        return terms | {"loss": loss, "total": sum(others, loss)}


def parse_loss(formula: str) -> dict[str, float]:
    """Each term's weight, from such as "silog + 0.5*gradient + mine.py:loss". It loads no code."""
    weights: dict[str, float] = {}
    for part in re.split(r"(?<!\d[eE])\+", formula):
        weight, name = _TERM.fullmatch(part.strip()).groups()  # type: ignore[union-attr]
        name = name if is_code_reference(name) else name.lower().replace("_", "-")
        weights[name] = weights.get(name, 0) + float(weight or 1)
    return weights


def check_loss(formula: str, own: Collection[str]) -> None:
    for name in parse_loss(formula):
        if not (is_code_reference(name) or name in LOSSES or name in own):
            raise DepthcueError(
                f"There is no loss {name!r}.",
                f"Choose from {', '.join([*LOSSES, *own])} and FILE.py:function, "
                "and add them up as in silog+0.5*gradient.",
            )


def supervises_scale(formula: str) -> bool:
    counted = {name for name, weight in parse_loss(formula).items() if weight}
    return not counted <= {"scale-invariant", "gradient", "sky"}


def _users_term(name: str) -> LossTerm:
    function: Callable[..., Tensor] = read_user_code(name).value
    form = "Write a function of (prediction, truth, valid) that gives a tensor of one number."

    def term(prediction: Prediction, target: Target) -> Tensor:
        depth, truth = target.within_range(prediction.depth)
        try:
            with disable_autocast(depth):
                # Holes hold 1, so that a logarithm or a ratio stays finite until it is masked.
                loss = function(depth, truth.where(target.valid, 1), target.valid)
        except Exception as error:
            raise DepthcueError(f"The loss {name} fails: {first_line(error)}", form) from error
        if not (isinstance(loss, Tensor) and loss.numel() == 1):
            raise DepthcueError(f"The loss {name} gives {loss!r:.80}.", form)
        if torch.is_grad_enabled() and not loss.requires_grad:
            raise DepthcueError(f"The loss {name} has no gradient.", "Compute it from prediction.")
        return loss.reshape(())

    return term


def log_errors(prediction: Prediction, target: Target, offset: float = 0) -> Tensor:
    """0 wherever the truth is not valid."""
    depth, truth = (
        each.add(offset).clamp(min=1e-6) for each in target.within_range(prediction.depth)
    )
    return (depth.log() - truth.log()) * target.valid


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    """Over each image's valid pixels: B x 1 x 1 x 1, and 0 for an image that has none."""
    total, count = (each.sum((1, 2, 3), keepdim=True) for each in (values * valid, valid))
    return total / count.clamp(min=1)


def scale_invariant(prediction: Prediction, target: Target) -> Tensor:
    """The mean size of the log error, after each image's own mean is taken from it."""
    errors = log_errors(prediction, target)
    return masked_mean((errors - masked_mean(errors, target.valid)).abs(), target.valid).mean()


def scale(prediction: Prediction, target: Target) -> Tensor:
    """What `scale_invariant` leaves out: the size of each image's mean log error."""
    return masked_mean(log_errors(prediction, target), target.valid).abs().mean()


def gradient_matching(prediction: Prediction, target: Target) -> Tensor:
    """Differences of the log error between neighbours, at four scales (Li and Snavely 2018)."""
    errors, losses = log_errors(prediction, target), []
    for stride in _GRADIENT_STRIDES:
        some, valid = errors[..., ::stride, ::stride], target.valid[..., ::stride, ::stride]
        across = some.diff(dim=3).abs() * (valid[..., 1:] & valid[..., :-1])
        down = some.diff(dim=2).abs() * (valid[..., 1:, :] & valid[..., :-1, :])
        losses.append(torch.stack([across.sum() + down.sum(), valid.sum()]))
    totals, counts = target.all_reduce(torch.stack(losses)).T
    return (totals / counts.clamp(min=1)).sum()


def silog(
    prediction: Prediction, target: Target, unbiased: bool = False, offset: float = 0
) -> Tensor:
    """Over the pixels of the whole batch. It is next to 0 if none counts."""
    errors = log_errors(prediction, target, offset)
    count, total, squares = target.all_reduce(
        torch.stack([target.valid.sum(), errors.sum(), errors.square().sum()])
    )
    mean = total / count.clamp(min=1)
    variance = (squares - total * mean) / (count - int(unbiased)).clamp(min=1)
    return 10 * (variance + 0.15 * mean**2).clamp(min=1e-12).sqrt()


def layered_silog(prediction: Prediction, target: Target) -> Tensor:
    """Each earlier layer's depth counts half as much as the next one's."""
    layers = prediction.depth, *prediction.intermediate[::-1]
    losses = [silog(Prediction(each), target, True, _LAYER_OFFSET) for each in layers]
    return torch.stack([loss / 2**k for k, loss in enumerate(losses)]).sum()


def sky(prediction: Prediction, target: Target) -> Tensor:
    """Cross-entropy of sky against measured depth. Holes could be either, and do not count."""
    if prediction.sky is None:
        raise DepthcueError("The sky loss needs the model dino.", "Leave it out of the loss.")
    is_sky = target.depth.isinf().float()
    errors = F.binary_cross_entropy_with_logits(prediction.sky, is_sky, reduction="none")
    return masked_mean(errors, target.depth > 0).mean()


def l1(prediction: Prediction, target: Target, in_logs: bool = False) -> Tensor:
    depth, truth = target.within_range(prediction.depth)
    if in_logs:
        depth, truth = depth.clamp(min=NEAREST).log(), truth.clamp(min=NEAREST).log()
    errors = (depth - truth).abs() * target.valid
    total, count = target.all_reduce(torch.stack([errors.sum(), target.valid.sum()]))
    return total / count.clamp(min=1)


def bin_chamfer(prediction: Prediction, target: Target, in_logs: bool = False) -> Tensor:
    if prediction.centres is None:
        raise DepthcueError(
            "The chamfer loss needs a model with bins.", "Leave it out of the loss."
        )
    scale = torch.log if in_logs else torch.clone
    truth = target.within_range(prediction.depth)[1]
    images = zip(prediction.centres, truth.where(target.valid, 1), target.valid, strict=True)
    return torch.stack(
        [chamfer(scale(c), scale(d).ravel(), v.ravel()) for c, d, v in images]
    ).mean()


def chamfer(centres: Tensor, depths: Tensor, valid: Tensor) -> Tensor:
    """Mean squared distances to the nearest of the other set, both ways. Centres are ascending."""

    def squares(points: Tensor, targets: Tensor) -> Tensor:
        midway = ((targets[1:] + targets[:-1]) / 2).detach()
        return (points - targets[torch.searchsorted(midway, points.detach())]).square()

    # Holes are moved onto a measured depth: selecting the others would make a GPU wait.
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
