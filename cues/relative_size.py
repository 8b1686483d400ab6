"""Cue R: features that are alike on like things, so that a network can compare their sizes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field

from ..core.arrays import Array, Rgb, Size
from ..core.errors import DepthcueError
from ..core.progress import Report, Status
from ..datasets import Frames
from .base import Cue, Fit, Stored

if TYPE_CHECKING:
    from .backbone import Backbone

_FIT_FRAMES = 64
_LEVELS_PER_DEVIATION = 25.6  # a byte spans five standard deviations to either side


@dataclass(frozen=True)
class RelativeSize(Cue):
    """A self-supervised ViT's patch features, reduced by PCA to 32 channels of unit variance."""

    letter = "R"
    name = "relative-size"
    channels = 32
    version = 1
    is_learned = True

    backbone: str = "facebook/dinov2-small"
    patches: Annotated[int, Field(ge=4, le=10_000)] = 1000  # fewer if training frames are small
    # A ViT's last blocks turn from layout to meaning: they cost time, and tell less of depth.
    share_of_blocks: Annotated[float, Field(gt=0, le=1)] = 0.75

    def fitted_on(self, frames: Frames, report: Report) -> Self:
        backbone = self._load_backbone()
        sample = frames.spread(_FIT_FRAMES)
        # Enlarging small frames would cost time and show nothing new.
        pixels = np.median([math.prod(frame.sequence.info.size) for frame in sample])
        patches = min(self.patches, math.ceil(pixels / backbone.patch_size**2))
        count, total, products = 0, np.zeros(1), np.zeros(1)
        for done, frame in enumerate(sample, 1):
            (grid,) = backbone.features([frame.rgb], patch_grid(frame.sequence.info.size, patches))
            features = grid.reshape(-1, grid.shape[-1]).astype(np.float64)
            count += len(features)
            total, products = total + features.sum(0), products + features.T @ features
            report(Status("Fitting R", done, len(sample)))
        mean = total / count
        projection = _whitening(products / count - np.outer(mean, mean), self.channels)
        arrays = {
            "mean": mean.astype(np.float32),
            "projection": projection.astype(np.float32),
            "patches": np.array([patches]),
        }
        return replace(self, fit=Fit(arrays, sorted(frames.scenes), backbone.weights))

    def encode(self, rgb: Rgb) -> Stored:
        return self.encode_many([rgb])[0]

    def encode_many(self, images: Sequence[Rgb]) -> list[Stored]:
        grid = self._grid((images[0].shape[0], images[0].shape[1]))
        return [self._quantise(each) for each in self._load_backbone().features(images, grid)]

    def decode(self, stored: Stored, size: Size) -> Array:
        return (stored["features"].astype(np.float32) - 128) / _LEVELS_PER_DEVIATION

    def empty(self, size: Size) -> Stored:
        return {"features": np.zeros((*self._grid(size), self.channels), np.uint8)}

    @property
    def _learned(self) -> dict[str, Array]:
        if self.fit is None:
            raise DepthcueError(
                "Cue R has not been fitted.",
                "Run `depthcue cues extract DATASET --cues R`, then use load_cue('R', DATASET).",
            )
        return self.fit.arrays

    def _grid(self, size: Size) -> Size:
        return patch_grid(size, int(self._learned["patches"][0]))

    def _quantise(self, features: Array) -> Stored:
        components = (features - self._learned["mean"]) @ self._learned["projection"]
        levels = np.rint(components * _LEVELS_PER_DEVIATION + 128)
        return {"features": levels.clip(0, 255).astype(np.uint8)}

    def _load_backbone(self) -> "Backbone":
        from .backbone import load_backbone  # workers on other cues never import torch

        backbone = load_backbone(self.backbone, self.share_of_blocks)
        if self.fit and self.fit.weights != backbone.weights:
            raise DepthcueError(
                f"The weights of {self.backbone} are not those that this cue R was fitted on.",
                "Restore them, or fit anew with another name: --set R.backbone=FOLDER.",
            )
        return backbone


def patch_grid(size: Size, patches: int) -> Size:
    """The smallest grid of about the frame's shape that has at least so many patches."""
    height, width = size
    if height > width:
        return patch_grid((width, height), patches)[::-1]
    rows = max(1, round(math.sqrt(patches * height / width)))
    return rows, math.ceil(patches / rows)


def _whitening(covariance: Array, channels: int) -> Array:
    """Projects onto the largest principal components, scaled to unit variance."""
    variances, directions = np.linalg.eigh(covariance)  # smallest first
    variances, directions = variances[::-1][:channels], directions[:, ::-1][:, :channels]
    # A few tiny frames span fewer than 32 directions; the rest must not amplify noise.
    return np.asarray(directions / np.sqrt(np.maximum(variances, variances[0] * 1e-6)))
