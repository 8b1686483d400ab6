"""Training STEGO's head on a data set's images, without labels (Hamilton et al. 2022)."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pooch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.arrays import Rgb
from ..core.devices import pick_device
from ..core.errors import DepthcueError
from ..core.files import fingerprint
from ..core.progress import Report, Status, silent
from ..cues.base import Cue, Stored
from ..cues.fitting import earlier_fit
from ..cues.relative_size import RelativeSize, patch_grid
from ..cues.stego import code
from ..datasets import Frames, open_dataset
from ..datasets.store import Location
from .checkpoints import State

# Weight and shift of an image's pairing with itself, with a near neighbour and with any other.
_SELF, _NEIGHBOUR, _OTHER = (0.67, 0.18), (0.25, 0.12), (0.63, 0.46)
_CODE_WIDTH = 70
_POINTS = 121
_NEIGHBOURS = 7
_SHUFFLES = 5
_BATCH = 16
_DROPOUT = 0.1
_CHECKPOINT_STEPS = 200


def fit_stego(
    location: Location,
    cue: RelativeSize,
    steps: int,
    most_frames: int,
    split: str = "train",
    report: Report = silent,
) -> Cue:
    """The cue with a head that is trained on that split, and PCA on top. Extract it next."""
    dataset = open_dataset(location)
    frames = dataset.training_frames(split)
    cue = replace(cue, head=f"stego, {steps} steps on at most {most_frames} frames").prepared()
    if earlier := earlier_fit(dataset, cue, frames):
        return earlier
    job = fingerprint([dataset.location, cue.settings, sorted(frames.scenes), len(frames)])
    checkpoints = pooch.os_cache("depthcue") / f"stego-{job}"
    head = _train_head(_crop_features(cue, frames, most_frames, report), steps, checkpoints, report)
    fitted = cue.fitted_on(frames, report, head)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return fitted


def correspondence_loss(
    features: tuple[Tensor, Tensor], codes: tuple[Tensor, Tensor], shift: float
) -> Tensor:
    """Draws codes together where features agree by more than `shift`, and apart elsewhere.

    Each is a pair of B x points x channels.
    """
    wanted, found = (
        F.normalize(a, dim=-1) @ F.normalize(b, dim=-1).mT for a, b in (features, codes)
    )
    centred = (wanted - wanted.mean(-1, keepdim=True) + wanted.mean()).detach()
    return -(found.clamp(min=0) * (centred - shift)).mean()


def _crop_features(cue: RelativeSize, frames: Frames, most: int, report: Report) -> Tensor:
    """Of five half-size crops of each frame: crops x rows x columns x features, as float16."""
    backbone, sample = cue.load_backbone(), frames.spread(most)
    grid = patch_grid(sample[0].sequence.info.size, math.ceil(cue.patches_for(sample) / 4))
    features = []
    for done, frame in enumerate(sample, start=1):
        features += [
            each.half().cpu() for each in backbone.features(list(_five_crops(frame.rgb)), grid)
        ]
        report(Status("Computing features", done, len(sample)))
    if len(features) <= _NEIGHBOURS:
        raise DepthcueError("One frame is too few to learn from.", "Give it more training frames.")
    return torch.stack(features)


def _five_crops(rgb: Rgb) -> Iterator[Rgb]:
    height, width = (-(-side // 2) for side in rgb.shape[:2])
    for down, across in (0, 0), (0, 2), (2, 0), (2, 2), (1, 1):
        top, left = down * (rgb.shape[0] - height) // 2, across * (rgb.shape[1] - width) // 2
        yield rgb[top : top + height, left : left + width]


def _train_head(crops: Tensor, steps: int, checkpoints: Path, report: Report) -> Stored:
    torch.manual_seed(0)
    device, width = pick_device(), crops.shape[-1]
    layers = {
        "linear": nn.Linear(width, _CODE_WIDTH),
        "hidden": nn.Linear(width, width),
        "output": nn.Linear(width, _CODE_WIDTH),
    }
    head = nn.ParameterDict(
        {
            f"{name}_{part}": p
            for name, layer in layers.items()
            for part, p in layer.named_parameters()
        }
    ).to(device)
    state = State(head, torch.optim.Adam(head.parameters(), 5e-4, fused=True))
    state.resume(checkpoints, report)
    summaries = F.normalize(crops.mean((1, 2), dtype=torch.float32), dim=-1)
    nearest = torch.cat(
        [
            (some @ summaries.T).topk(_NEIGHBOURS + 1).indices[:, 1:]
            for some in summaries.split(1024)
        ]
    )

    def sampled(indices: Tensor) -> tuple[Tensor, Tensor]:
        features = crops[indices].to(device).float()
        target, linear, hidden = (
            features * F.dropout(torch.ones_like(features[:, :1, :1]), _DROPOUT) for _ in range(3)
        )
        places = torch.rand(len(indices), _POINTS, 1, 2, device=device) * 2 - 1
        maps = (each.permute(0, 3, 1, 2) for each in (target, code(dict(head), linear, hidden)))
        points, codes = (
            F.grid_sample(m, places, "bilinear", "border", True)[..., 0].mT for m in maps
        )
        return points, codes

    for step in range(state.step, steps):
        torch.manual_seed(step)
        chosen = torch.randperm(len(crops))[:_BATCH]
        features, codes = sampled(chosen)
        near, near_codes = sampled(nearest[chosen, torch.randint(_NEIGHBOURS, chosen.shape)])
        loss = _SELF[0] * correspondence_loss((features, features), (codes, codes), _SELF[1])
        loss += _NEIGHBOUR[0] * correspondence_loss(
            (features, near), (codes, near_codes), _NEIGHBOUR[1]
        )
        for turn in torch.randint(1, len(chosen), (_SHUFFLES,)).tolist():  # never with itself
            others = (features, features.roll(turn, 0)), (codes, codes.roll(turn, 0))
            loss += _OTHER[0] / _SHUFFLES * correspondence_loss(*others, _OTHER[1])
        state.optimiser.zero_grad()
        loss.backward()
        state.optimiser.step()
        state.step += 1
        if state.step % _CHECKPOINT_STEPS == 0:
            state.save(checkpoints)
        report(Status("Training the head", step + 1, steps, "steps", f"loss {loss.item():.3f}"))
    return {name: weights.detach().cpu().numpy() for name, weights in head.items()}
