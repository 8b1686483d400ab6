"""One step of the optimiser."""

import math
from collections import defaultdict
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ...core.devices import mixed_precision, needs_loss_scaling
from ...core.errors import DepthcueError
from .optimiser import freeze_norms, make_optimiser, set_rates
from .processes import Process
from .run_folder import Entry
from .task import Task


class Stepper:
    def __init__(self, task: Task[Any], process: Process) -> None:
        self.task, self.process, self._settings = task, process, task.recipe.optimiser
        if self._settings.sync_norms and process.count > 1 and process.device.type == "cuda":
            # Not torch's, which would drop the activations that timm fuses into its norms.
            from timm.layers.norm_act import convert_sync_batchnorm

            convert_sync_batchnorm(task)
        task.to(process.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._still = freeze_norms(task, self._settings)
        self.optimiser = make_optimiser(task, self._settings)
        self.scaler = torch.amp.GradScaler(enabled=needs_loss_scaling(process.device))
        self._forward: Any = DistributedDataParallel(task) if process.count > 1 else task

    def take(self, parts: list[Any], step: int) -> Entry:
        # Dropout must not depend on whether the run was resumed.
        torch.manual_seed(hash((self.task.recipe.seed, step, self.process.rank)))
        set_rates(self.optimiser, self._settings, step, self.task.steps)
        if not self.task.network.training or not step:
            self.task.train()
        for norm in self._still:
            norm.eval()
        self.optimiser.zero_grad()
        values: Entry = defaultdict(float)
        for batch in parts:
            is_shared = batch is parts[-1] or self.process.count == 1
            with nullcontext() if is_shared else self._forward.no_sync():
                with mixed_precision(self.process.device):
                    terms = self._forward(batch)
                self.scaler.scale(terms.pop("total", terms["loss"]) / len(parts)).backward()
            for name, term in terms.items():
                values[name] += term.item() / len(parts)
            if not math.isfinite(sum(values.values())):
                raise DepthcueError(
                    f"The loss is not finite on {self.task.name_of(batch)}.",
                    "Train into a new --out with a lower --set learning_rate. "
                    "The last good checkpoint is kept.",
                )
        if self._settings.clip:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.task.parameters(), self._settings.clip)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return values
