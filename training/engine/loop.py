"""The training loop, the same for every task."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from ...core.errors import DepthcueError
from ...core.progress import Report, Status
from ...core.settings import legacy_defaults
from ...core.tensor_files import write_tensors
from ...models.saving import CHECKPOINT_FILES
from . import run_folder
from .checkpoints import TrainingState
from .distributed import Process
from .run_folder import LogEntry, RunLogger, TrainingResult
from .task import Task
from .trainer import Trainer

CHECKPOINT_SECONDS = 60.0
_LOG_ENTRIES = 1000  # at most, so that a checkpoint can carry the log
_MOST_SKIPS = 20  # in a row; a loss scaler may need 16 to find its level
_UNCHECKED_SETTINGS = "live", "encoder_from", "digest"  # folders may move, and code may be fixed


def fit(task: Task[Any], run: Path, process: Process, report: Report) -> TrainingResult:
    """Train the task into the folder `run`. Calling it again resumes or extends the run."""
    recipe = task.recipe
    if recipe.batch_size % (parts := process.world_size * recipe.accumulation):
        raise DepthcueError(
            f"The batch size {recipe.batch_size} cannot be divided evenly among "
            f"{process.world_size} processes with accumulation {recipe.accumulation}.",
            f"Choose a multiple of {parts} with --set batch_size=N.",
        )
    settings = task.settings | recipe.settings
    notes = task.notes | {
        name: settings.pop(name) for name in _UNCHECKED_SETTINGS if name in settings
    }
    defaults = {each.name: each.default for each in recipe.declarations}
    defaults |= legacy_defaults(recipe.declarations)
    lock = run_folder.lock_run(run, settings, defaults, notes | {"length": task.steps})
    with lock if process.is_main else nullcontext():
        if process.all_gather(process.is_main and run_folder.is_finished(run, task.result_file))[0]:
            report(Status(f"{run} is already finished. Raise --steps to train it further."))
        else:
            report(Status(task.start_message(process)))
            with process.main_process_first():
                task.prepare(report)
            with _explaining_out_of_memory(process):
                _train(task, run, process, report)
            if process.is_main:
                extras, description = task.description()
                weights = {task.weights_prefix + k: v for k, v in task.network.state_dict().items()}
                write_tensors(run / task.result_file, weights | extras, description)
                # The latest is kept, for extending the run.
                (run / CHECKPOINT_FILES[1]).unlink(missing_ok=True)
            process.barrier()
    return run_folder.read_training_result(run)


def _train(task: Task[Any], run: Path, process: Process, report: Report) -> None:
    """Train from the latest checkpoint, and leave the weights to keep in the network."""
    trainer, steps = Trainer(task, process), task.steps
    state = TrainingState(trainer)
    state.resume(run, report)
    if len(set(process.all_gather(state.step))) > 1:
        raise DepthcueError(
            f"The processes see different checkpoints in {run}.",
            "Choose an --out on a file system that all machines share.",
        )
    log_every = max(10, steps // _LOG_ENTRIES)
    snapshot_every = task.recipe.snapshot_every or -(-steps // 10)
    recent, detail, consecutive_skips = list[LogEntry](), "", 0
    save_at = time.perf_counter() + CHECKPOINT_SECONDS
    with closing(RunLogger(run if process.is_main else None, state.step, state.log)) as logger:
        requested_at = time.perf_counter()
        for parts in task.batches(range(state.step, steps), process):
            received_at = time.perf_counter()
            values = trainer.train_step(parts, state.step)
            times = {
                "waiting": received_at - requested_at,
                "seconds": time.perf_counter() - requested_at,
            }
            recent.append((values or {}) | times)
            state.step, state.skipped = state.step + 1, state.skipped + (not values)
            consecutive_skips = 0 if values else consecutive_skips + 1
            if consecutive_skips == min(_MOST_SKIPS, steps):
                raise _divergence_error(task, parts[0], consecutive_skips)
            if state.step % log_every == 0 or state.step == steps:
                means = _means(recent) | ({"skipped": state.skipped} if state.skipped else {})
                logger.record(state.step, means)
                recent, detail = [], _progress_detail(means)
            if state.step % snapshot_every == 0 or state.step == steps:
                for scores in task.validate(process):
                    if task.recipe.keep == "best" and _is_best(scores, state.log):
                        state.keep_as_best()
                    logger.record(state.step, scores)
                logger.preview(state.step, task.preview)
            if process.is_main and ((now := time.perf_counter()) > save_at or state.step == steps):
                state.save(run)
                save_at = now + checkpoint_interval(time.perf_counter() - now)
            report(Status(task.title, state.step, steps, "steps", detail))
            requested_at = time.perf_counter()
    task.network.load_state_dict(state.best_weights, strict=False)


def checkpoint_interval(saving_seconds: float) -> float:
    """Return the seconds between checkpoints: 60, or more to keep saving below 5% of the time."""
    return CHECKPOINT_SECONDS * max(1, saving_seconds / 3)


def _means(entries: list[LogEntry]) -> LogEntry:
    """Average each logged value over the steps that have it. A skipped step has no loss."""
    names = max(entries, key=len)
    return {name: fmean(each[name] for each in entries if name in each) for name in names}


def _progress_detail(means: LogEntry) -> str:
    skipped = f", {means['skipped']} steps skipped" if "skipped" in means else ""
    share = means["waiting"] / means["seconds"]
    return f"loss {means.get('loss', math.nan):.2f}, {share:.0%} waiting for data{skipped}"


def _is_best(scores: LogEntry, log: list[LogEntry]) -> bool:
    best = min((entry.get("val_abs_rel", math.inf) for entry in log), default=math.inf)
    return scores.get("val_abs_rel", math.inf) < best


def _divergence_error(task: Task[Any], batch: Any, steps: int) -> DepthcueError:
    return DepthcueError(
        f"The loss or its gradient was NaN or infinite for {steps} steps in a row, most recently "
        f"on {task.describe_batch(batch)}.",
        "Check the loss, or lower the learning rate with --set learning_rate=X. To continue from "
        "the last checkpoint, pass this run as --from, with a new --out.",
    )


@contextmanager
def _explaining_out_of_memory(process: Process) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        is_memory = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if not (is_memory or "out of memory" in str(error) or "allocate memory" in str(error)):
            raise
        raise DepthcueError(
            f"The device {process.device} ran out of memory.",
            "Start again with a new --out, and use --set to raise accumulation or to lower "
            "batch_size, height or crop_width.",
        ) from None
