"""From stored frames to augmented batches. Every draw follows from the seed and the step."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Array, Size
from ...cues.inputs import Inputs, Layer, Sampler
from ...datasets import Frame, Frames
from ...models.model import Optics, working_size
from ..recipe import Recipe
from . import augmentation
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


class Batches:
    """An epoch shows every frame once. A sample is the same whichever process draws it."""

    def __init__(
        self, sources: Sequence[Source], inputs: Inputs, cues: ReadCues, recipe: Recipe
    ) -> None:
        self.sources, self.inputs, self.cues, self.recipe = sources, inputs, cues, recipe
        self.frames = frames = together(source.frames for source in sources)
        self.optics, self._settings = optics_of(frames, recipe), recipe.augmentation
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
        window = augmentation.scaled_window(self._settings, original, size)
        view = augmentation.random_view(self._settings, size, window, crop, random)
        # Only as far as the frame has pixels, or blur would give the zoom away.
        most = min(self._settings.zoom or 1, original[0] / size[0])
        view, zoom = augmentation.zoomed(view, most, random)
        sharp = round(size[0] * zoom), round(size[1] * zoom)
        return Sample(
            frame,
            self.inputs.layers(frame.rgb, self.cues(frame), sharp),
            torch.from_numpy(frame.depth),
            view,
            crop,
            augmentation.random_colours(self._settings, random),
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
        _, _, height, width = augmentation.scaled_window(self._settings, frame, size)
        return min(height, self._settings.crop_height or height), min(
            width, self._settings.crop_width or width
        )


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
