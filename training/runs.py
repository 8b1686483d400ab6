"""Training a depth network, from start to end."""

from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import torch

from ..core.errors import DepthcueError
from ..core.pretrained import weights_digest
from ..core.progress import Report, silent
from ..cues.catalogue import input_letters
from ..cues.extraction import ensure_cues
from ..cues.inputs import Inputs
from ..cues.storage import CueReader
from ..datasets import Dataset, open_dataset
from ..datasets.store import Location
from ..models.live import LIVE_LAYOUT
from ..models.saving import MODEL_FILE, save_model
from . import jobs, run_folder, starting
from .batches import Batches
from .loop import Job, Objective
from .losses import loss_for
from .processes import joined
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
    frames, held_out = store.training_frames(split), jobs.held_out_of(store, split)
    start = starting.load_start(recipe, start_from)
    recipe = start.continuing(recipe)
    seen = _inputs(inputs, store, start, run)
    learned_from = frames.scenes.union(*(cue.scenes for cue in seen.cues), start.learned_from)
    chosen_on = {*(held_out["val"].scenes if recipe.keep == "best" else ()), *start.chosen_on}
    jobs.refuse_leaks(learned_from, chosen_on, held_out)
    scored = {role: each for role, each in held_out.items() if role == "val" or watch_test}
    jobs.require_whole(frames, *scored.values())

    with joined(device) as process:
        report = report if process.is_first else silent
        with process.first_goes_first():
            for each in [frames, *scored.values()] if start.inputs else []:
                ensure_cues(store, seen.cues, each, report)
        optics = starting.optics_of(frames, recipe)
        batches = Batches(frames, seen, CueReader(store, seen.cues, frames), recipe, optics)
        torch.manual_seed(recipe.seed)
        model = starting.new_model(batches, start, learned_from, chosen_on)
        snapshots = Snapshots(model, store, frames, scored, protocol)
        objective = Objective(model.network, loss_for(recipe, model.depth, frames.scenes))
        if compile:
            model.network.body.compile()
        settings = {
            "model": model.architecture.name,
            **jobs.settings_of(batches, *scored.values()),
            "started_from": start.network and weights_digest(start.network),
            "split": split,
            "protocol": protocol,
        }
        notes = {"dataset": store.location}
        notes |= {key: settings.pop(key) for key in ("live", "encoder_from")}  # they may move
        job = Job(f"Training {seen.label}", objective, batches, snapshots, run, process)
        jobs.carry_out(job, run / MODEL_FILE, partial(save_model, model), settings, notes, report)
    return outcome(run)


def outcome(run: Path) -> Trained:
    losses = [entry for entry in run_folder.read_log(run) if "loss" in entry]
    scored = run_folder.read_snapshots(run, "val")
    candidates = scored if run_folder.read_run_settings(run)["keep"] == "best" else scored[-1:]
    kept = min(candidates, key=lambda entry: entry["abs_rel"], default=losses[-1])
    return Trained(
        steps=int(losses[-1]["step"]),
        first_loss=losses[0]["loss"],
        last_loss=losses[-1]["loss"],
        kept_step=int(kept["step"]),
        val_abs_rel=kept.get("abs_rel"),
        waiting_share=sum(e["waiting"] for e in losses) / sum(e["seconds"] for e in losses),
    )


def split_live(letters: str) -> tuple[str, str]:
    """Inputs as those that are read, and those that live cues give."""
    letters = input_letters(letters)
    live = "".join(letter for letter in letters if letter in LIVE_LAYOUT)
    if not live or "I" not in letters:
        raise DepthcueError(
            f"Live cues give R, F and O beside the image, but the inputs are {letters}.",
            "Give --inputs IRFO, or leave out --live.",
        )
    return "".join(letter for letter in letters if letter not in live), live


def _inputs(
    inputs: str | Inputs | None, store: Dataset, start: starting.Start, run: Path
) -> Inputs:
    letters = inputs.letters if isinstance(inputs, Inputs) else inputs
    if own := start.inputs:
        asked = input_letters(letters or own.letters)
        if asked != own.letters and not (start.pretrained and set(asked) < set(own.letters)):
            raise DepthcueError(
                f"The network to start from takes the inputs {own.letters}.", "Leave out --inputs."
            )
        return replace(own, image="I" in asked, cues=[c for c in own.cues if c.letter in asked])
    read, live = split_live(letters or "IRFO") if start.live else (letters or "I", "")
    if not isinstance(inputs, Inputs):
        inputs = Inputs.of_dataset(read, store, run_folder.own_cues(run))
    cues = [cue for cue in inputs.cues if cue.letter not in live]
    return replace(inputs, cues=cues, live=live)
