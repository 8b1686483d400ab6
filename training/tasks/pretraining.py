"""Masked image modelling (Xie et al. 2022) on the image and its cues. It needs no depth."""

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

_MASK_RATIO = 0.6  # of the patches, as in SimMIM
_PATCH_ROWS = 6  # SimMIM masks 32-pixel patches of 192-pixel images


class MaskedPretrainingTask(FrameTask):
    """Masks the image and the cues in different places, so that each helps to predict the other."""

    network: MaskedNetwork
    result_file = ENCODER_FILE

    def __init__(self, encoder: PretrainedEncoder, data: BatchLoader) -> None:
        super().__init__(encoder.network, data)
        self.title, self.layout = f"Pretraining on {data.inputs.label}", data.inputs.layout
        self.settings["model"], self._pretrained = f"{encoder.architecture.name}'s encoder", encoder

    def description(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return describe_pretrained_encoder(self._pretrained)

    def forward(self, batch: Batch) -> LossTerms:
        original = self.network.normalise(batch.inputs)
        hidden = random_mask(original, self.layout)
        errors = (self.network(original, hidden) - original).abs() * hidden
        counts = split_channels(hidden, self.layout)
        terms = {
            letter: error.sum() / counts[letter].sum().clamp(min=1)
            for letter, error in split_channels(errors, self.layout).items()
        }
        return terms | {"loss": errors.sum() / hidden.sum().clamp(min=1)}

    def draw(self, batch: Batch) -> Rgb:
        original = self.network.normalise(batch.inputs)
        hidden = random_mask(original, self.layout)
        filled = torch.where(hidden, self.network(original, hidden), original)
        rows = [
            [
                colour_cue(part[0].permute(1, 2, 0).cpu().numpy())
                for part in split_channels(each, self.layout).values()
            ]
            for each in (original * ~hidden, filled, original)
        ]
        return image_grid(
            [f"{letter}: masked, reconstructed, original" for letter in self.layout], rows
        )


def random_mask(like: Tensor, layout: ChannelLayout) -> Tensor:
    """Return a boolean mask of the shape of `like` (B x C x H x W). True means hidden."""
    count, _, height, width = like.shape
    grid = _PATCH_ROWS, max(1, round(_PATCH_ROWS * width / height))
    draws = F.interpolate(torch.rand(count, 2, *grid, device=like.device), (height, width))
    # Every second sample hides all cues and none of the image, so the encoder also works without
    # cues.
    if len(layout) > 1 and "I" in layout:
        draws[1::2, 0], draws[1::2, 1] = 1, 0
    is_cue = [int(letter != "I") for letter, n in layout.items() for _ in range(n)]
    return (draws < _MASK_RATIO)[:, is_cue]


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
    """Pretrain a model's encoder. Calling it again resumes the run.

    Args:
        dataset: A data set, which needs no depth.
        out: The folder to save the encoder in.
        recipe: From `pretraining_recipe`.
        inputs: Letters: I for the image, and extracted cues.
        split: The training split.
        device: A torch device. The default is the best one available.
        report: A callback that receives progress.
    """
    recipe = run_folder.with_original_defaults(recipe, Path(out))
    sources, architecture = (
        open_sources([dataset], split),
        require_pretrainable(recipe.architecture),
    )
    resolved = Inputs.of_dataset(
        inputs, sources[0].dataset, run_folder.stored_cue_fingerprints(Path(out))
    )
    learned_from = record_frames(sources, resolved.cues, report=report)
    data = BatchLoader(sources, resolved, stored_cues(sources, resolved.cues), recipe)
    torch.manual_seed(recipe.seed)
    network = MaskedNetwork(architecture, resolved.layout)
    initialisation.normalise(
        network,
        architecture.load_pretrained(network),
        resolved,
        initialisation.measure_statistics(data),
    )
    task = MaskedPretrainingTask(
        PretrainedEncoder(architecture, resolved, network, learned_from), data
    )
    with process_group(device) as process:
        return fit(task, Path(out), process, process.on_main_only(report))
