"""From stored frames to augmented batches. Every draw follows from the seed and the step."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Array, Size
from ...cues.inputs import Inputs, Layer, Sampler
from ...datasets import Frame
from ...datasets.frames import SequenceInfo
from ...models.optics import Optics
from ..engine.processes import summed
from ..recipe import Recipe
from . import augmentation
from .cameras import optics_of
from .mixing import Mixture
from .sources import ReadCues, Source, together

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


@dataclass(frozen=True)
class Batch:
    """On the training device; the maps are B x channels x H x W."""

    frames: list[Frame]
    image: Tensor  # 0 to 255
    inputs: Tensor
    depth: Tensor
    zoom: Tensor  # each frame's focal length over the model's
    pool: Callable[[Tensor], Tensor] = summed  # adds sums over the processes that share the batch


class Batches:
    """A sample is the same whichever process draws it."""

    def __init__(
        self,
        sources: Sequence[Source],
        inputs: Inputs,
        cues: ReadCues,
        recipe: Recipe,
        parent: Optics | None = None,
    ) -> None:
        self.sources, self.inputs, self.cues, self.recipe = sources, inputs, cues, recipe
        self.frames = together(source.frames for source in sources)
        self.optics, self._settings = optics_of(self.frames, recipe, parent), recipe.augmentation
        self.steps = recipe.steps or -(-recipe.epochs * len(self.frames) // recipe.batch_size)
        self._mixture = Mixture(sources, recipe.seed)
        # A batch has one size. Three quarters of the samples fill it, and the rest are padded.
        parts = [(s, rows, each) for each in sources for s, rows in each.frames.rows.items()]
        crops = [self._own_crop(sequence.info) for sequence, _, _ in parts]
        shares = [each.share * len(rows) / len(each.frames) for _, rows, each in parts]
        rows, columns = np.quantile(crops, 0.25, axis=0, weights=shares, method="inverted_cdf")
        self.crop = int(rows), int(columns)

    def draw(self, number: int) -> Sample:
        frame, _ = self._mixture[number]
        return self.sample(frame, np.random.default_rng([self.recipe.seed, 1, number]))

    def sample(self, frame: Frame, random: np.random.Generator) -> Sample:
        info = frame.sequence.info
        size = self.optics.size_for(info.size)
        crop = self.crop if self.recipe.batch_size > 1 else self._own_crop(info)
        window = augmentation.scaled_window(self._settings, info.size, size, info.valid_window)
        view = augmentation.random_view(self._settings, size, window, crop, random)
        # Only as far as the frame has pixels, or blur would give the zoom away.
        most = min(self._settings.zoom or 1, info.size[0] / size[0])
        view, zoom = augmentation.zoomed(view, most, random)
        sharp = self.optics.resized(frame.rgb, (round(size[0] * zoom), round(size[1] * zoom)))
        return Sample(
            frame,
            self.inputs.layers(sharp, self.cues(frame), info.size),
            torch.from_numpy(frame.valid_depth),
            view,
            crop,
            augmentation.random_colours(self._settings, random),
            self.optics.zoom(info.size, frame.focal) * zoom,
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

    def _own_crop(self, info: SequenceInfo) -> Size:
        settings, size = self._settings, self.optics.size_for(info.size)
        *_, height, width = augmentation.scaled_window(settings, info.size, size, info.valid_window)
        return min(height, settings.crop_height or height), min(width, settings.crop_width or width)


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
