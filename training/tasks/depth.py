"""Training a depth network."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...core.arrays import Rgb
from ...core.cluster import Cluster
from ...core.errors import DepthcueError
from ...core.files import fingerprint
from ...core.pretrained import weights_digest
from ...core.progress import Report, Status, silent
from ...cues.catalogue import cue_classes, input_letters
from ...cues.extraction import ensure_cues
from ...cues.inputs import Inputs
from ...cues.storage import find_default
from ...datasets import Frames
from ...datasets.leaks import learn_from
from ...datasets.store import Location
from ...models import Model
from ...models.architectures.live import LIVE_LAYOUT
from ...models.base import LossTerms
from ...models.saving import MODEL_FILE, SETTINGS_FILE, describe_model
from ..data.loader import BatchLoader
from ..data.samples import Batch, collate
from ..data.sources import DataSource, held_out, open_sources, record_frames, stored_cues
from ..data.whole_frames import WholeFrameLoader
from ..engine import Process, TrainingResult, fit, process_group, run_folder
from ..engine.run_folder import LogEntry
from ..losses import WeightedLoss
from ..recipe import Recipe
from . import initialisation
from .frames import FrameTask
from .targets import loss_inputs
from .validation import Validator

_UNFINISHED = "an unfinished run"
_LENGTH_KEYS = {"steps", "epochs", "length", "extending"}  # what extending changes in run.json
_IN_PROCESS = Cluster(workers=1)


class DepthTask(FrameTask):
    """Supervised depth training. `cluster` extracts the encoder's cached features."""

    result_file = MODEL_FILE

    def __init__(
        self, model: Model, data: BatchLoader, validation: Validator, cluster: Cluster = _IN_PROCESS
    ) -> None:
        super().__init__(model.network, data, validation.frames)
        self.title = f"Training {model.inputs.label}"
        self.model, self._validation, self._cluster = model, validation, cluster
        own = model.architecture.extra_losses(model.depth, data.frames.scenes)
        self.loss = WeightedLoss(self.recipe.loss, own)

    def encoder(self) -> nn.Module | None:
        return self.model.architecture.get_encoder(self.model.network.body)

    def forward(self, batch: Batch) -> LossTerms:
        prediction = self.network(batch.inputs, batch.focal_ratio, batch.features)
        nearest = self.recipe.objective.nearest
        return self.loss(*loss_inputs(prediction, batch, self.model.depth, nearest))

    def prepare(self, report: Report) -> None:
        encoder = self.model.architecture.frozen_encoder(self.model.network.body)
        if encoder and isinstance(self.data, WholeFrameLoader):
            self.data.store_features(encoder, self.model.network, self._cluster, report)

    def check_loss_runs(self) -> None:
        """Evaluate a user-chosen loss once, so that a mistake shows before anything is written."""
        if self.recipe.objective.loss:
            batch = collate([self.data.draw(0)], self.data.inputs, torch.device("cpu"))
            self.eval()(replace(batch, all_reduce=torch.clone))

    def validate(self, process: Process) -> list[LogEntry]:
        return self._validation.score(process)

    def preview(self) -> Rgb:
        return self._validation.preview()

    def description(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return describe_model(self.model)


def train(
    dataset: Location | Sequence[Location],
    out: str | PathLike[str],
    recipe: Recipe,
    inputs: str | Inputs | None = None,
    *,
    split: str = "train",
    weights: Sequence[float] | None = None,
    start_from: str | PathLike[str] | None = None,
    watch_test: bool = False,
    protocol: str | None = None,
    device: str | None = None,
    compile: bool = False,
    cluster: Cluster | None = None,
    report: Report = silent,
) -> TrainingResult:
    """Train a depth network. Calling it again resumes the run, or extends it to more steps.

    Args:
        dataset: A data set's folder or URL, or a list of them.
        out: The run's folder.
        recipe: The model and its training settings, from `make_recipe`.
        inputs: Letters such as "IRFO": I for the image, and extracted cues. The default is "I", or
            the inputs of the network that training starts from.
        split: The training split.
        weights: How often each data set is sampled. By default, in proportion to its frames.
        start_from: A run, an official checkpoint or a transformers depth model to fine-tune.
        watch_test: Also log test scores at each validation. They never select the weights.
        protocol: The scoring protocol for validation. The default is the data set's.
        device: A torch device. The default is the best one available.
        compile: Use `torch.compile`.
        cluster: The workers that extract missing cues and cached encoder features.
        report: A callback that receives progress.
    """
    sources, run = open_sources(dataset, split, weights), Path(out)
    recipe = run_folder.with_original_defaults(recipe, run)
    recipe = replace(recipe, architecture=recipe.architecture.resolved())
    start = initialisation.load_starting_point(recipe, start_from)
    recipe = start.adapt_recipe(recipe)
    resolved = _resolve_inputs(inputs, sources, start, run)
    learned_from = record_frames(sources, resolved.cues, start.learned_from, report=report)
    validating = [each.held_out["val"] for each in sources if recipe.keep == "best"]
    chosen_on = learn_from(Frames.union(validating), held_out(sources, "test"), start.chosen_on)
    roles = ["val", "test"] if watch_test else ["val"]
    with process_group(device) as process:
        report, cluster = (
            process.on_main_only(report),
            replace(cluster or _IN_PROCESS, device=device),
        )
        if start.parent and (note := start.parent.card.unfinished_note(start_from)):
            report(Status(note))
        resolved = replace(resolved, cues=[cue.on(device) for cue in resolved.cues])
        with process.main_process_first():
            # All data sets must have the same variant of each cue.
            for source in sources if start.inputs or len(sources) > 1 else []:
                wanted = Frames.union([source.frames, *(source.held_out[role] for role in roles)])
                ensure_cues(source.dataset, resolved.cues, wanted, report, cluster)
        parent = start.parent.preprocessing if start.parent else None
        loader = (
            WholeFrameLoader
            if "patches" in recipe.architecture.preprocessing_overrides
            else BatchLoader
        )
        data = loader(sources, resolved, stored_cues(sources, resolved.cues), recipe, parent)
        model = initialisation.new_model(data, start, learned_from, chosen_on)
        task = DepthTask(model, data, Validator(model, sources, roles, protocol), cluster)
        task.check_loss_runs()
        if compile:
            model.network.body.compile()
        lineage = _lineage(Path(start_from)) if start_from else None
        task.notes |= {"parent": lineage} if lineage else {}
        task.settings |= {
            "model": model.architecture.name,
            "started_from": _starting_weights(start, model, run, lineage),
            "split": split,
            "protocol": protocol,
        }
        return fit(task, run, process, report)


def _lineage(parent: Path) -> str | None:
    """Return a fingerprint of a run that does not change as it is trained or extended."""
    if not (parent / SETTINGS_FILE).is_file():
        return None
    settings = run_folder.read_run_settings(parent)
    return fingerprint({k: settings[k] for k in settings.keys() - _LENGTH_KEYS})


def _starting_weights(
    start: initialisation.StartingPoint, model: Model, run: Path, lineage: str | None
) -> str | None:
    """Identify the weights that the run started from, even if its parent has trained on since."""
    stored = run_folder.read_run_settings(run) if (run / SETTINGS_FILE).exists() else {}
    if lineage and stored.get("parent") == lineage:
        return str(stored["started_from"])
    was_unfinished = stored.get("started_from") == _UNFINISHED
    if start.parent and (start.parent.unfinished_at is not None or was_unfinished):
        return _UNFINISHED
    origin = (
        model.architecture.get_encoder(model.network.body) if start.transformers else start.network
    )
    return weights_digest(origin) if origin else None


def split_live(letters: str) -> tuple[str, str]:
    """Split input letters into those read from the data set and those computed as live cues."""
    letters = input_letters(letters)
    live = "".join(letter for letter in letters if letter in LIVE_LAYOUT)
    if not live or "I" not in letters:
        raise DepthcueError(
            "--live computes R, F and O from the image, so the inputs must include I and at "
            f"least one of those, but they are {letters}.",
            "Pass --inputs IRFO, or leave out --live.",
        )
    return "".join(letter for letter in letters if letter not in live), live


def _resolve_inputs(
    inputs: str | Inputs | None,
    sources: Sequence[DataSource],
    start: initialisation.StartingPoint,
    run: Path,
) -> Inputs:
    letters = inputs.letters if isinstance(inputs, Inputs) else inputs
    if own := start.inputs:
        asked = input_letters(letters or own.letters)
        if asked != own.letters and not (start.pretrained and set(asked) < set(own.letters)):
            raise DepthcueError(
                f"The network to start from takes the inputs {own.letters}, not {asked}.",
                "Leave out --inputs to use the same ones.",
            )
        return replace(own, image="I" in asked, cues=[c for c in own.cues if c.letter in asked])
    read, live = split_live(letters or "IRFO") if start.live else (letters or "I", "")
    if not isinstance(inputs, Inputs):
        kinds = cue_classes(input_letters(read).removeprefix("I"))
        best_source = max(
            sources, key=lambda s: sum(bool(find_default(s.dataset, k)) for k in kinds)
        )
        inputs = Inputs.of_dataset(
            read, best_source.dataset, run_folder.stored_cue_fingerprints(run)
        )
    cues = [cue for cue in inputs.cues if cue.letter not in live]
    return replace(inputs, cues=cues, live=live)
