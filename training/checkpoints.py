"""A run's folder while it trains: settings, log, and the checkpoint from which it resumes."""

import json
import platform
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..core.errors import DepthcueError
from ..core.files import write_json
from ..models.saving import (
    FORMAT_VERSION,
    SETTINGS_FILE,
    prefixed,
    read_tensors,
    under,
    write_tensors,
)

CHECKPOINT_FILE = "checkpoint.safetensors"
LOG_FILE = "log.jsonl"
LOCK_FILE = "lock"


@dataclass
class State:
    """All that the next step depends on."""

    modules: nn.Module  # the network, and whatever its loss learns
    optimiser: torch.optim.Optimizer
    step: int = 0
    log: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)  # by validation score

    def save(self, run: Path) -> None:
        tensors = prefixed("modules", self.modules.state_dict())
        tensors |= prefixed("best", self.best_weights)
        for number, moments in self.optimiser.state_dict()["state"].items():
            tensors |= prefixed(f"optimiser.{number}", moments)
        write_tensors(run / CHECKPOINT_FILE, tensors, {"step": self.step, "log": self.log})

    def resume(self, run: Path) -> None:
        """Go back to the last checkpoint, if there is one, and make the log end there too."""
        if (run / CHECKPOINT_FILE).exists():
            tensors, saved = read_tensors(run / CHECKPOINT_FILE)
            self.step, self.log = saved["step"], saved["log"]
            self.best_weights = under("best", tensors)
            self.modules.load_state_dict(under("modules", tensors))
            moments = {
                number: {
                    # The fused step reads a moment in its parameter's memory layout.
                    name: torch.empty_like(parameter).copy_(moment) if moment.ndim else moment
                    for name, moment in under(f"optimiser.{number}", tensors).items()
                }
                for number, parameter in enumerate(self.modules.parameters())
            }
            self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
        lines = "".join(json.dumps(entry) + "\n" for entry in self.log)
        (run / LOG_FILE).write_text(lines, encoding="utf-8")

    def record(self, run: Path, values: dict[str, float]) -> None:
        self.log.append({"step": self.step, **values})
        with (run / LOG_FILE).open("a", encoding="utf-8") as file:
            file.write(json.dumps(self.log[-1]) + "\n")


def read_log(run: Path) -> list[dict[str, float]]:
    return [json.loads(line) for line in (run / LOG_FILE).read_text(encoding="utf-8").splitlines()]


def refuse_other_files(run: Path) -> None:
    if (run / SETTINGS_FILE).exists() or not run.exists():
        return
    if run.is_file() or {path.name for path in run.iterdir()} - {LOCK_FILE, "run.json.partial"}:
        raise DepthcueError(f"{run} exists, and is not a run.", "Choose another --out.")


def claim(run: Path, settings: dict[str, Any]) -> None:
    """Write a new run's settings, or make sure that an old one's are the same."""
    path = run / SETTINGS_FILE
    if not path.exists():
        versions = {name: version(name) for name in ("depthcue", "torch", "numpy")}
        versions["python"] = platform.python_version()
        write_json(path, {"format_version": FORMAT_VERSION, **settings, "versions": versions})
        return
    try:
        earlier = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise DepthcueError(f"{path} is damaged: {error}.", "Choose another --out.") from None
    if changed := [key for key in settings if earlier.get(key) != settings[key]]:
        differences = "; ".join(f"{k} {earlier.get(k)}, not {settings[k]}" for k in changed[:3])
        raise DepthcueError(
            f"{run} holds a run with other settings: {differences}.",
            "Choose another --out, or repeat that run's command to resume it.",
        )
