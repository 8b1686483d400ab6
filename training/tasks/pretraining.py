"""Masked image modelling (Xie et al. 2022) over the image and its cues. It needs no depth."""

from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ...core.arrays import Rgb
from ...core.progress import Report, silent
from ...cues.inputs import Inputs
from ...datasets.store import Location
from ...evaluation.reports.pictures import colour_cue, image_grid
from ...models.architectures.masked import MaskedNetwork
from ...models.base import ChannelLayout, LossTerms, split_channels
from ...models.pretrained_encoder import (
    PretrainedEncoder,
    describe_pretrained_encoder,
    require_pretrainable,
)
from ...models.saving import ENCODER_FILE
from ..data.loader import BatchLoader
from ..data.samples import Batch
from ..data.sources import open_sources, record_frames, stored_cues
from ..engine import TrainingResult, fit, process_group, run_folder
from ..recipe import Recipe
from . import initialisation
from .frames import FrameTask

_HIDDEN = 0.6  # of the patches, as in SimMIM
_PATCH_ROWS = 6  # its 32 pixels in 192


class MaskedPretrainingTask(FrameTask):
    """The image and the cues are hidden in different places, so that each is guessed from both."""

    network: MaskedNetwork
    result_file = ENCODER_FILE

    def __init__(self, encoder: PretrainedEncoder, data: BatchLoader) -> None:
        super().__init__(encoder.network, data)
        self.title, self.layout = f"Pretraining on {data.inputs.label}", data.inputs.layout
        self.settings["model"], self._pretrained = f"{encoder.architecture.name}'s encoder", encoder

    def description(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return describe_pretrained_encoder(self._pretrained)

    def forward(self, batch: Batch) -> LossTerms:
        whole = self.network.normalise(batch.inputs)
        hidden = random_mask(whole, self.layout)
        errors = (self.network(whole, hidden) - whole).abs() * hidden
        counts = split_channels(hidden, self.layout)
        terms = {
            letter: error.sum() / counts[letter].sum().clamp(min=1)
            for letter, error in split_channels(errors, self.layout).items()
        }
        return terms | {"loss": errors.sum() / hidden.sum().clamp(min=1)}

    def draw(self, batch: Batch) -> Rgb:
        whole = self.network.normalise(batch.inputs)
        hidden = random_mask(whole, self.layout)
        filled = torch.where(hidden, self.network(whole, hidden), whole)
        rows = [
            [
                colour_cue(part[0].permute(1, 2, 0).cpu().numpy())
                for part in split_channels(each, self.layout).values()
            ]
            for each in (whole * ~hidden, filled, whole)
        ]
        return image_grid([f"{letter}: seen, guessed, whole" for letter in self.layout], rows)


def random_mask(like: Tensor, layout: ChannelLayout) -> Tensor:
    count, _, height, width = like.shape
    grid = _PATCH_ROWS, max(1, round(_PATCH_ROWS * width / height))
    draws = F.interpolate(torch.rand(count, 2, *grid, device=like.device), (height, width))
    # Every other sample guesses all cues from the whole image, so the encoder can do without.
    if len(layout) > 1 and "I" in layout:
        draws[1::2, 0], draws[1::2, 1] = 1, 0
    is_cue = [int(letter != "I") for letter, n in layout.items() for _ in range(n)]
    return (draws < _HIDDEN)[:, is_cue]


def pretrain(
    dataset: Location,
    out: str | PathLike[str],
    recipe: Recipe,
    inputs: str = "IRFO",
    *,
    split: str = "train",
    device: str | None = None,
    report: Report = silent,
) -> TrainingResult:
    """Train the encoder of the recipe's model into the folder `out`. The same call resumes it."""
    recipe = run_folder.with_original_defaults(recipe, Path(out))
    sources, architecture = (
        open_sources([dataset], split),
        require_pretrainable(recipe.architecture),
    )
    seen = Inputs.of_dataset(
        inputs, sources[0].dataset, run_folder.stored_cue_fingerprints(Path(out))
    )
    learned_from = record_frames(sources, seen.cues, report=report)
    data = BatchLoader(sources, seen, stored_cues(sources, seen.cues), recipe)
    torch.manual_seed(recipe.seed)
    network = MaskedNetwork(architecture, seen.layout)
    initialisation.normalise(
        network,
        architecture.load_pretrained(network),
        seen,
        initialisation.measure_statistics(data),
    )
    task = MaskedPretrainingTask(PretrainedEncoder(architecture, seen, network, learned_from), data)
    with process_group(device) as process:
        return fit(task, Path(out), process, process.on_main_only(report))
