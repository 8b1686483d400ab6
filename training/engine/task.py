"""What the loop needs to know of the thing that it trains."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from ...core.arrays import Rgb
from ...core.progress import Report
from ..recipe import Recipe
from .distributed import Process
from .run_folder import LogEntry


class Task[Batch](nn.Module):
    """Calling it on a batch gives named terms: "loss", and "total" if more is to be minimised."""

    title: str
    result_file: str  # with which its run ends
    weights_prefix = "network."  # of the network's tensors in that file

    def __init__(self, network: nn.Module, recipe: Recipe, steps: int) -> None:
        super().__init__()
        self.network, self.recipe, self.steps = network, recipe, steps
        self.settings: dict[str, Any] = {}  # what must be the same to resume, beside the recipe
        self.notes: dict[str, Any] = {}  # saved with the settings, and free to change

    def encoder(self) -> nn.Module | None:
        """The part of the network that `encoder_rate` is for."""
        return None

    def prepare(self, report: Report) -> None:
        """Long work that only a run with steps left needs. The first process goes first."""

    def batches(self, steps: range, process: Process) -> Iterator[list[Batch]]:
        """This process's parts of each step."""
        raise NotImplementedError

    def count_samples(self, batch: Batch) -> int:
        return 1

    def describe_batch(self, batch: Batch) -> str:
        return "this batch"

    def start_message(self, process: Process) -> str:
        return f"{self.steps} steps on {process.device.type}."

    def validate(self, process: Process) -> list[LogEntry]:
        """Scores for the log. "val_abs_rel" chooses the weights to keep: lower is better."""
        return []

    def preview(self) -> Rgb | None:
        return None

    def description(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The tensors and plain data that its file holds beside the network's weights."""
        return {}, {}
