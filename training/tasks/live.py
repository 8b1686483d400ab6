"""Distilling the cues R, F and O into one small network."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.arrays import Rgb
from ...core.progress import Report, silent
from ...cues.fitting import choose_cues, prepare_cues
from ...cues.inputs import Inputs
from ...datasets.leaks import UsedFrames
from ...datasets.store import Location
from ...evaluation.reports.pictures import colour_cue, image_grid
from ...models.architectures.live import LIVE_LAYOUT, STRIDE, Live, LiveNetwork, rescaled
from ...models.base import LossTerms, split_channels
from ...models.saving import LIVE_FILE, describe_live
from ..data.loader import BatchLoader
from ..data.samples import Batch
from ..data.sources import open_sources, record_frames
from ..engine import TrainingResult, fit, process_group, run_folder
from ..recipe import Recipe
from .frames import FrameTask
from .live_targets import LiveCueTargets, ObjectValues, recorded_sequences

_OBJECTS_WEIGHT = 0.25  # of F and O relative to R, which brings most of the gain
_SMALLEST_SCALE = 0.4  # images are randomly downscaled this far, for robustness to blur


class LiveCueTask(FrameTask):
    """Regresses the stored cues from the image."""

    title, result_file = "Training live cues", LIVE_FILE
    weights_prefix = ""

    def __init__(self, settings: Live, data: BatchLoader, learned_from: UsedFrames) -> None:
        torch.manual_seed(data.recipe.seed)
        super().__init__(network := LiveNetwork(settings, data.preprocessing.height), data)
        if expected := settings.load_pretrained(network):
            network.set_statistics(*expected)
        self._description = describe_live(network) | {"learned_from": learned_from.to_plain()}

    def description(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return {}, self._description

    def forward(self, batch: Batch) -> LossTerms:
        height, width = batch.image.shape[2:]
        share = min(1.0, _SMALLEST_SCALE + torch.rand(()).item())
        downscaled = rescaled(
            batch.image, (max(1, round(height * share)), max(1, round(width * share)))
        )
        predicted = split_channels(self.network(rescaled(downscaled, (height, width))), LIVE_LAYOUT)
        targets, known = _targets(batch)
        terms = {
            letter: ((predicted[letter] - target).square() * (1 if letter == "R" else known)).mean()
            for letter, target in targets.items()
        }
        return terms | {"loss": terms["R"] + _OBJECTS_WEIGHT * (terms["F"] + terms["O"])}

    def draw(self, batch: Batch) -> Rgb:
        image = batch.image[0].permute(1, 2, 0).byte().cpu().numpy()
        rows = [
            [image, *(colour_cue(x[0].permute(1, 2, 0).cpu().numpy()) for x in maps.values())]
            for maps in (split_channels(self.network(batch.image), LIVE_LAYOUT), _targets(batch)[0])
        ]
        return image_grid(
            ["image", *(f"{letter}: predicted, target" for letter in LIVE_LAYOUT)], rows
        )


def fit_live(
    datasets: Sequence[Location],
    out: str | PathLike[str],
    recipe: Recipe,
    *,
    split: str = "train",
    device: str | None = None,
    report: Report = silent,
) -> TrainingResult:
    """Train the live-cue network. Calling it again resumes the run.

    Args:
        datasets: The data sets to train on. The targets are the first one's variants of the cues,
            which are extracted wherever they are missing.
        out: The folder to save the network in.
        recipe: From `live_recipe`.
        split: The training split.
        device: A torch device. The default is the best one available.
        report: A callback that receives progress.
    """
    recipe = run_folder.with_original_defaults(recipe, Path(out))
    sources, settings = open_sources(datasets, split), recipe.architecture
    assert isinstance(settings, Live)
    recorded = recorded_sequences(sources) if settings.truth else set()
    is_all_recorded = all(recorded >= set(source.frames.sequences) for source in sources)
    letters = "R" if is_all_recorded else "RFO"
    started_with = run_folder.stored_cue_fingerprints(Path(out))
    required = choose_cues(sources[0].dataset, letters, {}, split, started_with)
    learned_from = record_frames(sources, required, report=report)
    with process_group(device) as process:
        report = process.on_main_only(report)
        with process.main_process_first():
            cues = prepare_cues(
                sources[0].dataset, [cue.on(device) for cue in required], split, report
            )
            read_targets = LiveCueTargets(sources, cues, recorded, report)
        data = BatchLoader(sources, Inputs(True, [cues[0], ObjectValues()]), read_targets, recipe)
        task = LiveCueTask(settings, data, learned_from)
        task.settings |= {"model": "live cues", "cues": {c.letter: c.fingerprint for c in cues}}
        return fit(task, Path(out), process, report)


def _targets(batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
    """Return the target maps at the network's stride, and a mask of where F and O are known."""
    features, values, known = batch.inputs[:, 3:].split([LIVE_LAYOUT["R"], 4, 1], dim=1)
    maps = torch.cat([features, values.relu().log1p(), known], 1)
    small = F.avg_pool2d(maps, STRIDE, ceil_mode=True)
    return split_channels(small[:, :-1], LIVE_LAYOUT), small[:, -1:]
