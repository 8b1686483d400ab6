"""Batches for a network that sees whole frames, and whose frozen part need not run again."""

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
    """Views keep their own shape, so a step takes those of each shape in a pass of their own."""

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
                f"The model {recipe.architecture.name} sees whole frames, so it takes no crop.",
                "Change its size with --set patches=N, or choose another --model.",
            )
        super().__init__(sources, inputs, cues, recipe, parent)
        self.viewer = RandomViews(self.preprocessing, self.recipe.augmentation)
        self.crop = self.preprocessing.size_for(self.preprocessing.frame)
        self._features: dict[object, tuple[EncoderFeatures, Table | None]] = {}  # by sequence

    def store_features(
        self, encoder: PartlyFrozenVit, network: Normaliser, cluster: Cluster, report: Report
    ) -> None:
        """For each data set, as many views as the run will show at least twice each."""
        for source in self.sources:
            showings = self.steps * self.recipe.batch_size * source.share / len(source.frames)
            views = min(self.recipe.stored_views, int(showings / 2))
            if not views:
                continue
            features = EncoderFeatures.of(encoder, network, self.viewer, views)
            try:
                ensure_cues(source.dataset, [features], source.frames, report, cluster, wait=True)
            except OSError as error:
                if not (isinstance(error, PermissionError) or error.errno == errno.EROFS):
                    raise
                report(Status(f"{source.name} is read-only, so the encoder runs at every step."))
                continue
            for sequence in source.frames.sequences:
                table = open_cue_table(source.dataset, features, sequence)
                self._features[sequence] = features, table

    def draw(self, number: int) -> Sample:
        frame, epoch = self._mixture[number]
        features, table = self._features.get(frame.sequence, (None, None))
        if not (features and table):
            return super().draw(number)
        view = (epoch + frame.row) % features.views
        sample = features.view(frame, view, self.inputs, self.cues(frame))
        packed = table.read(f"view_{view}", frame.row)[:, : features.rows(sample.size)]
        # Torch arithmetic here would start a second thread pool, which slows down training.
        return replace(sample, features=torch.from_numpy(packed))

    def sample(self, frame: Frame, random: np.random.Generator) -> Sample:
        mirrored = random.random() < 0.5
        return self.viewer.sample(frame, self.inputs, self.cues(frame), random, mirrored)

    def _batch(self, samples: Sequence[Sample], device: torch.device) -> Batch:
        """Processes take different numbers of passes, so none can wait for another's sums."""
        return replace(super()._batch(samples, device), all_reduce=torch.clone)
