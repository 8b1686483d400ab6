"""A recipe's optimiser and its schedule."""

import math
from collections import defaultdict

import torch
from torch import nn

from .recipes import Recipe

_WARM_UP = 0.05
_RISE = 0.3  # of a single cycle


def make_optimiser(modules: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    groups: dict[tuple[float, bool], list[nn.Parameter]] = defaultdict(list)
    for name, parameter in modules.named_parameters():
        in_encoder = ".encoder." in name
        is_exempt = "norm" in name or "relative_position" in name
        decays = {"all": True, "encoder": in_encoder, "not-norms": not is_exempt}[recipe.decayed]
        if parameter.requires_grad:
            groups[recipe.encoder_rate if in_encoder else 1, decays].append(parameter)
    options = [
        {"params": members, "factor": factor, "weight_decay": recipe.weight_decay * decays}
        for (factor, decays), members in groups.items()
    ]
    return torch.optim.AdamW(options, eps=recipe.epsilon, fused=True)


def frozen_norms(modules: nn.Module, recipe: Recipe) -> list[nn.Module]:
    """Freezes their weights, and returns those whose statistics must stand still too."""
    norms = [
        layer.requires_grad_(False)
        for name, layer in modules.named_modules()
        if isinstance(layer, nn.BatchNorm2d | nn.SyncBatchNorm)
        and (recipe.frozen_norms == "all" or (recipe.frozen_norms and ".encoder." in name))
    ]
    return [*norms] if recipe.frozen_norms == "all" else []


def set_rates(optimiser: torch.optim.Optimizer, recipe: Recipe, step: int, steps: int) -> None:
    rate, momentum = schedule(recipe, step, steps)
    for group in optimiser.param_groups:
        group["lr"], group["betas"] = rate * group["factor"], (momentum, 0.999)


def schedule(recipe: Recipe, step: int, steps: int) -> tuple[float, float]:
    """The learning rate and Adam's first momentum."""
    done, peak = step / steps, recipe.learning_rate
    if recipe.schedule == "cosine":
        return peak * min(1, (step + 1) / (_WARM_UP * steps)) * _falling(done), 0.9
    if recipe.schedule == "poly":
        return peak * (0.1 + 0.9 * (1 - done) ** 0.9), 0.9
    if recipe.schedule == "one-cycle":
        is_rising = done < _RISE
        height = 1 - _falling(done / _RISE) if is_rising else _falling((done - _RISE) / (1 - _RISE))
        floor = peak / (25 if is_rising else 2500)
        return floor + (peak - floor) * height, 0.95 - 0.1 * height
    return peak, 0.9


def _falling(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2
