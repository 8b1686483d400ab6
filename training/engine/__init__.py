"""`fit(task)`: the loop, optimiser, checkpoints, processes and log. It knows nothing of depth."""

from .loop import fit
from .processes import Process, process_group
from .run_folder import Trained
from .task import Task

__all__ = ["Process", "Task", "Trained", "fit", "process_group"]
