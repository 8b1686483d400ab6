"""Saving and resuming checkpoints. The previous one is kept in case the latest is damaged."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...core.errors import DepthcueError
from ...core.files import atomic_write
from ...core.progress import Report, Status
from ...core.tensor_files import (
    DamagedFileError,
    add_prefix,
    read_tensors,
    strip_prefix,
    write_tensors,
)
from ...models.saving import CHECKPOINT_FILES
from .run_folder import LogEntry, read_log
from .trainer import Trainer


@dataclass
class TrainingState:
    """Everything that the next training step depends on."""

    trainer: Trainer
    step: int = 0
    skipped: int = 0  # steps whose loss or gradient was not finite
    log: list[LogEntry] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)  # by validation score

    def keep_as_best(self) -> None:
        """Copy the network's trainable weights and buffers as the best so far."""
        network = self.trainer.task.network
        frozen = {name for name, each in network.named_parameters() if not each.requires_grad}
        weights = network.state_dict()
        self.best_weights = {k: weights[k].to("cpu", copy=True) for k in weights.keys() - frozen}

    def save(self, run: Path) -> None:
        """Write a checkpoint. It includes the task's description, so that it can also predict."""
        task, (last, previous) = self.trainer.task, (run / name for name in CHECKPOINT_FILES)
        if not all(each.isfinite().all() for each in task.parameters()):
            return  # never replace a good checkpoint with diverged weights
        extras, description = task.description()
        tensors = add_prefix("modules", task.state_dict()) | add_prefix("result", extras)
        tensors |= add_prefix("best", self.best_weights)
        for number, moments in self.trainer.optimiser.state_dict()["state"].items():
            tensors |= add_prefix(f"optimiser.{number}", moments)
        data = {
            "step": self.step,
            "skipped": self.skipped,
            "log": self.log,
            "scaler": self.trainer.scaler.state_dict(),
            "result": description,
            "result_file": task.result_file,
            "weights_prefix": task.weights_prefix,
        }
        with atomic_write(last) as scratch:
            write_tensors(scratch, tensors, data)
            if last.exists():
                last.replace(previous)

    def resume(self, run: Path, report: Report) -> None:
        """Load the latest undamaged checkpoint or, if there is none, the run's final weights."""
        task = self.trainer.task
        for path in filter(Path.exists, (run / name for name in CHECKPOINT_FILES)):
            try:
                self._restore(*read_tensors(path))
            except DamagedFileError:
                report(Status(f"{path} is damaged, so training resumes from an earlier point."))
            else:
                return report(Status(f"Resuming at step {self.step}."))
        if (run / task.result_file).exists():
            tensors, names = read_tensors(run / task.result_file)[0], task.network.state_dict()
            keys = {name: task.weights_prefix + name for name in names}
            # An older run has no limits for its cues. Any other missing weight is still an error.
            task.network.load_state_dict({k: tensors[v] for k, v in keys.items() if v in tensors})
            self.step, self.log = read_log(run)[-1]["step"], read_log(run)  # type: ignore[assignment]
            if task.recipe.keep == "best" and any("val_abs_rel" in each for each in self.log):
                self.keep_as_best()
            report(Status(f"Continuing from step {self.step} with a new optimiser state."))

    def _restore(self, tensors: dict[str, Tensor], saved: dict[str, Any]) -> None:
        self.step, self.log, self.skipped = saved["step"], saved["log"], saved.get("skipped", 0)
        self.best_weights, optimiser = strip_prefix("best", tensors), self.trainer.optimiser
        try:
            self.trainer.task.load_state_dict(strip_prefix("modules", tensors))
        except RuntimeError as error:
            raise DepthcueError(
                f"The run's checkpoint does not match the network's code: {str(error)[:300]}",
                "Restore the code that the run was started with, or start a new run with another "
                "--out.",
            ) from None
        if saved.get("scaler"):  # empty on devices without loss scaling
            self.trainer.scaler.load_state_dict(saved["scaler"])
        parameters = [each for group in optimiser.param_groups for each in group["params"]]
        moments = [
            strip_prefix(f"optimiser.{number}", tensors) for number in range(len(parameters))
        ]
        pairs = list(zip(parameters, moments, strict=True))
        if any(
            saved_moments and saved_moments["exp_avg"].shape != parameter.shape
            for parameter, saved_moments in pairs
        ):
            return  # format 1 grouped parameters differently, so Adam starts afresh
        state = {
            # Fused AdamW needs each moment in its parameter's memory format.
            number: {
                k: torch.empty_like(parameter).copy_(m) if m.ndim else m
                for k, m in saved_moments.items()
            }
            for number, (parameter, saved_moments) in enumerate(pairs)
        }
        optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
