"""Distributed training under torchrun. A single process is the same code with a world size of 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from ...core.devices import pick_device
from ...core.progress import Report, silent

_TIMEOUT = timedelta(days=1)  # the others wait while the main process extracts cues


@dataclass(frozen=True)
class Process:
    """This process's device and its place among the training processes."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, the only process that writes files."""
        return self.rank == 0

    def on_main_only(self, report: Report) -> Report:
        """Return `report` on the main process, and a silent callback on the others."""
        return report if self.is_main else silent

    def barrier(self) -> None:
        """Wait until all processes have reached this point."""
        self.all_gather(None)

    @contextmanager
    def main_process_first(self) -> Iterator[None]:
        """Run a block on the main process first, so that the others find the files it wrote."""
        if not self.is_main:
            self.barrier()
        yield
        if self.is_main:
            self.barrier()

    def all_gather[Value](self, value: Value) -> list[Value]:
        """Return every process's value, in order of rank."""
        values: list[Any] = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values


@contextmanager
def process_group(device_name: str | None) -> Iterator[Process]:
    """Join torchrun's process group, if there is one, and yield this process."""
    device = pick_device(device_name)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Process(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT)
    yield Process(device, distributed.get_rank(), distributed.get_world_size())
    # Skipped after an error, when it would hang. torchrun then stops the other processes.
    distributed.destroy_process_group()


def all_reduce_sum(sums: Tensor) -> Tensor:
    """Sum a tensor over all processes, differentiably, so that a loss covers the whole batch."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return sums
    total = sums.detach().clone()
    distributed.all_reduce(total)
    # Each process backpropagates through its own part, scaled to undo DDP's averaging.
    return total + (sums - sums.detach()) * distributed.get_world_size()
