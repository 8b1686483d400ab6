"""From stored frames to augmented batches. Every draw follows from the seed and the step."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from ..core.arrays import Array, Size
from ..core.errors import DepthcueError
from ..cues.inputs import Inputs, expand, sampling_grid
from ..cues.storage import CueReader
from ..datasets import Frame, Frames
from ..models.model import working_size
from .recipes import Recipe


@dataclass
class Sample:
    """A frame's maps, still small, and the part of it to train on."""

    frame_id: str
    layers: list[Tensor]
    depth: Tensor
    view: Array
    size: Size


@dataclass(frozen=True)
class Batch:
    """On the training device; each B x channels x H x W."""

    frame_ids: list[str]
    image: Tensor  # 0 to 255
    inputs: Tensor
    depth: Tensor


class Batches(data.Dataset[list[Sample] | DepthcueError]):
    """The samples of each step. An epoch shows every frame once."""

    def __init__(
        self, frames: Frames, inputs: Inputs, cues: CueReader, recipe: Recipe, height: int
    ) -> None:
        self.frames, self.inputs, self.cues = frames, inputs, cues
        self.recipe, self.height = recipe, height
        sizes = [working_size(sequence.info.size, height) for sequence in frames.sequences]
        # Frames of different sizes can share a batch only if they are cropped alike.
        self.crop = min(rows for rows, _ in sizes), min(columns for _, columns in sizes)

    def __getitem__(self, step: int) -> list[Sample] | DepthcueError:
        random = np.random.default_rng([self.recipe.seed, 1, step])
        count = self.recipe.batch_size
        places = (divmod(n, len(self.frames)) for n in range(step * count, (step + 1) * count))
        chosen = [_shuffled(len(self.frames), self.recipe.seed, epoch)[i] for epoch, i in places]
        try:
            return [self.sample(self.frames[index], random) for index in chosen]
        except DepthcueError as error:
            return error  # raised in a loader process, it would arrive as a traceback

    def sample(self, frame: Frame, random: np.random.Generator) -> Sample:
        size = working_size(frame.sequence.info.size, self.height)
        crop = self.crop if self.recipe.batch_size > 1 else size
        top, left = random.integers(np.subtract(size, crop) + 1)
        mirrored = self.recipe.mirror and random.random() < 0.5
        layers = self.inputs.layers(frame.rgb, self.cues(frame), size)
        depth = torch.from_numpy(frame.depth[..., None])
        return Sample(frame.id, layers, depth, crop_view(size, crop, top, left, mirrored), crop)

    def on_device(self, steps: range, device: torch.device, loaders: int = 0) -> Iterator[Batch]:
        for samples in data.DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            num_workers=loaders,
            multiprocessing_context="spawn" if loaders else None,
        ):
            if isinstance(samples, DepthcueError):
                raise samples
            yield assemble(samples, self.inputs, device)


def crop_view(size: Size, crop: Size, top: int, left: int, mirrored: bool) -> Array:
    """The view, as `sampling_grid` takes it, of a window in a frame of that size."""
    scale_y, scale_x = np.divide(crop, size)
    centre_y, centre_x = (2 * np.array([top, left]) + crop) / size - 1
    flip = -1 if mirrored else 1
    return np.array([[flip * scale_x, 0, centre_x], [0, scale_y, centre_y]], np.float32)


def assemble(samples: list[Sample], inputs: Inputs, device: torch.device) -> Batch:
    channels, depths = [], []
    for sample in samples:
        grid = sampling_grid(sample.view, sample.size, device)
        channels.append(expand(sample.layers, grid))
        depths.append(expand([sample.depth], grid, "nearest"))  # blending would mix in the holes
    expanded = torch.cat(channels)
    ids = [sample.frame_id for sample in samples]
    return Batch(ids, expanded[:, :3], inputs.select(expanded), torch.cat(depths))


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> Array:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
