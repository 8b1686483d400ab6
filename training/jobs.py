"""What every training does around its loop: check its frames, claim its folder, save its result."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..core.errors import DepthcueError
from ..core.files import fingerprint
from ..core.progress import Report, Status
from ..datasets import Dataset, Frames
from ..datasets.splits import sibling
from . import run_folder
from .batches import Batches
from .checkpoints import remove_checkpoints
from .loop import Job, optimise


def carry_out(
    job: Job,
    result: Path,
    save: Callable[[Path], None],
    settings: dict[str, Any],
    notes: dict[str, Any],
    report: Report,
) -> None:
    """Train until the file `result` is there. To resume, `settings` must be the same."""
    process, recipe = job.process, job.batches.recipe
    if recipe.batch_size % (parts := process.count * recipe.accumulation):
        raise DepthcueError(
            f"A batch of {recipe.batch_size} cannot be shared by {process.count} processes "
            f"in {recipe.accumulation} parts each.",
            f"Choose a multiple of {parts}: --set batch_size=N.",
        )
    with run_folder.claimed(job.run, settings, notes) if process.is_first else nullcontext():
        if process.gather(result.exists())[0]:
            report(Status(f"{job.run} is already finished."))
            return
        report(Status(_announcement(job)))
        _optimise_within_memory(job, report)
        if process.is_first:
            save(result)
            remove_checkpoints(job.run)
        process.wait_for_all()


def settings_of(batches: Batches, *scored: Frames) -> dict[str, Any]:
    """What must be the same for a run to resume. The data set's path may change."""
    recipe = asdict(batches.recipe)
    architecture = recipe.pop("architecture")
    rows = [
        [(asdict(sequence.info), numbers.tolist()) for sequence, numbers in frames.rows.items()]
        for frames in (batches.frames, *scored)
    ]
    return {
        "inputs": batches.inputs.label,
        **architecture,
        **recipe,
        "cues": {cue.letter: cue.fingerprint for cue in batches.inputs.cues},
        "frames": fingerprint(rows),
    }


def held_out_of(store: Dataset, split: str) -> dict[str, Frames]:
    """The `val` and `test` frames that go with a training split."""
    return {
        role: store.frames(name) if (name := sibling(split, role)) in store.splits else Frames({})
        for role in ("val", "test")
    }


def refuse_leaks(
    learned_from: set[str], chosen_on: set[str], held_out: Mapping[str, Frames]
) -> None:
    for role, used in ("val", learned_from), ("test", learned_from | chosen_on):
        if shared := sorted(used & held_out[role].scenes):
            raise DepthcueError(
                "The training frames, a fitted cue or the network to start from hold "
                f"scenes of the split {role!r}: {', '.join(shared)}.",
                "Give each scene to one split, then extract the cues again.",
            )


def require_whole(*splits: Frames) -> None:
    """Now, and not when a step hours from now meets the gap."""
    for sequence, rows in (item for frames in splits for item in frames.rows.items()):
        for shard in sequence.table.missing_shards(rows):
            sequence.table.check_shard(shard)


def _optimise_within_memory(job: Job, report: Report) -> None:
    try:
        optimise(job, report)
    except (RuntimeError, MemoryError) as error:
        is_memory = isinstance(error, torch.OutOfMemoryError | MemoryError)
        if not (is_memory or "out of memory" in str(error) or "allocate memory" in str(error)):
            raise
        raise DepthcueError(
            f"The device {job.process.device} ran out of memory.",
            "Train into a new --out with a higher --set accumulation, "
            "or a lower batch_size, height or crop_width.",
        ) from None


def _announcement(job: Job) -> str:
    frames, (height, width), recipe = job.batches.frames, job.batches.crop, job.batches.recipe
    missing = f" ({frames.missing} more are missing from the data set)" if frames.missing else ""
    is_chosen = job.watcher.validates and recipe.keep == "best"
    processes = f" x {job.process.count}" if job.process.count > 1 else ""
    return (
        f"{job.batches.steps} steps of {recipe.batch_size} from {len(frames)} frames{missing}, "
        f"at {width}x{height} on {job.process.device.type}{processes}. "
        f"The checkpoint kept is {'the best on validation frames' if is_chosen else 'the last'}."
    )
