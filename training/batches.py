"""From stored frames to augmented batches. Every draw follows from the seed and the step."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array, Size
from ..core.geometry import Intrinsics
from ..cues.base import Stored
from ..cues.inputs import Inputs, Layer, Sampler
from ..datasets import Frame, Frames
from ..models.model import Optics, working_size
from . import augmentation
from .recipes import Recipe

_GPU_READERS = 8  # decompressing and resizing let other threads run


@dataclass(frozen=True)
class Sample:
    """A frame's maps, still small, and the part of it to train on."""

    frame: Frame
    layers: list[Layer]
    depth: Tensor
    view: Array
    size: Size
    colours: Array | None
    zoom: float

    @property
    def camera(self) -> Intrinsics | None:
        camera, size = self.frame.intrinsics, self.frame.sequence.info.size
        return camera and augmentation.camera_in_view(camera, size, self.view, self.size)


@dataclass(frozen=True)
class Batch:
    """On the training device; the maps are B x channels x H x W."""

    frames: list[Frame]
    image: Tensor  # 0 to 255
    inputs: Tensor
    depth: Tensor
    zoom: Tensor  # each frame's focal length over the model's


class Batches:
    """An epoch shows every frame once. A sample is the same whichever process draws it."""

    def __init__(
        self,
        frames: Frames,
        inputs: Inputs,
        cues: Callable[[Frame], list[Stored]],
        recipe: Recipe,
        optics: Optics,
    ) -> None:
        self.frames, self.inputs, self.cues = frames, inputs, cues
        self.recipe, self.optics = recipe, optics
        self.steps = recipe.steps or -(-recipe.epochs * len(frames) // recipe.batch_size)
        # Frames of different sizes can share a batch only if they are cropped alike.
        crops = [self._crop_of(size) for size in {each.info.size for each in frames.sequences}]
        self.crop = min(rows for rows, _ in crops), min(columns for _, columns in crops)

    def draw(self, number: int) -> Sample:
        epoch, place = divmod(number, len(self.frames))
        frame = self.frames[_shuffled(len(self.frames), self.recipe.seed, epoch)[place]]
        return self.sample(frame, np.random.default_rng([self.recipe.seed, 1, number]))

    def sample(self, frame: Frame, random: np.random.Generator) -> Sample:
        original = frame.sequence.info.size
        size = working_size(original, self.optics.height)
        crop = self.crop if self.recipe.batch_size > 1 else self._crop_of(original)
        window = augmentation.scaled_window(self.recipe, original, size)
        view = augmentation.random_view(self.recipe, size, window, crop, random)
        # Only as far as the frame has pixels, or blur would give the zoom away.
        most = min(self.recipe.zoom or 1, original[0] / size[0])
        view, zoom = augmentation.zoomed(view, most, random)
        sharp = round(size[0] * zoom), round(size[1] * zoom)
        return Sample(
            frame,
            self.inputs.layers(frame.rgb, self.cues(frame), sharp),
            torch.from_numpy(frame.depth),
            view,
            crop,
            augmentation.random_colours(self.recipe, random),
            self.optics.zoom(original, frame.focal) * zoom,
        )

    def on_device(
        self, steps: range, device: torch.device, rank: int = 0, processes: int = 1
    ) -> Iterator[list[Batch]]:
        """Each step's parts for one process. The next step is read while this one is used."""
        count, parts = self.recipe.batch_size, self.recipe.accumulation
        ahead: deque[list[Future[Sample]]] = deque()
        with ThreadPoolExecutor(1 if device.type == "cpu" else _GPU_READERS) as readers:
            for step in range(steps.start, steps.stop + 1):
                if step < steps.stop:
                    numbers = range(step * count + rank, (step + 1) * count, processes)
                    ahead.append([readers.submit(self.draw, number) for number in numbers])
                if step > steps.start:
                    samples = [each.result() for each in ahead.popleft()]
                    yield [assemble(samples[k::parts], self.inputs, device) for k in range(parts)]

    def _crop_of(self, frame: Size) -> Size:
        size = working_size(frame, self.optics.height)
        _, _, height, width = augmentation.scaled_window(self.recipe, frame, size)
        return min(height, self.recipe.crop_height or height), min(
            width, self.recipe.crop_width or width
        )


def assemble(samples: Sequence[Sample], inputs: Inputs, device: torch.device) -> Batch:
    size, channels = samples[0].size, inputs.channels + 3 * (not inputs.image)
    expanded = torch.empty(len(samples), *size, channels, device=device)
    depths = []
    for sample, target in zip(samples, expanded, strict=True):
        sampler = Sampler(sample.view, size, device)
        sampler.expand(sample.layers, out=target)
        depths.append(sampler.nearest(sample.depth))
        if sample.colours is not None:
            target[..., :3] = augmentation.recoloured(target[..., :3].contiguous(), sample.colours)
    planes = expanded.permute(0, 3, 1, 2)
    zoom = torch.tensor([sample.zoom for sample in samples], device=device)
    frames = [sample.frame for sample in samples]
    return Batch(frames, planes[:, :3], inputs.select(planes), torch.stack(depths)[:, None], zoom)


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> Array:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
