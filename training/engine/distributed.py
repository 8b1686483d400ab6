"""Training as one of several processes under torchrun, or alone."""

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

_PATIENCE = timedelta(days=1)  # the others wait while the first extracts cues


@dataclass(frozen=True)
class Process:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """The one that writes."""
        return self.rank == 0

    def on_main_only(self, report: Report) -> Report:
        """Only the first process reports."""
        return report if self.is_main else silent

    def barrier(self) -> None:
        self.all_gather(None)

    @contextmanager
    def main_process_first(self) -> Iterator[None]:
        """The others begin when the first is through, and so find what it wrote."""
        if not self.is_main:
            self.barrier()
        yield
        if self.is_main:
            self.barrier()

    def all_gather[Value](self, value: Value) -> list[Value]:
        """Every process's value, once all have got this far."""
        values: list[Any] = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values


@contextmanager
def process_group(device_name: str | None) -> Iterator[Process]:
    device = pick_device(device_name)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Process(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    yield Process(device, distributed.get_rank(), distributed.get_world_size())
    distributed.destroy_process_group()  # after an error it would hang; torchrun ends the others


def all_reduce_sum(sums: Tensor) -> Tensor:
    """Over all processes, with gradients, so that a loss is that of the whole batch."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return sums
    total = sums.detach().clone()
    distributed.all_reduce(total)
    # Each process sends the gradient through its own part. DDP will average what should add up.
    return total + (sums - sums.detach()) * distributed.get_world_size()
