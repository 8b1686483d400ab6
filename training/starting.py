"""A model before its first step: measured to fit the training frames, or taken from another run."""

from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..core.errors import DepthcueError
from ..datasets import Frames
from ..models import Model
from ..models.base import DepthNetwork, DepthRange
from ..models.encoders import Encoder
from ..models.model import Optics, working_size
from .batches import Batches, assemble
from .recipes import Recipe

_STATISTICS_FRAMES = 64
_FARTHEST = {"kitti": 80.0, "kitti-cropped": 80.0, "vkitti2": 80.0, "nyu": 10.0, "capture": 256.0}


def optics_of(frames: Frames, recipe: Recipe) -> Optics:
    sizes = Counter({sequence.info.size: 0 for sequence in frames.sequences})
    focals: dict[tuple[int, int], set[float]] = {size: set() for size in sizes}
    for sequence, rows in frames.rows.items():
        sizes[sequence.info.size] += len(rows)
        if sequence.info.intrinsics:
            focals[sequence.info.size].add(sequence.info.intrinsics.fy)
    ((usual, _),) = sizes.most_common(1)
    height = min(recipe.height or usual[0], usual[0])
    seen = [f * working_size(size, height)[0] / size[0] for size in focals for f in focals[size]]
    cameras = {f"{w}x{h}": min(each) for (h, w), each in focals.items() if len(each) == 1}
    return Optics(height, float(np.median(seen)) if seen else None, cameras, usual)


def new_model(
    batches: Batches, parent: Model | None, learned_from: set[str], chosen_on: set[str]
) -> Model:
    architecture, inputs = batches.recipe.architecture, batches.inputs
    mean, deviation, depth = _measure(batches)
    if parent and parent.depth.maximum >= depth.maximum:
        depth = parent.depth  # its outputs are shares of that range
    network = DepthNetwork(architecture, inputs.layout, depth)
    if parent:
        network.load_state_dict(parent.network.state_dict())
    else:
        for encoder in network.modules():
            if isinstance(encoder, Encoder) and encoder.settings.pretrained:
                expected = encoder.load_pretrained(inputs.image)
                if inputs.image:
                    mean[:3], deviation[:3] = expected
        network.normalise_by(mean, deviation)
    return Model(
        architecture,
        inputs,
        depth,
        batches.optics,
        network,
        sorted(learned_from),
        sorted(chosen_on),
    )


def continuing(recipe: Recipe, parent: Model) -> Recipe:
    """The recipe, for the parent's network. That must be of its kind."""
    ours, theirs = recipe.architecture, parent.architecture
    if ours.name != theirs.name:
        raise DepthcueError(
            f"That run is a {theirs.name}, not a {ours.name}.", f"Give --model {theirs.name}."
        )
    return replace(recipe, architecture=theirs)


def _measure(batches: Batches) -> tuple[Tensor, Tensor, DepthRange]:
    """Each input channel's mean and deviation, and the range of depth."""
    random, cpu = np.random.default_rng(0), torch.device("cpu")
    moments, depths = [], []
    for frame in batches.frames.spread(_STATISTICS_FRAMES):
        batch = assemble([batches.sample(frame, random)], batches.inputs, cpu)
        moments.append(torch.stack(torch.var_mean(batch.inputs, dim=(0, 2, 3), correction=0)))
        depths.append(batch.depth[(batch.depth > 0) & batch.depth.isfinite()])
    measured = torch.cat(depths)
    if not len(measured):
        raise DepthcueError("The training frames have no depth.", "Import them with their depth.")
    unknown = 1.25 * measured.max().item()
    farthest = max(_FARTHEST.get(each.info.source, unknown) for each in batches.frames.sequences)
    variances, means = torch.stack(moments, dim=1)
    deviation = (variances.mean(0) + means.var(0, correction=0)).sqrt()
    return (
        means.mean(0),
        deviation,
        DepthRange(measured.clamp(max=farthest).mean().item(), farthest),
    )
