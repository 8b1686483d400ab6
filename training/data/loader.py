"""The batch loader. Every sample is determined by the seed and its position in the run."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import numpy as np
import torch

from ...core.arrays import Depth, Rgb, Size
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

_GPU_READERS = 8  # decoding and resizing release the GIL
_MOST_KEPT_BYTES = 2**30  # of decoded frames, in each process


class BatchLoader:
    """Draws augmented crops from one or more data sets.

    A sample does not depend on which process draws it, or on whether the run was resumed. `cues`
    reads a frame's stored cues, and `parent` is the preprocessing of the run being fine-tuned.
    """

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
        self.preprocessing = preprocessing_for(self.frames, recipe, parent)
        self._settings = recipe.augmentation
        self.steps = recipe.steps or -(-recipe.epochs * len(self.frames) // recipe.batch_size)
        self._mixture = MixtureSampler(sources, recipe.seed)
        # All crops have one size, which three quarters of the samples fill. The rest are padded.
        parts = [(s, rows, each) for each in sources for s, rows in each.frames.rows.items()]
        crops = [self._crop_size(sequence.info) for sequence, _, _ in parts]
        shares = [each.share * len(rows) / len(each.frames) for _, rows, each in parts]
        rows, columns = np.quantile(crops, 0.25, axis=0, weights=shares, method="inverted_cdf")
        self.crop = int(rows), int(columns)
        self._kept: dict[Frame, tuple[Rgb, Depth]] = {}
        is_repeated = self.steps * recipe.batch_size > len(self.frames)
        self._free_bytes = _MOST_KEPT_BYTES if is_repeated and not self._settings.zoom else 0

    def draw(self, number: int) -> Sample:
        """Return the sample at this position in the run."""
        frame, _ = self._mixture[number]
        return self.sample(frame, np.random.default_rng([self.recipe.seed, 1, number]))

    def sample(self, frame: Frame, random: np.random.Generator) -> Sample:
        """Return a randomly augmented sample of one frame."""
        info = frame.sequence.info
        size = self.preprocessing.size_for(info.size)
        crop = self.crop if self.recipe.batch_size > 1 else self._crop_size(info)
        window = augmentation.scaled_window(self._settings, info.size, size, info.valid_window)
        view = augmentation.random_view(self._settings, size, window, crop, random)
        # Never upsample, or the network could infer the zoom from the blur.
        largest_zoom = min(self._settings.zoom or 1, info.size[0] / size[0])
        view, zoom = augmentation.random_zoom(view, largest_zoom, random)
        image, depth = self._decoded(frame, (round(size[0] * zoom), round(size[1] * zoom)))
        image = augmentation.random_degradation(image, self._settings, random)
        return Sample(
            frame,
            self.inputs.decode_maps(image, self.cues(frame), info.size),
            torch.from_numpy(depth),
            view,
            crop,
            augmentation.random_colours(self._settings, random),
            self.preprocessing.focal_ratio(info.size, frame.focal) * zoom,
        )

    def on_device(
        self, steps: range, device: torch.device, rank: int = 0, processes: int = 1
    ) -> Iterator[list[Batch]]:
        """Yield this process's micro-batches for each step, while reading the next step ahead."""
        total, parts = self.recipe.batch_size, self.recipe.accumulation
        numbers = range(steps.start * total + rank, steps.stop * total, processes)
        per_step = total // processes
        with ThreadPoolExecutor(1 if device.type == "cpu" else _GPU_READERS) as readers:
            drawn = readers.map(self.draw, numbers, buffersize=per_step)
            for samples in batched(drawn, per_step, strict=True):
                groups = [group for k in range(parts) for group in group_by_size(samples[k::parts])]
                yield [self._batch(group, device) for group in groups]

    def _decoded(self, frame: Frame, size: Size) -> tuple[Rgb, Depth]:
        """Return the image at `size` and the valid depth, which callers must not change.

        A small network steps about as fast as its frames decode, so the first frames stay in
        memory. None is evicted: in shuffled epochs, the most recent frames are the last to recur.
        """
        if kept := self._kept.get(frame):
            return kept
        image, depth = self.preprocessing.resized(frame.rgb, size), frame.valid_depth
        if self._free_bytes > 0:
            self._free_bytes -= image.nbytes + depth.nbytes
            self._kept[frame] = image, depth
        return image, depth

    def _batch(self, samples: Sequence[Sample], device: torch.device) -> Batch:
        return collate(samples, self.inputs, device)

    def _crop_size(self, info: SequenceInfo) -> Size:
        settings, size = self._settings, self.preprocessing.size_for(info.size)
        *_, height, width = augmentation.scaled_window(settings, info.size, size, info.valid_window)
        return min(height, settings.crop_height or height), min(width, settings.crop_width or width)
