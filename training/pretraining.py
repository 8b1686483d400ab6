"""Masked image modelling (Xie et al. 2022) over the image and its cues. It needs no depth."""

from functools import partial
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.arrays import Rgb
from ..core.progress import Report, silent
from ..cues.inputs import Inputs
from ..cues.storage import CueReader
from ..datasets import open_dataset
from ..datasets.store import Location
from ..evaluation.pictures import colour_cue, sheet
from ..models.base import Layout, by_letter
from ..models.masked import MaskedNetwork
from ..models.parts import Pretrained, pretrainable, save_pretrained
from ..models.saving import ENCODER_FILE
from . import jobs, run_folder, starting
from .batches import Batch, Batches
from .loop import Job
from .losses import Terms
from .processes import joined
from .recipes import Recipe
from .runs import Trained, outcome
from .snapshots import Previews

_HIDDEN = 0.6  # of the patches, as in SimMIM
_PATCH_ROWS = 6  # its 32 pixels in 192


class Masking(nn.Module):
    """The image and the cues are hidden in different places, so that each is guessed from both."""

    def __init__(self, network: MaskedNetwork, layout: Layout) -> None:
        super().__init__()
        self.network, self.layout = network, layout

    def forward(self, batch: Batch) -> Terms:
        whole = self.network.normalised(batch.inputs)
        hidden = self.draw_hidden(whole)
        errors = (self.network(whole, hidden) - whole).abs() * hidden
        counts = by_letter(hidden, self.layout)
        terms = {
            letter: error.sum() / counts[letter].sum().clamp(min=1)
            for letter, error in by_letter(errors, self.layout).items()
        }
        return terms | {"loss": errors.sum() / hidden.sum().clamp(min=1)}

    def draw_hidden(self, like: Tensor) -> Tensor:
        count, _, height, width = like.shape
        grid = _PATCH_ROWS, max(1, round(_PATCH_ROWS * width / height))
        draws = F.interpolate(torch.rand(count, 2, *grid, device=like.device), (height, width))
        # Every other sample guesses all cues from the whole image, so the encoder can do without.
        if len(self.layout) > 1 and "I" in self.layout:
            draws[1::2, 0], draws[1::2, 1] = 1, 0
        is_cue = [int(letter != "I") for letter, n in self.layout.items() for _ in range(n)]
        return (draws < _HIDDEN)[:, is_cue]

    def preview(self, batch: Batch) -> Rgb:
        whole = self.network.normalised(batch.inputs)
        hidden = self.draw_hidden(whole)
        filled = torch.where(hidden, self.network(whole, hidden), whole)
        rows = [
            [
                colour_cue(part[0].permute(1, 2, 0).cpu().numpy())
                for part in by_letter(each, self.layout).values()
            ]
            for each in (whole * ~hidden, filled, whole)
        ]
        return sheet([f"{letter}: seen, guessed, whole" for letter in self.layout], rows)


def pretrain(
    dataset: Location,
    out: str | PathLike[str],
    recipe: Recipe,
    inputs: str = "IRFO",
    *,
    split: str = "train",
    device: str | None = None,
    report: Report = silent,
) -> Trained:
    """Train the encoder of the recipe's model into the folder `out`. The same call resumes it."""
    store, run, architecture = open_dataset(dataset), Path(out), pretrainable(recipe.architecture)
    frames = store.training_frames(split)
    seen = Inputs.of_dataset(inputs, store, run_folder.own_cues(run))
    learned_from = frames.scenes.union(*(cue.scenes for cue in seen.cues))
    jobs.refuse_leaks(learned_from, set(), jobs.held_out_of(store, split))
    jobs.require_whole(frames)
    optics = starting.optics_of(frames, recipe)
    batches = Batches(frames, seen, CueReader(store, seen.cues, frames), recipe, optics)
    torch.manual_seed(recipe.seed)
    network = MaskedNetwork(architecture, seen.layout)
    starting.initialise(network, network.encoder, seen, starting.measure(batches))
    masking = Masking(network, seen.layout)
    save = partial(save_pretrained, Pretrained(architecture, seen, network, sorted(learned_from)))
    settings = {"model": f"{architecture.name}'s encoder", **jobs.settings_of(batches)}
    with joined(device) as process:
        previews = Previews(masking, masking.preview, batches)
        job = Job(f"Pretraining on {seen.label}", masking, batches, previews, run, process)
        notes, report = {"dataset": store.location}, report if process.is_first else silent
        jobs.carry_out(job, run / ENCODER_FILE, save, settings, notes, report)
    return outcome(run)
