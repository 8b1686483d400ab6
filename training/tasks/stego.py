"""Training STEGO's head on a data set's images, without labels (Hamilton et al. 2022)."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import replace

import pooch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.arrays import Rgb
from ...core.devices import pick_device
from ...core.errors import DepthcueError
from ...core.files import fingerprint
from ...core.progress import Report, Status, silent
from ...core.tensor_files import read_tensors
from ...cues.base import Cue
from ...cues.fitting import earlier_fit
from ...cues.relative_size import RelativeSize, patch_grid
from ...cues.stego import apply_head
from ...datasets import Frames, open_dataset
from ...datasets.store import Location
from ...models.base import LossTerms, disable_autocast
from ..engine import Process, Task, fit
from ..recipe import Recipe

# The loss weight and shift for pairing an image with itself, a near neighbour and a random image.
_SELF, _NEIGHBOUR, _OTHER = (0.67, 0.18), (0.25, 0.12), (0.63, 0.46)
_CODE_WIDTH = 70
_POINTS = 121
_NEIGHBOURS = 7
_SHUFFLES = 5
_BATCH = 16
_DROPOUT = 0.1


def fit_stego(
    location: Location,
    cue: RelativeSize,
    steps: int,
    most_frames: int,
    split: str = "train",
    report: Report = silent,
) -> Cue:
    """Train a STEGO head for the cue R, and return the cue with that head and a fitted PCA.

    It trains for `steps` on at most `most_frames` frames of `split`. The cue is not yet extracted.
    """
    dataset = open_dataset(location)
    frames = dataset.training_frames(split)
    cue = replace(cue, head=f"stego, {steps} steps on at most {most_frames} frames").prepared()
    if earlier := earlier_fit(dataset, cue, frames):
        return earlier
    job = fingerprint([dataset.location, cue.settings, sorted(frames.scenes), len(frames)])
    run = pooch.os_cache("depthcue") / f"stego-run-{job}"
    task = StegoTask(_crop_features(cue, frames, most_frames, report), steps)
    fit(task, run, Process(pick_device(cue.device)), report)
    head = {name: each.numpy() for name, each in read_tensors(run / task.result_file)[0].items()}
    fitted = cue.fitted_on(frames, report, head, frames.evenly_spaced(most_frames))
    shutil.rmtree(run, ignore_errors=True)
    return fitted


def correspondence_loss(
    features: tuple[Tensor, Tensor], codes: tuple[Tensor, Tensor], shift: float
) -> Tensor:
    """Pull codes together where the features' similarity exceeds `shift`, and apart elsewhere.

    Both arguments are pairs of B x points x channels tensors.
    """
    wanted, found = (
        F.normalize(a, dim=-1) @ F.normalize(b, dim=-1).mT for a, b in (features, codes)
    )
    centred = (wanted - wanted.mean(-1, keepdim=True) + wanted.mean()).detach()
    return -(found.clamp(min=0) * (centred - shift)).mean()


def _crop_features(cue: RelativeSize, frames: Frames, most: int, report: Report) -> Tensor:
    """Return the features of five half-size crops per frame: float16 crops x rows x columns x C."""
    backbone, sample = cue.load_backbone(), frames.evenly_spaced(most)
    grid = patch_grid(sample[0].sequence.info.size, math.ceil(cue.patches_for(sample) / 4))
    features = []
    for done, frame in enumerate(sample, start=1):
        crops = cue.resize_if_nearest(list(_five_crops(frame.rgb)), grid)
        features += [each.half().cpu() for each in backbone.features(crops, grid)]
        report(Status("Computing features", done, len(sample)))
    if len(features) <= _NEIGHBOURS:
        raise DepthcueError(
            "A STEGO head cannot be trained on a single frame.",
            "Use a training split with at least two frames.",
        )
    return torch.stack(features)


def _five_crops(rgb: Rgb) -> Iterator[Rgb]:
    height, width = (-(-side // 2) for side in rgb.shape[:2])
    for down, across in (0, 0), (0, 2), (2, 0), (2, 2), (1, 1):
        top, left = down * (rgb.shape[0] - height) // 2, across * (rgb.shape[1] - width) // 2
        yield rgb[top : top + height, left : left + width]


class StegoTask(Task[Tensor]):
    """Trains the head. A batch holds the features of some crops and of a near neighbour of each."""

    title, result_file = "Training the head", "head.safetensors"
    weights_prefix = ""

    def __init__(self, crops: Tensor, steps: int) -> None:
        torch.manual_seed(0)
        width = crops.shape[-1]
        layers = {"linear": _CODE_WIDTH, "hidden": width, "output": _CODE_WIDTH}
        weights = {
            f"{name}_{part}": each
            for name, outputs in layers.items()
            for part, each in nn.Linear(width, outputs).named_parameters()
        }
        recipe = Recipe(_BATCH, steps).with_settings({"learning_rate": 5e-4})
        super().__init__(nn.ParameterDict(weights), recipe, steps)
        summaries = F.normalize(crops.mean((1, 2), dtype=torch.float32), dim=-1)
        best = [(some @ summaries.T).topk(_NEIGHBOURS + 1) for some in summaries.split(1024)]
        self._crops, self._nearest = crops, torch.cat([each.indices[:, 1:] for each in best])

    def batches(self, steps: range, process: Process) -> Iterator[list[Tensor]]:
        for step in steps:
            torch.manual_seed(step)
            chosen = torch.randperm(len(self._crops))[:_BATCH]
            near = self._nearest[chosen, torch.randint(_NEIGHBOURS, chosen.shape)]
            yield [self._crops[torch.stack([chosen, near])].to(process.device).float()]

    def forward(self, batch: Tensor) -> LossTerms:
        with disable_autocast(batch):
            (features, codes), (near, near_codes) = map(self._sampled, batch)
            pairings = [(features, codes, *_SELF), (near, near_codes, *_NEIGHBOUR)]
            for turn in torch.randint(1, len(codes), (_SHUFFLES,)).tolist():  # never with itself
                others = features.roll(turn, 0), codes.roll(turn, 0)
                pairings.append((*others, _OTHER[0] / _SHUFFLES, _OTHER[1]))
            losses = [
                weight * correspondence_loss((features, other), (codes, other_codes), shift)
                for other, other_codes, weight, shift in pairings
            ]
        return {"loss": torch.stack(losses).sum()}

    def _sampled(self, features: Tensor) -> tuple[Tensor, Tensor]:
        target, linear, hidden = (
            features * F.dropout(torch.ones_like(features[:, :1, :1]), _DROPOUT) for _ in range(3)
        )
        places = torch.rand(len(features), _POINTS, 1, 2, device=features.device) * 2 - 1
        head = dict(self.network.named_parameters())
        maps = (each.permute(0, 3, 1, 2) for each in (target, apply_head(head, linear, hidden)))
        points, codes = (
            F.grid_sample(m, places, "bilinear", "border", True)[..., 0].mT for m in maps
        )
        return points, codes
