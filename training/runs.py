"""One training from start to end: check, measure the data, optimise, save."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.devices import pick_device
from ..core.errors import DepthcueError
from ..core.files import fingerprint, sole_writer
from ..core.progress import Report, Status, silent
from ..cues.inputs import Inputs
from ..cues.storage import CueReader
from ..datasets import Dataset, Frames, open_dataset
from ..datasets.frames import SKY
from ..datasets.spans import to_spans
from ..datasets.store import Location
from ..evaluation.metrics import summarise
from ..evaluation.protocols import named_protocol, usual_protocol
from ..evaluation.scoring import frame_errors
from ..models import Model
from ..models.base import DepthNetwork, DepthRange
from ..models.saving import MODEL_FILE, save_model
from . import checkpoints
from .batches import Batches, assemble
from .loop import Validate, optimise
from .recipes import Recipe

_STATISTICS_FRAMES = 64
_VALIDATION_FRAMES = 100


@dataclass(frozen=True)
class Trained:
    steps: int
    first_loss: float
    last_loss: float
    kept_step: int  # the best on validation frames; without any, the last
    val_abs_rel: float | None


def train(
    dataset: Location,
    out: str | PathLike[str],
    recipe: Recipe,
    inputs: str = "I",
    device: str | None = None,
    report: Report = silent,
) -> Trained:
    """Train on the split `train` into the folder `out`. The same call resumes it after a kill."""
    store, run, where = open_dataset(dataset), Path(out), pick_device(device)
    frames = store.frames("train")
    if not frames:
        raise DepthcueError(
            f"None of the training frames of {store.location} is stored yet.",
            "Run the import or capture that began it again.",
        )
    validation = store.frames("val") if "val" in store.splits else Frames({})
    seen = Inputs.of_dataset(inputs, store)
    learned_from = frames.scenes.union(*(cue.scenes for cue in seen.cues))
    _refuse_leaks(store, learned_from)
    tallest = max(sequence.info.size[0] for sequence in frames.sequences)
    height = min(recipe.height or tallest, tallest)
    batches = Batches(frames, seen, CueReader(store, seen.cues, frames), recipe, height)
    validation_cues = CueReader(store, seen.cues, validation)
    steps = recipe.steps or -(-recipe.epochs * len(frames) // recipe.batch_size)

    checkpoints.refuse_other_files(run)
    with sole_writer(run / checkpoints.LOCK_FILE, of=run):
        checkpoints.claim(run, _settings(batches, validation))
        if (run / MODEL_FILE).exists():
            report(Status(f"{run} is already finished."))
            return _outcome(run)
        report(Status(_announcement(batches, validation, steps, where)))
        torch.manual_seed(recipe.seed)
        network, depth = _new_network(batches)
        scenes = sorted(learned_from), sorted(validation.scenes)
        model = Model(recipe.architecture, seen, depth, height, network.to(where), *scenes)
        validate = _validator(model, validation, validation_cues) if validation else None
        try:
            optimise(model, batches, steps, validate, run, report)
        except torch.OutOfMemoryError:
            raise DepthcueError(
                f"The device {where} ran out of memory.",
                "Train into a new --out with a lower --set batch_size, height or width.",
            ) from None
        save_model(model, run)
        (run / checkpoints.CHECKPOINT_FILE).unlink(missing_ok=True)
    return _outcome(run)


def _refuse_leaks(store: Dataset, learned_from: set[str]) -> None:
    for split in {"val", "test"}.intersection(store.splits):
        if shared := sorted(learned_from & store.frames(split).scenes):
            raise DepthcueError(
                f"The training split, or a cue fitted on it, holds scenes of the split {split!r}: "
                f"{', '.join(shared)}.",
                "Give each scene to one split, then extract the cues again.",
            )


def _settings(batches: Batches, validation: Frames) -> dict[str, Any]:
    """What must be the same for a run to resume. The data set's path may change."""
    recipe = asdict(batches.recipe)
    architecture = recipe.pop("architecture")
    rows = [
        [(asdict(sequence.info), to_spans(numbers)) for sequence, numbers in frames.rows.items()]
        for frames in (batches.frames, validation)
    ]
    return {
        "model": batches.recipe.architecture.name,
        "inputs": batches.inputs.letters,
        **architecture,
        **recipe,
        "cues": {cue.letter: cue.fingerprint for cue in batches.inputs.cues},
        "frames": fingerprint(rows),
    }


def _announcement(batches: Batches, validation: Frames, steps: int, device: torch.device) -> str:
    frames, (height, width) = batches.frames, batches.crop
    missing = f" ({frames.missing} more are not stored yet)" if frames.missing else ""
    kept = "the best on validation frames" if validation else "the last (no validation split)"
    return (
        f"{steps} steps of {batches.recipe.batch_size} from {len(frames)} frames{missing}, "
        f"at {width}x{height} on {device}. The checkpoint kept is {kept}."
    )


def _new_network(batches: Batches) -> tuple[DepthNetwork, DepthRange]:
    """A network that is normalised for the training frames, and starts at their mean depth."""
    random, cpu = np.random.default_rng(0), torch.device("cpu")
    moments, depths = [], []
    for frame in batches.frames.spread(_STATISTICS_FRAMES):
        batch = assemble([batches.sample(frame, random)], batches.inputs, cpu)
        moments.append(torch.stack(torch.var_mean(batch.inputs, dim=(0, 2, 3), correction=0)))
        depths.append(batch.depth[(batch.depth > 0) & batch.depth.isfinite()])
    measured = torch.cat(depths)
    if not len(measured):
        raise DepthcueError("The training frames have no depth.", "Import them with their depth.")
    farthest = max(SKY / sequence.info.depth_units for sequence in batches.frames.sequences)
    depth = DepthRange(mean=measured.mean().item(), maximum=farthest)
    network = DepthNetwork(batches.recipe.architecture, batches.inputs.channels, depth)
    variances, means = torch.stack(moments, dim=1)
    network.normalise_by(means.mean(0), (variances.mean(0) + means.var(0, correction=0)).sqrt())
    return network, depth


def _validator(model: Model, frames: Frames, cues: CueReader) -> Validate:
    protocol, sample = named_protocol(usual_protocol(frames)), frames.spread(_VALIDATION_FRAMES)
    return lambda: summarise(frame_errors(model, sample, cues, protocol, silent), protocol)


def _outcome(run: Path) -> Trained:
    log = checkpoints.read_log(run)
    losses = [entry for entry in log if "loss" in entry]
    scored = [entry for entry in log if "val_abs_rel" in entry]
    kept = min(scored, key=lambda entry: entry["val_abs_rel"], default=losses[-1])
    return Trained(
        steps=int(losses[-1]["step"]),
        first_loss=losses[0]["loss"],
        last_loss=losses[-1]["loss"],
        kept_step=int(kept["step"]),
        val_abs_rel=kept.get("val_abs_rel"),
    )
