"""A task-independent training loop, with its optimiser, checkpoints, processes and log."""

from .distributed import Process, process_group
from .loop import fit
from .run_folder import TrainingResult
from .task import Task

__all__ = ["Process", "Task", "TrainingResult", "fit", "process_group"]
