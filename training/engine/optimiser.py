"""Building a recipe's optimiser, and its learning rate schedule."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import nn

from ..recipe import Optimiser
from .muon import AdamWithMuon
from .task import Task

_NARROWEST = 8  # narrower matrices, such as output heads, do not use Muon
_WARM_UP = 0.05
_RISE = 0.3  # the rising share of the one-cycle schedule


def make_optimiser(task: Task[Any], settings: Optimiser) -> torch.optim.Optimizer:
    """Group the task's trainable parameters by learning rate, weight decay and update rule."""
    groups: dict[tuple[float, bool, bool], list[nn.Parameter]] = defaultdict(list)
    encoder = set((task.encoder() or nn.Module()).parameters())
    # Match by class name, because timm, transformers and torch each have their own norm layers.
    norms = (layer for layer in task.modules() if "Norm" in type(layer).__name__)
    norm_parameters = {each for layer in norms for each in layer.parameters(recurse=False)}
    for name, parameter in task.named_parameters():
        in_encoder = parameter in encoder
        is_exempt = parameter in norm_parameters or "relative_position" in name  # as in BinsFormer
        decays = {"all": True, "encoder": in_encoder, "not-norms": not is_exempt}[settings.decayed]
        is_matrix = parameter.ndim > 1 and min(parameter.flatten(1).shape) >= _NARROWEST
        muon = settings.muon and is_matrix and not in_encoder
        if parameter.requires_grad:
            groups[settings.encoder_rate if in_encoder else 1, decays, muon].append(parameter)
    options = [
        {
            "params": members,
            "factor": factor,
            "weight_decay": settings.weight_decay * decays,
            "muon": muon,
        }
        for (factor, decays, muon), members in groups.items()
    ]
    return AdamWithMuon(options, eps=settings.epsilon, fused=True)


def freeze_norms(task: Task[Any], settings: Optimiser) -> list[nn.Module]:
    """Freeze batch normalisation weights, and return the layers to keep in eval mode."""
    part = {"all": task, "encoder-weights": task.encoder(), None: None}[settings.frozen_norms]
    norms: list[nn.Module] = [
        layer.requires_grad_(False)
        for layer in (part or nn.Module()).modules()
        if isinstance(layer, nn.BatchNorm2d | nn.SyncBatchNorm)
    ]
    return norms if part is task else []


def set_learning_rates(
    optimiser: torch.optim.Optimizer, settings: Optimiser, step: int, steps: int
) -> None:
    """Set each parameter group's learning rate and momentum for this step."""
    rate, momentum = schedule(settings, step, steps)
    for group in optimiser.param_groups:
        group["lr"], group["betas"] = rate * group["factor"], (momentum, 0.999)


def schedule(settings: Optimiser, step: int, steps: int) -> tuple[float, float]:
    """Return the learning rate and Adam's beta1 at `step` of `steps`.

    It keeps no state, unlike torch's schedulers, so that a run can be extended to more steps.
    """
    progress, peak = step / steps, settings.learning_rate
    if settings.schedule == "cosine":
        return peak * min(1, (step + 1) / (_WARM_UP * steps)) * _cosine_decay(progress), 0.9
    if settings.schedule == "poly":
        return peak * (0.1 + 0.9 * (1 - progress) ** 0.9), 0.9
    if settings.schedule == "one-cycle":
        is_rising = progress < _RISE
        height = (
            1 - _cosine_decay(progress / _RISE)
            if is_rising
            else _cosine_decay((progress - _RISE) / (1 - _RISE))
        )
        floor = peak / (25 if is_rising else 2500)
        momentum = 0.95 - 0.1 * height if settings.cycle_momentum else 0.9
        return floor + (peak - floor) * height, momentum
    return peak, 0.9


def _cosine_decay(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2
