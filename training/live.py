"""Training the network of live cues."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.arrays import Rgb
from ..core.errors import DepthcueError
from ..core.progress import Report, silent
from ..cues.fitting import choose_cues, ready_cues
from ..cues.inputs import Inputs
from ..datasets import Frames, open_dataset
from ..datasets.store import Location
from ..evaluation.pictures import colour_cue, sheet
from ..models.base import by_letter
from ..models.live import LIVE_LAYOUT, STRIDE, Live, LiveNetwork, rescaled
from ..models.parts import save_live
from ..models.saving import LIVE_FILE
from . import jobs, starting
from .batches import Batch, Batches
from .loop import Job
from .losses import Terms
from .processes import joined
from .recipes import Recipe
from .runs import Trained, outcome
from .snapshots import Previews
from .teachers import ObjectValues, Teachers, recorded_sequences

_OBJECTS_WEIGHT = 0.25  # of F and of O, beside R, which brings most of the gain
_COARSEST = 0.4  # of its rows: it also learns from images that were that small


class Imitation(nn.Module):
    def __init__(self, network: LiveNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> Terms:
        height, width = batch.image.shape[2:]
        share = min(1.0, _COARSEST + torch.rand(()).item())
        coarse = rescaled(
            batch.image, (max(1, round(height * share)), max(1, round(width * share)))
        )
        found = by_letter(self.network(rescaled(coarse, (height, width))), LIVE_LAYOUT)
        taught, known = _taught(batch)
        terms = {
            letter: ((found[letter] - wanted).square() * (1 if letter == "R" else known)).mean()
            for letter, wanted in taught.items()
        }
        return terms | {"loss": terms["R"] + _OBJECTS_WEIGHT * (terms["F"] + terms["O"])}

    def preview(self, batch: Batch) -> Rgb:
        image = batch.image[0].permute(1, 2, 0).byte().cpu().numpy()
        rows = [
            [image, *(colour_cue(x[0].permute(1, 2, 0).cpu().numpy()) for x in maps.values())]
            for maps in (by_letter(self.network(batch.image), LIVE_LAYOUT), _taught(batch)[0])
        ]
        return sheet(["image", *(f"{letter}: live, and as taught" for letter in LIVE_LAYOUT)], rows)


def fit_live(
    datasets: Sequence[Location],
    out: str | PathLike[str],
    recipe: Recipe,
    *,
    split: str = "train",
    device: str | None = None,
    report: Report = silent,
) -> Trained:
    """Train into the folder `out`, on the first data set's cues. The same call resumes it."""
    stores, run, settings = (
        [open_dataset(each) for each in datasets],
        Path(out),
        recipe.architecture,
    )
    assert isinstance(settings, Live)
    splits = [store.training_frames(split) for store in stores]
    frames = Frames({k: v for each in splits for k, v in each.rows.items()})
    jobs.require_whole(frames)
    is_all_recorded = settings.truth and recorded_sequences(splits) == set(frames.sequences)
    wanted = choose_cues(stores[0], "R" if is_all_recorded else "RFO", {}, split)
    learned_from = frames.scenes.union(*(cue.scenes for cue in wanted))
    for store in stores:
        jobs.refuse_leaks(learned_from, set(), jobs.held_out_of(store, split))

    with joined(device) as process:
        report = report if process.is_first else silent
        with process.first_goes_first():
            cues = ready_cues(stores[0], wanted, split, report)
            if len({cue.source.fingerprint for cue in cues if cue.source}) > 1:
                raise DepthcueError(
                    "The cues F and O come from different segmenters.",
                    "Extract them together: `cues extract DATASET --cues FO --segmenter NAME`.",
                )
            teachers = Teachers(
                list(zip(stores, splits, strict=True)), cues, settings.truth, report
            )
        optics = starting.optics_of(frames, recipe)
        batches = Batches(frames, Inputs(True, [cues[0], ObjectValues()]), teachers, recipe, optics)
        torch.manual_seed(recipe.seed)
        imitation = Imitation(network := LiveNetwork(settings, optics.height))
        if settings.pretrained:
            network.normalise_by(*network.encoder.load_pretrained())
        previews = Previews(imitation, imitation.preview, batches)
        jobs.carry_out(
            Job("Training live cues", imitation, batches, previews, run, process),
            run / LIVE_FILE,
            partial(save_live, network, sorted(learned_from)),
            {"model": "live cues"}
            | jobs.settings_of(batches)
            | {"cues": {c.letter: c.fingerprint for c in cues}},
            {"datasets": [store.location for store in stores]},
            report,
        )
    return outcome(run)


def _taught(batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
    """The maps as the network is to give them, and where F and O are known."""
    features, values, known = batch.inputs[:, 3:].split([LIVE_LAYOUT["R"], 4, 1], dim=1)
    maps = torch.cat([features, values.relu().log1p(), known], 1)
    small = F.avg_pool2d(maps, STRIDE, ceil_mode=True)
    return by_letter(small[:, :-1], LIVE_LAYOUT), small[:, -1:]
