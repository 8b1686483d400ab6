"""One training from start to end: check, measure the data, optimise, save."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from ..core.errors import DepthcueError
from ..core.files import fingerprint
from ..core.pretrained import weights_digest
from ..core.progress import Report, Status, silent
from ..cues.catalogue import input_letters
from ..cues.extraction import ensure_cues
from ..cues.inputs import Inputs
from ..cues.storage import CueReader
from ..datasets import Dataset, Frames, open_dataset
from ..datasets.splits import sibling
from ..datasets.store import Location
from ..models import Model, load_model
from ..models.saving import MODEL_FILE, SETTINGS_FILE, save_model
from . import run_folder, starting
from .batches import Batches
from .checkpoints import CHECKPOINT_FILE
from .loop import Job, optimise
from .processes import Process, joined
from .recipes import Recipe
from .snapshots import Snapshots


@dataclass(frozen=True)
class Trained:
    steps: int
    first_loss: float
    last_loss: float
    kept_step: int  # the best on validation frames, or the last
    val_abs_rel: float | None
    waiting_share: float  # of the steps' time, spent waiting for data


def train(
    dataset: Location,
    out: str | PathLike[str],
    recipe: Recipe,
    inputs: str | Inputs | None = None,
    *,
    split: str = "train",
    start_from: str | PathLike[str] | None = None,
    watch_test: bool = False,
    protocol: str | None = None,
    device: str | None = None,
    compile: bool = False,
    report: Report = silent,
) -> Trained:
    """Train into the folder `out`. The same call resumes it after a kill.

    `start_from` names a run whose network and cues to go on with. `watch_test` logs scores on the
    test split at each snapshot; they choose nothing.
    """
    store, run = open_dataset(dataset), Path(out)
    frames = store.training_frames(split)
    held_out = {
        role: store.frames(name) if (name := sibling(split, role)) in store.splits else Frames({})
        for role in ("val", "test")
    }
    parent = load_model(start_from, "cpu") if start_from else None
    recipe = starting.continuing(recipe, parent) if parent else recipe
    seen = _inputs(inputs, store, parent, run)
    learned_from = frames.scenes.union(
        *(cue.scenes for cue in seen.cues), parent.learned_from if parent else ()
    )
    chosen_on = {
        *(held_out["val"].scenes if recipe.keep == "best" else ()),
        *(parent.chosen_on if parent else ()),
    }
    _refuse_leaks(learned_from, chosen_on, held_out)
    scored = {role: each for role, each in held_out.items() if role == "val" or watch_test}
    _require_whole(frames, *scored.values())
    steps = recipe.steps or -(-recipe.epochs * len(frames) // recipe.batch_size)

    with joined(device) as process:
        report = report if process.is_first else silent
        _require_even_shares(recipe, process)
        for each in [frames, *scored.values()] if parent and process.is_first else []:
            ensure_cues(store, seen.cues, each, report)
        process.wait_for_all()
        optics = starting.optics_of(frames, recipe)
        batches = Batches(frames, seen, CueReader(store, seen.cues, frames), recipe, optics)
        is_finished = process.gather((run / MODEL_FILE).exists())[0]
        torch.manual_seed(recipe.seed)
        model = (
            None if is_finished else starting.new_model(batches, parent, learned_from, chosen_on)
        )
        snapshots = model and Snapshots(model, store, frames, scored, protocol)
        settings = _settings(batches, scored, parent) | {"split": split, "protocol": protocol}
        notes = {"dataset": store.location}
        with run_folder.claimed(run, settings, notes) if process.is_first else nullcontext():
            process.wait_for_all()
            if model and snapshots:
                report(Status(_announcement(batches, scored, steps, process)))
                _optimise_and_save(
                    Job(model, batches, snapshots, steps, run, process, compile), report
                )
            else:
                report(Status(f"{run} is already finished."))
            process.wait_for_all()
            return _outcome(run, recipe)


def _optimise_and_save(job: Job, report: Report) -> None:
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
    if job.process.is_first:
        save_model(job.model, job.run)
        (job.run / CHECKPOINT_FILE).unlink(missing_ok=True)


def _inputs(inputs: str | Inputs | None, store: Dataset, parent: Model | None, run: Path) -> Inputs:
    if parent is None and isinstance(inputs, Inputs):
        return inputs
    if parent is None:
        # A run that resumes keeps its variants, whatever has been extracted since.
        own = run_folder.read_run_settings(run)["cues"] if (run / SETTINGS_FILE).exists() else {}
        return Inputs.of_dataset(str(inputs or "I"), store, own.values())
    letters = inputs.letters if isinstance(inputs, Inputs) else inputs
    if letters and input_letters(letters) != parent.inputs.letters:
        raise DepthcueError(
            f"That run takes the inputs {parent.inputs.letters}.", "Leave out --inputs."
        )
    return parent.inputs


def _refuse_leaks(
    learned_from: set[str], chosen_on: set[str], held_out: Mapping[str, Frames]
) -> None:
    for role, used in ("val", learned_from), ("test", learned_from | chosen_on):
        if shared := sorted(used & held_out[role].scenes):
            raise DepthcueError(
                "The training frames, a fitted cue or the run to start from hold "
                f"scenes of the split {role!r}: {', '.join(shared)}.",
                "Give each scene to one split, then extract the cues again.",
            )


def _require_whole(*splits: Frames) -> None:
    """Now, and not when a step hours from now meets the gap."""
    for sequence, rows in (item for frames in splits for item in frames.rows.items()):
        for shard in sequence.table.missing_shards(rows):
            sequence.table.check_shard(shard)


def _require_even_shares(recipe: Recipe, process: Process) -> None:
    if recipe.batch_size % (parts := process.count * recipe.accumulation):
        raise DepthcueError(
            f"A batch of {recipe.batch_size} cannot be shared by {process.count} processes "
            f"in {recipe.accumulation} parts each.",
            f"Choose a multiple of {parts}: --set batch_size=N.",
        )


def _settings(
    batches: Batches, scored: Mapping[str, Frames], parent: Model | None
) -> dict[str, Any]:
    """What must be the same for a run to resume. The data set's path may change."""
    recipe = asdict(batches.recipe)
    architecture = recipe.pop("architecture")
    rows = [
        [(asdict(sequence.info), numbers.tolist()) for sequence, numbers in frames.rows.items()]
        for frames in (batches.frames, *scored.values())
    ]
    return {
        "model": batches.recipe.architecture.name,
        "inputs": batches.inputs.label,
        **architecture,
        **recipe,
        "cues": {cue.letter: cue.fingerprint for cue in batches.inputs.cues},
        "frames": fingerprint(rows),
        "started_from": parent and weights_digest(parent.network),
    }


