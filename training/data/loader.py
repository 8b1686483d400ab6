"""From stored frames to augmented batches. Every draw follows from the seed and the step."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from ...core.arrays import Size
from ...cues.inputs import Inputs
from ...datasets import Frame, Frames
from ...datasets.frames import SequenceInfo
from ...models.preprocessing import Preprocessing
from ..recipe import Recipe
from . import augmentation
from .cameras import preprocessing_for
from .mixing import MixtureSampler
from .samples import Batch, Sample, collate, group_by_size
from .sources import DataSource, ReadCues

_GPU_READERS = 8  # decompressing and resizing let other threads run


class BatchLoader:
    """A sample is the same whichever process draws it."""

    def __init__(
        self,
        sources: Sequence[DataSource],
        inputs: Inputs,
        cues: ReadCues,
        recipe: Recipe,
        parent: Preprocessing | None = None,
    ) -> None:
        self.sources, self.inputs, self.cues, self.recipe = sources, inputs, cues, recipe
        self.frames = Frames.union(source.frames for source in sources)
        self.preprocessing, self._settings = (
            preprocessing_for(self.frames, recipe, parent),
            recipe.augmentation,
        )
        self.steps = recipe.steps or -(-recipe.epochs * len(self.frames) // recipe.batch_size)
        self._mixture = MixtureSampler(sources, recipe.seed)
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
        size = self.preprocessing.size_for(info.size)
        crop = self.crop if self.recipe.batch_size > 1 else self._own_crop(info)
        window = augmentation.scaled_window(self._settings, info.size, size, info.valid_window)
        view = augmentation.random_view(self._settings, size, window, crop, random)
        # Only as far as the frame has pixels, or blur would give the zoom away.
        most = min(self._settings.zoom or 1, info.size[0] / size[0])
        view, zoom = augmentation.zoomed(view, most, random)
        sharp = self.preprocessing.resized(
            frame.rgb, (round(size[0] * zoom), round(size[1] * zoom))
        )
        sharp = augmentation.degraded(sharp, self._settings, random)
        return Sample(
            frame,
            self.inputs.decode_maps(sharp, self.cues(frame), info.size),
            torch.from_numpy(frame.valid_depth),
            view,
            crop,
            augmentation.random_colours(self._settings, random),
            self.preprocessing.focal_ratio(info.size, frame.focal) * zoom,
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
                    groups = [
                        some for k in range(parts) for some in group_by_size(samples[k::parts])
                    ]
                    yield [self._batch(some, device) for some in groups]

    def _batch(self, samples: Sequence[Sample], device: torch.device) -> Batch:
        return collate(samples, self.inputs, device)

    def _own_crop(self, info: SequenceInfo) -> Size:
        settings, size = self._settings, self.preprocessing.size_for(info.size)
        *_, height, width = augmentation.scaled_window(settings, info.size, size, info.valid_window)
        return min(height, settings.crop_height or height), min(width, settings.crop_width or width)
