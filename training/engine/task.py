"""The interface between the training loop and what it trains."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from ...core.arrays import Rgb
from ...core.progress import Report
from ..recipe import Recipe
from .distributed import Process
from .run_folder import LogEntry


class Task[Batch](nn.Module):
    """A network with its data and loss, similar to a LightningModule.

    `forward(batch)` returns a dictionary of scalar tensors, all of which are logged. "loss" is
    minimised, unless there is also a "total" that includes auxiliary losses.
    """

    title: str  # shown beside the progress bar
    result_file: str  # the name of the file that the finished run writes
    weights_prefix = "network."  # the prefix of the network's keys in that file

    def __init__(self, network: nn.Module, recipe: Recipe, steps: int) -> None:
        super().__init__()
        self.network, self.recipe, self.steps = network, recipe, steps
        self.settings: dict[str, Any] = {}  # like the recipe, these must match to resume
        self.notes: dict[str, Any] = {}  # saved with the settings, but may differ on resuming

    def encoder(self) -> nn.Module | None:
        """Return the submodule that the setting `encoder_rate` applies to."""
        return None

    def prepare(self, report: Report) -> None:
        """Do any slow set-up. It is skipped for a finished run, and the main process runs first."""

    def batches(self, steps: range, process: Process) -> Iterator[list[Batch]]:
        """Yield this process's micro-batches for each step."""
        raise NotImplementedError

    def count_samples(self, batch: Batch) -> int:
        """Return the size of a micro-batch, which is its weight in gradient accumulation."""
        return 1

    def describe_batch(self, batch: Batch) -> str:
        """Name the batch in an error message."""
        return "this batch"

    def start_message(self, process: Process) -> str:
        """Return the line that is shown when training starts."""
        return f"{self.steps} steps on {process.device.type}."

    def validate(self, process: Process) -> list[LogEntry]:
        """Return scores for the log. The weights with the lowest "val_abs_rel" are the best."""
        return []

    def preview(self) -> Rgb | None:
        """Return a picture to save at each validation."""
        return None

    def description(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and JSON data that are saved beside the network's weights."""
        return {}, {}
