"""The training loop, the same for every model."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from ..core.devices import mixed_precision
from ..core.errors import DepthcueError
from ..core.progress import Report, Status
from ..models import Model
from .batches import Batch, Batches
from .checkpoints import State
from .losses import loss_for
from .recipes import Recipe

CHECKPOINT_SECONDS = 60.0
_LOG_ENTRIES = 1000  # at most, so that a checkpoint can carry the log
_WARM_UP = 0.05
_GPU_LOADERS = 4

Validate = Callable[[], dict[str, float]]


def optimise(
    model: Model, batches: Batches, steps: int, validate: Validate | None, run: Path, report: Report
) -> None:
    """Train from the run's last checkpoint. The network ends at its best validation score."""
    recipe, network, device = batches.recipe, model.network, model.network.mean.device
    loss = loss_for(model.architecture, model.depth)
    modules = nn.ModuleDict({"network": network, "loss": loss})
    modules.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.Adam(modules.parameters(), betas=(recipe.momentum, 0.999), fused=True)
    state = State(modules, optimiser)
    state.resume(run)
    if state.step:
        report(Status(f"Resuming {run} at step {state.step}."))

    title, detail = f"Training {model.inputs.letters}", ""
    log_every, validate_every = max(10, steps // _LOG_ENTRIES), -(-steps // recipe.validations)
    saved_at, recent = time.monotonic(), []
    loaders = 0 if device.type == "cpu" else _GPU_LOADERS  # they would take a CPU's own cores
    for batch in batches.on_device(range(state.step, steps), device, loaders):
        torch.manual_seed(recipe.seed * 2**32 + state.step)  # dropout must not depend on resuming
        optimiser.param_groups[0]["lr"] = learning_rate(recipe, state.step, steps)
        recent.append(_take_step(network, loss, optimiser, batch))
        state.step += 1
        last = state.step == steps

        if state.step % log_every == 0 or last:
            means = {name: sum(each[name] for each in recent) / len(recent) for name in recent[0]}
            state.record(run, means)
            recent, detail = [], f"loss {means['loss']:.1f}"
        if validate and (state.step % validate_every == 0 or last):
            _keep_if_best(state, network, validate(), run)
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            state.save(run)
            saved_at = time.monotonic()
        report(Status(title, state.step, steps, "steps", detail))
    if state.best_weights:
        network.load_state_dict(state.best_weights)


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    if not recipe.cosine_decay:
        return recipe.learning_rate
    warmed = min(1, (step + 1) / (_WARM_UP * steps))
    return recipe.learning_rate * warmed * (1 + math.cos(math.pi * step / steps)) / 2


def _take_step(
    network: nn.Module, loss: nn.Module, optimiser: torch.optim.Optimizer, batch: Batch
) -> dict[str, float]:
    with mixed_precision(batch.inputs.device):
        terms: dict[str, Tensor] = loss(network.train()(batch.inputs), batch)
    optimiser.zero_grad()
    terms.pop("total").backward()
    values = {name: term.item() for name, term in terms.items()}
    if not math.isfinite(sum(values.values())):
        raise DepthcueError(
            f"The loss is not finite on frames {', '.join(batch.frame_ids)}.",
            "Train into a new --out with a lower --set learning_rate. This run's files are kept.",
        )
    optimiser.step()
    return values


def _keep_if_best(state: State, network: nn.Module, scores: dict[str, float], run: Path) -> None:
    best = min((entry.get("val_abs_rel", math.inf) for entry in state.log), default=math.inf)
    if scores["abs_rel"] < best:
        state.best_weights = {k: v.to("cpu", copy=True) for k, v in network.state_dict().items()}
    state.record(run, {f"val_{name}": value for name, value in scores.items()})
