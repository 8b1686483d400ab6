"""The training loop, the same for every network."""

import math
import time
from collections import defaultdict
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ..core.devices import mixed_precision, needs_loss_scaling
from ..core.errors import DepthcueError
from ..core.memory import keep_freed_memory
from ..core.progress import Report, Status
from . import optimisers
from .batches import Batch, Batches
from .checkpoints import State
from .losses import Terms
from .processes import Process
from .recipes import Recipe
from .run_folder import Entry, Journal
from .snapshots import Previews, Snapshots

CHECKPOINT_SECONDS = 60.0
_LOG_ENTRIES = 1000  # at most, so that a checkpoint can carry the log


@dataclass(frozen=True)
class Job:
    title: str
    objective: nn.Module  # from a batch to its loss; its `network` is what is kept
    batches: Batches
    watcher: Snapshots | Previews
    run: Path
    process: Process


class Objective(nn.Module):
    """From a batch to its loss, as one module for DDP to wrap."""

    def __init__(self, network: nn.Module, loss: nn.Module) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, batch: Batch) -> Terms:
        terms: Terms = self.loss(self.network(batch.inputs, batch.zoom), batch)
        return terms


class Stepper:
    """Holds what learns, and takes one step at a time."""

    def __init__(self, objective: nn.Module, recipe: Recipe, process: Process) -> None:
        keep_freed_memory()
        self.objective, self.recipe, self.process = objective, recipe, process
        if self.recipe.sync_norms and process.count > 1 and process.device.type == "cuda":
            # Not torch's, which would drop the activations that timm fuses into its norms.
            from timm.layers.norm_act import convert_sync_batchnorm

            convert_sync_batchnorm(self.objective)
        self.objective.to(process.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._still = optimisers.frozen_norms(self.objective, self.recipe)
        self.optimiser = optimisers.make_optimiser(self.objective, self.recipe)
        self._scaler = torch.amp.GradScaler(enabled=needs_loss_scaling(process.device))
        self._forward: Any = (
            DistributedDataParallel(self.objective) if process.count > 1 else self.objective
        )

    def take(self, parts: list[Batch], step: int, steps: int) -> Entry:
        # Dropout must not depend on whether the run was resumed.
        torch.manual_seed(hash((self.recipe.seed, step, self.process.rank)))
        optimisers.set_rates(self.optimiser, self.recipe, step, steps)
        if not self.objective.get_submodule("network").training or not step:
            self.objective.train()
        for norm in self._still:
            norm.eval()
        self.optimiser.zero_grad()
        values: Entry = defaultdict(float)
        for batch in parts:
            is_shared = batch is parts[-1] or self.process.count == 1
            with nullcontext() if is_shared else self._forward.no_sync():
                with mixed_precision(self.process.device):
                    terms = self._forward(batch)
                self._scaler.scale(terms.pop("total", terms["loss"]) / len(parts)).backward()
            for name, term in terms.items():
                values[name] += term.item() / len(parts)
            if not math.isfinite(sum(values.values())):
                raise DepthcueError(
                    f"The loss is not finite on frames {', '.join(f.id for f in batch.frames)}.",
                    "Train into a new --out with a lower --set learning_rate. "
                    "The last good checkpoint is kept.",
                )
        if self.recipe.clip:
            self._scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.objective.parameters(), self.recipe.clip)
        self._scaler.step(self.optimiser)
        self._scaler.update()
        return values


def optimise(job: Job, report: Report) -> None:
    """Train from the run's last checkpoint. The network ends with the weights to keep."""
    process, recipe, steps = job.process, job.batches.recipe, job.batches.steps
    stepper = Stepper(job.objective, recipe, process)
    state = State(stepper.objective, stepper.optimiser)
    state.resume(job.run, report)
    if len(set(process.gather(state.step))) > 1:
        raise DepthcueError(
            f"The processes see different checkpoints in {job.run}.", "Put it on a shared disk."
        )
    log_every = max(10, steps // _LOG_ENTRIES)
    snapshot_every = recipe.snapshot_every or -(-steps // 10)
    with ExitStack() as stack:
        journal = (
            stack.enter_context(closing(Journal(job.run, state.step, state.log)))
            if process.is_first
            else None
        )

        def record(values: Entry) -> None:
            state.log.append({"step": state.step, **values})
            if journal:
                journal.record(state.log[-1])

        recent, detail = list[Entry](), ""
        saved_at = asked_at = time.perf_counter()
        remaining = range(state.step, steps)
        for parts in job.batches.on_device(remaining, process.device, process.rank, process.count):
            given_at = time.perf_counter()
            values = stepper.take(parts, state.step, steps)
            recent.append(
                values | {"waiting": given_at - asked_at, "seconds": time.perf_counter() - asked_at}
            )
            state.step += 1
            if state.step % log_every == 0 or state.step == steps:
                means = {
                    name: sum(each[name] for each in recent) / len(recent) for name in recent[0]
                }
                record(means)
                share = means["waiting"] / means["seconds"]
                recent, detail = [], f"loss {means['loss']:.2f}, {share:.0%} waiting for data"
            if state.step % snapshot_every == 0 or state.step == steps:
                for scores in job.watcher.score(process):
                    _keep_if_best(job, state, scores)
                    record(scores)
                if journal:
                    journal.preview(state.step, job.watcher.preview())
            if journal and time.perf_counter() - saved_at > CHECKPOINT_SECONDS:
                state.save(job.run)
                saved_at = time.perf_counter()
            report(Status(job.title, state.step, steps, "steps", detail))
            asked_at = time.perf_counter()
    if state.best_weights:
        job.objective.get_submodule("network").load_state_dict(state.best_weights)


def _keep_if_best(job: Job, state: State, scores: Entry) -> None:
    best = min((entry.get("val_abs_rel", math.inf) for entry in state.log), default=math.inf)
    if job.batches.recipe.keep == "best" and scores.get("val_abs_rel", math.inf) < best:
        weights = job.objective.get_submodule("network").state_dict()
        state.best_weights = {name: each.to("cpu", copy=True) for name, each in weights.items()}
