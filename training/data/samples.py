"""One view of a frame, and a batch of them on the training device."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import batched

import torch
from torch import Tensor

from ...core.arrays import Array, Size
from ...cues.inputs import AffineSampler, FrameMap, Inputs
from ...datasets import Frame
from ..engine.distributed import all_reduce_sum
from . import augmentation
from .quantisation import dequantise


@dataclass(frozen=True)
class Sample:
    """A frame's maps, still small, and the part of it to train on."""

    frame: Frame
    maps: list[FrameMap]
    depth: Tensor
    view: Array
    size: Size
    colours: Array | None
    focal_ratio: float
    features: Tensor | None = None  # of the encoder's frozen part, packed, if they are stored


@dataclass(frozen=True)
class Batch:
    """On the training device; the maps are B x channels x H x W."""

    frames: list[Frame]
    image: Tensor  # 0 to 255
    inputs: Tensor
    depth: Tensor
    focal_ratio: Tensor  # each frame's focal length over the model's
    features: Tensor | None = None
    all_reduce: Callable[[Tensor], Tensor] = (
        all_reduce_sum  # adds sums over the processes that share the batch
    )


def collate(samples: Sequence[Sample], inputs: Inputs, device: torch.device) -> Batch:
    size, channels = samples[0].size, inputs.channels + 3 * (not inputs.image)
    expanded = torch.empty(len(samples), *size, channels, device=device)
    depths = []
    for sample, target in zip(samples, expanded, strict=True):
        sampler = AffineSampler(sample.view, size, device)
        sampler.sample(sample.maps, out=target)
        depths.append(sampler.nearest(sample.depth))
        if sample.colours is not None:
            target[..., :3] = augmentation.recoloured(target[..., :3].contiguous(), sample.colours)
    planes = expanded.permute(0, 3, 1, 2)
    focal_ratio = torch.tensor([sample.focal_ratio for sample in samples], device=device)
    frames = [sample.frame for sample in samples]
    stored = [sample.features for sample in samples if sample.features is not None]
    features = dequantise(torch.stack(stored).to(device)) if stored else None
    depth = torch.stack(depths)[:, None]
    return Batch(frames, planes[:, :3], inputs.select(planes), depth, focal_ratio, features)


def group_by_size(samples: Iterable[Sample], most: int | None = None) -> list[Sequence[Sample]]:
    """In groups that can each be a batch."""
    groups = defaultdict[object, list[Sample]](list)
    for sample in samples:
        groups[sample.size, sample.features is None].append(sample)
    return [
        some for each in groups.values() for some in batched(each, most or len(each), strict=False)
    ]
