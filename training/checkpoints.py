"""The checkpoint from which a run resumes."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from ..models.saving import prefixed, read_tensors, under, write_tensors

CHECKPOINT_FILE = "checkpoint.safetensors"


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
        write_tensors(run / CHECKPOINT_FILE, tensors, {"step": self.step, "log": self.log})

    def resume(self, run: Path) -> None:
        """Go back to the last checkpoint, if there is one."""
        if not (run / CHECKPOINT_FILE).exists():
            return
        tensors, saved = read_tensors(run / CHECKPOINT_FILE)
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
