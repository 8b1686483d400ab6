"""Samples, and collating them into batches on the training device."""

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
    """A frame's maps at their stored resolution, and the augmentation to apply to them."""

    frame: Frame
    maps: list[FrameMap]  # the image, then the cues
    depth: Tensor  # H x W, in metres
    view: Array  # 2 x 3; see AffineSampler
    size: Size  # of the output
    colours: Array | None  # see random_colours
    focal_ratio: float  # the view's focal length divided by the reference camera's
    features: Tensor | None = None  # the cached, quantised output of the frozen encoder blocks


@dataclass(frozen=True)
class Batch:
    """A batch on the training device. Its maps are B x C x H x W."""

    frames: list[Frame]
    image: Tensor  # 0 to 255
    inputs: Tensor
    depth: Tensor
    focal_ratio: Tensor  # each sample's focal length divided by the reference camera's
    features: Tensor | None = None
    all_reduce: Callable[[Tensor], Tensor] = all_reduce_sum  # sums a tensor over all processes


def collate(samples: Sequence[Sample], inputs: Inputs, device: torch.device) -> Batch:
    """Move samples of one size to the device, apply their augmentation there, and stack them."""
    size, channels = samples[0].size, inputs.channels + 3 * (not inputs.image)
    pixels = torch.empty(len(samples), *size, channels, device=device)
    depths = []
    for sample, target in zip(samples, pixels, strict=True):
        sampler = AffineSampler(sample.view, size, device)
        sampler.sample(sample.maps, out=target)
        depths.append(sampler.nearest(sample.depth))
        if sample.colours is not None:
            target[..., :3] = augmentation.apply_colours(
                target[..., :3].contiguous(), sample.colours
            )
    planes = pixels.permute(0, 3, 1, 2)
    focal_ratio = torch.tensor([sample.focal_ratio for sample in samples], device=device)
    frames = [sample.frame for sample in samples]
    stored = [sample.features for sample in samples if sample.features is not None]
    features = dequantise(torch.stack(stored).to(device)) if stored else None
    depth = torch.stack(depths)[:, None]
    return Batch(frames, planes[:, :3], inputs.select(planes), depth, focal_ratio, features)


def group_by_size(samples: Iterable[Sample], most: int | None = None) -> list[Sequence[Sample]]:
    """Split samples into groups that can be collated, each with at most `most` samples."""
    groups = defaultdict[object, list[Sample]](list)
    for sample in samples:
        groups[sample.size, sample.features is None].append(sample)
    return [
        group
        for each in groups.values()
        for group in batched(each, most or len(each), strict=False)
    ]
