"""One optimisation step, with mixed precision, gradient accumulation and DDP."""

from collections import defaultdict
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ...core.devices import mixed_precision, needs_loss_scaling
from ...models.base import LossTerms
from .distributed import Process, all_reduce_sum
from .optimiser import freeze_norms, make_optimiser, set_learning_rates
from .run_folder import LogEntry
from .task import Task


class Trainer:
    """Moves a task to its device, and owns its optimiser and loss scaler."""

    def __init__(self, task: Task[Any], process: Process) -> None:
        self.task, self.process, self._settings = task, process, task.recipe.optimiser
        if self._settings.sync_norms and process.world_size > 1 and process.device.type == "cuda":
            # torch's version would drop the activations that timm fuses into its norm layers.
            from timm.layers.norm_act import convert_sync_batchnorm

            convert_sync_batchnorm(task)
        task.to(process.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._frozen_norms = freeze_norms(task, self._settings)
        self.optimiser = make_optimiser(task, self._settings)
        self.scaler = torch.amp.GradScaler(enabled=needs_loss_scaling(process.device))
        self._forward: Any = task
        if process.world_size > 1:
            unused = task.recipe.architecture.has_unused_parameters
            self._forward = DistributedDataParallel(task, find_unused_parameters=unused)
        self._trainable = [each for each in task.parameters() if each.requires_grad]
        self._has_begun = False

    def train_step(self, parts: list[Any], step: int) -> LogEntry | None:
        """Take one step on these micro-batches, and return the mean of each loss term.

        If the loss or a gradient is not finite, nothing changes and the result is None.
        """
        # Dropout must not depend on whether the run was resumed.
        torch.manual_seed(hash((self.task.recipe.seed, step, self.process.rank)))
        set_learning_rates(self.optimiser, self._settings, step, self.task.steps)
        if not (self.task.network.training and self._has_begun):
            self.task.train()
            self._has_begun = True
        for norm in self._frozen_norms:
            norm.eval()
        statistics = [(each, each.clone()) for each in self.task.buffers()]
        terms = self._backward(parts)
        self.scaler.unscale_(self.optimiser)
        gradient_norm = nn.utils.get_total_norm(
            [p.grad for p in self._trainable if p.grad is not None]
        )
        # All processes have the same gradient, but each has its own loss.
        is_finite = bool(all_reduce_sum(sum(terms.values(), gradient_norm)).isfinite())
        if is_finite:
            if self._settings.clip:
                nn.utils.clip_grads_with_norm_(self._trainable, self._settings.clip, gradient_norm)
            self.scaler.step(self.optimiser)
        else:
            for buffer, before in statistics:
                buffer.copy_(before)
        self.scaler.update()
        return {name: term.item() for name, term in terms.items()} if is_finite else None

    def _backward(self, parts: list[Any]) -> LossTerms:
        self.optimiser.zero_grad()
        means: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=self.process.device))
        samples = sum(map(self.task.count_samples, parts))
        for batch in parts:
            share = self.task.count_samples(batch) / samples
            synchronises = batch is parts[-1] or self.process.world_size == 1
            with nullcontext() if synchronises else self._forward.no_sync():
                with mixed_precision(self.process.device):
                    terms = self._forward(batch)
                self.scaler.scale(terms.pop("total", terms["loss"]) * share).backward()
            for name, term in terms.items():
                means[name] += term.detach() * share
        return means
