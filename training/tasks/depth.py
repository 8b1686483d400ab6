"""Training a depth network, from start to end."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ...core.arrays import Rgb
from ...core.errors import DepthcueError
from ...core.pretrained import weights_digest
from ...core.progress import Report, silent
from ...cues.catalogue import input_letters
from ...cues.extraction import ensure_cues
from ...cues.inputs import Inputs
from ...datasets import Dataset
from ...datasets.store import Location
from ...models import Model
from ...models.base import Target, Terms
from ...models.live import LIVE_LAYOUT
from ...models.saving import MODEL_FILE, describe_model
from ..data.batches import Batch, Batches
from ..data.sources import open_sources, scenes_learned, stored_cues
from ..engine import Process, Trained, fit, joined, run_folder
from ..engine.processes import summed
from ..engine.run_folder import Entry
from ..losses import LOSSES, WeightedLoss
from ..recipe import Recipe
from . import starting
from .frames import FrameTask
from .validation import Validation


class DepthTask(FrameTask):
    result_file = MODEL_FILE

    def __init__(self, model: Model, data: Batches, validation: Validation) -> None:
        super().__init__(model.network, data, validation.frames)
        self.title, self.model, self._validation = (
            f"Training {model.inputs.label}",
            model,
            validation,
        )
        own = model.architecture.own_losses(model.depth, data.frames.scenes)
        self.loss = WeightedLoss(model.architecture.default_loss, LOSSES | own)

    def encoder(self) -> nn.Module | None:
        return self.model.architecture.encoder_of(self.model.network.body)

    def forward(self, batch: Batch) -> Terms:
        valid, scenes = batch.depth > self.recipe.loss.nearest, [f.scene for f in batch.frames]
        target = Target(batch.depth, valid, self.model.depth.maximum, batch.image, scenes, summed)
        return self.loss(self.network(batch.inputs, batch.zoom), target)

    def validate(self, process: Process) -> list[Entry]:
        return self._validation.score(process)

    def preview(self) -> Rgb:
        return self._validation.preview()

    def result(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return describe_model(self.model)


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
    (source,), run = open_sources([dataset], split), Path(out)
    start = starting.load_start(recipe, start_from)
    recipe = start.continuing(recipe)
    seen = _inputs(inputs, source.dataset, start, run)
    chosen_on = {
        *(source.held_out["val"].scenes if recipe.keep == "best" else ()),
        *start.chosen_on,
    }
    learned_from = scenes_learned([source], seen.cues, start.learned_from, chosen_on)
    scored = {role: each for role, each in source.held_out.items() if role == "val" or watch_test}
    with joined(device) as process:
        with process.first_goes_first():
            for each in [source.frames, *scored.values()] if start.inputs else []:
                ensure_cues(source.dataset, seen.cues, each, process.own(report))
        data = Batches([source], seen, stored_cues([source], seen.cues), recipe)
        model = starting.new_model(data, start, learned_from, sorted(chosen_on))
        task = DepthTask(model, data, Validation(model, source, scored, protocol))
        if compile:
            model.network.body.compile()
        task.settings |= {
            "model": model.architecture.name,
            "started_from": start.network and weights_digest(start.network),
            "split": split,
            "protocol": protocol,
        }
        return fit(task, run, process, process.own(report))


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
