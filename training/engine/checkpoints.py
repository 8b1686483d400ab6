"""The checkpoints from which a run resumes: the last, and in case that is damaged, one before."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...core.files import replacing
from ...core.progress import Report, Status
from ...core.tensor_files import Damaged, prefixed, read_tensors, under, write_tensors

_LAST, _BEFORE = "checkpoint.safetensors", "checkpoint-before.safetensors"


@dataclass
class State:
    """All that the next step depends on."""

    modules: nn.Module  # the network, and whatever its loss learns
    optimiser: torch.optim.Optimizer
    step: int = 0
    log: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)  # by validation score

    def save(self, run: Path) -> None:
        """Weights that are no longer finite leave the last checkpoint as it is."""
        tensors = prefixed("modules", self.modules.state_dict())
        if not all(each.isfinite().all() for each in tensors.values()):
            return
        tensors |= prefixed("best", self.best_weights)
        for number, moments in self.optimiser.state_dict()["state"].items():
            tensors |= prefixed(f"optimiser.{number}", moments)
        with replacing(run / _LAST) as scratch:
            write_tensors(scratch, tensors, {"step": self.step, "log": self.log})
            if (run / _LAST).exists():
                (run / _LAST).replace(run / _BEFORE)

    def resume(self, run: Path, report: Report) -> None:
        """Go back to the last checkpoint that is whole, if there is one."""
        for path in filter(Path.exists, (run / _LAST, run / _BEFORE)):
            try:
                self._restore(*read_tensors(path))
            except Damaged:
                report(Status(f"{path} is damaged, so its steps are taken again."))
            else:
                return report(Status(f"Resuming at step {self.step}."))

    def _restore(self, tensors: dict[str, Tensor], saved: dict[str, Any]) -> None:
        self.step, self.log = saved["step"], saved["log"]
        self.best_weights = under("best", tensors)
        self.modules.load_state_dict(under("modules", tensors))
        parameters = [each for group in self.optimiser.param_groups for each in group["params"]]
        moments = {
            number: {
                # The fused step reads a moment in its parameter's memory layout.
                name: torch.empty_like(parameter).copy_(moment) if moment.ndim else moment
                for name, moment in under(f"optimiser.{number}", tensors).items()
            }
            for number, parameter in enumerate(parameters)
        }
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})


def remove_checkpoints(run: Path) -> None:
    for path in run.glob("checkpoint*.safetensors*"):
        path.unlink()
