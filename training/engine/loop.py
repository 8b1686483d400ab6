"""The training loop, the same for every task."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from ...core.errors import DepthcueError
from ...core.progress import Report, Status
from ...core.tensor_files import write_tensors
from . import run_folder
from .checkpoints import State, remove_checkpoints
from .processes import Process
from .run_folder import Entry, Journal, Trained
from .step import Stepper
from .task import Task

CHECKPOINT_SECONDS = 60.0
_LOG_ENTRIES = 1000  # at most, so that a checkpoint can carry the log
_MOVABLE = "live", "encoder_from"  # settings that name folders


def fit(task: Task[Any], run: Path, process: Process, report: Report) -> Trained:
    """Train into the folder `run` until the task's result is there. The same call resumes."""
    recipe, result = task.recipe, run / task.result_file
    if recipe.batch_size % (parts := process.count * recipe.accumulation):
        raise DepthcueError(
            f"A batch of {recipe.batch_size} cannot be shared by {process.count} processes "
            f"in {recipe.accumulation} parts each.",
            f"Choose a multiple of {parts}: --set batch_size=N.",
        )
    settings = task.settings | recipe.settings
    notes = task.notes | {name: settings.pop(name) for name in _MOVABLE}
    with run_folder.claimed(run, settings, notes) if process.is_first else nullcontext():
        if process.gather(result.exists())[0]:
            report(Status(f"{run} is already finished."))
        else:
            report(Status(task.announcement(process)))
            with _naming_lack_of_memory(process):
                _optimise(task, run, process, report)
            if process.is_first:
                write_tensors(result, *task.result())
                remove_checkpoints(run)
            process.wait_for_all()
    return run_folder.outcome(run)


def _optimise(task: Task[Any], run: Path, process: Process, report: Report) -> None:
    """From the run's last checkpoint. The network ends with the weights to keep."""
    stepper, steps = Stepper(task, process), task.steps
    state = State(task, stepper.optimiser)
    state.resume(run, report)
    if len(set(process.gather(state.step))) > 1:
        raise DepthcueError(
            f"The processes see different checkpoints in {run}.", "Put it on a shared disk."
        )
    log_every = max(10, steps // _LOG_ENTRIES)
    snapshot_every = task.recipe.snapshot_every or -(-steps // 10)
    recent, detail = list[Entry](), ""
    saved_at = asked_at = time.perf_counter()
    with closing(Journal(run if process.is_first else None, state.step, state.log)) as journal:
        for parts in task.batches(range(state.step, steps), process):
            given_at = time.perf_counter()
            values = stepper.take(parts, state.step)
            times = {"waiting": given_at - asked_at, "seconds": time.perf_counter() - asked_at}
            recent.append(values | times)
            state.step += 1
            if state.step % log_every == 0 or state.step == steps:
                means = {name: sum(e[name] for e in recent) / len(recent) for name in recent[0]}
                journal.record(state.step, means)
                share = means["waiting"] / means["seconds"]
                recent, detail = [], f"loss {means['loss']:.2f}, {share:.0%} waiting for data"
            if state.step % snapshot_every == 0 or state.step == steps:
                for scores in task.validate(process):
                    _keep_if_best(task, state, scores)
                    journal.record(state.step, scores)
                journal.preview(state.step, task.preview)
            if process.is_first and time.perf_counter() - saved_at > CHECKPOINT_SECONDS:
                state.save(run)
                saved_at = time.perf_counter()
            report(Status(task.title, state.step, steps, "steps", detail))
            asked_at = time.perf_counter()
    if state.best_weights:
        task.network.load_state_dict(state.best_weights)


def _keep_if_best(task: Task[Any], state: State, scores: Entry) -> None:
    best = min((entry.get("val_abs_rel", math.inf) for entry in state.log), default=math.inf)
    if task.recipe.keep == "best" and scores.get("val_abs_rel", math.inf) < best:
        weights = task.network.state_dict()
        state.best_weights = {name: each.to("cpu", copy=True) for name, each in weights.items()}


@contextmanager
def _naming_lack_of_memory(process: Process) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        is_memory = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if not (is_memory or "out of memory" in str(error) or "allocate memory" in str(error)):
            raise
        raise DepthcueError(
            f"The device {process.device} ran out of memory.",
            "Train into a new --out with a higher --set accumulation, "
            "or a lower batch_size, height or crop_width.",
        ) from None
