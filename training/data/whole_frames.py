"""The batch loader for a network that sees whole frames and can cache its frozen features."""

import errno
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ...core.cluster import Cluster
from ...core.errors import DepthcueError
from ...core.progress import Report, Status
from ...cues.extraction import ensure_cues
from ...cues.inputs import Inputs
from ...cues.storage import open_cue_table
from ...datasets import Frame
from ...datasets.table import Table
from ...models.base import Normaliser
from ...models.layers.vit import PartlyFrozenVit
from ...models.preprocessing import Preprocessing
from ..recipe import Recipe
from .features import EncoderFeatures
from .loader import BatchLoader
from .samples import Batch, Sample
from .sources import DataSource, ReadCues
from .views import RandomViews


class WholeFrameLoader(BatchLoader):
    """Draws views of several aspect ratios. Each ratio forms its own micro-batch within a step."""

    def __init__(
        self,
        sources: Sequence[DataSource],
        inputs: Inputs,
        cues: ReadCues,
        recipe: Recipe,
        parent: Preprocessing | None = None,
    ) -> None:
        settings = recipe.augmentation
        if settings.crop_height or settings.crop_width or settings.window != "whole":
            raise DepthcueError(
                f"The model {recipe.architecture.name} trains on whole frames, so crop_height, "
                "crop_width and window cannot be set.",
                "Change its input size with --set patches=N instead, or choose another --model.",
            )
        super().__init__(sources, inputs, cues, recipe, parent)
        self.random_views = RandomViews(self.preprocessing, self.recipe.augmentation)
        self.crop = self.preprocessing.size_for(self.preprocessing.frame)
        # For each sequence, its features and the table that holds each of their views.
        self._features: dict[object, tuple[EncoderFeatures, list[Table | None]]] = {}

    def store_features(
        self, encoder: PartlyFrozenVit, network: Normaliser, cluster: Cluster, report: Report
    ) -> None:
        """Cache the frozen features of as many views as the run will use at least twice."""
        for source in self.sources:
            epochs = self.steps * self.recipe.batch_size * source.share / len(source.frames)
            views = min(self.recipe.stored_views, int(epochs / 2))
            if not views:
                continue
            features = EncoderFeatures.of(encoder, network, self.random_views, views)
            parts = features.reusing_stored(source.dataset, source.frames)
            try:
                ensure_cues(source.dataset, [*parts], source.frames, report, cluster, wait=True)
            except OSError as error:
                if not (isinstance(error, PermissionError) or error.errno == errno.EROFS):
                    raise
                report(
                    Status(
                        f"{source.name} is read-only, so encoder features cannot be cached. "
                        "Training will be slower."
                    )
                )
                continue
            for sequence in source.frames.sequences:
                tables = []
                for part in parts:
                    tables += [open_cue_table(source.dataset, part, sequence)] * len(
                        part.view_numbers
                    )
                self._features[sequence] = features, tables

    def draw(self, number: int) -> Sample:
        frame, epoch = self._mixture[number]
        if frame.sequence not in self._features:
            return super().draw(number)
        features, tables = self._features[frame.sequence]
        view = (epoch + frame.row) % features.views
        table = tables[view]
        assert table is not None
        sample = features.view(frame, view, self.inputs, self.cues(frame))
        quantised = table.read(f"view_{view}", frame.row)[:, : features.rows(sample.size)]
        # Torch arithmetic here would start a second thread pool, which slows down training.
        return replace(sample, features=torch.from_numpy(quantised))

    def sample(self, frame: Frame, random: np.random.Generator) -> Sample:
        mirrored = random.random() < 0.5
        return self.random_views.sample(frame, self.inputs, self.cues(frame), random, mirrored)

    def _batch(self, samples: Sequence[Sample], device: torch.device) -> Batch:
        """Skip the all-reduce in losses, as processes have different numbers of micro-batches."""
        return replace(super()._batch(samples, device), all_reduce=torch.clone)