def _announcement(
    batches: Batches, scored: Mapping[str, Frames], steps: int, process: Process
) -> str:
    frames, (height, width) = batches.frames, batches.crop
    missing = f" ({frames.missing} more are missing from the data set)" if frames.missing else ""
    is_chosen = scored["val"] and batches.recipe.keep == "best"
    processes = f" x {process.count}" if process.count > 1 else ""
    return (
        f"{steps} steps of {batches.recipe.batch_size} from {len(frames)} frames{missing}, "
        f"at {width}x{height} on {process.device.type}{processes}. "
        f"The checkpoint kept is {'the best on validation frames' if is_chosen else 'the last'}."
    )


def _outcome(run: Path, recipe: Recipe) -> Trained:
    losses = [entry for entry in run_folder.read_log(run) if "loss" in entry]
    scored = run_folder.read_snapshots(run, "val")
    candidates = scored if recipe.keep == "best" else scored[-1:]
    kept = min(candidates, key=lambda entry: entry["abs_rel"], default=losses[-1])
    return Trained(
        steps=int(losses[-1]["step"]),
        first_loss=losses[0]["loss"],
        last_loss=losses[-1]["loss"],
        kept_step=int(kept["step"]),
        val_abs_rel=kept.get("abs_rel"),
        waiting_share=sum(e["waiting"] for e in losses) / sum(e["seconds"] for e in losses),
    )
