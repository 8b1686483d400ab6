"""Cue R: features that are alike on like things, so that a network can compare their sizes."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import Field

from ..core.arrays import Array, Rgb, Size
from ..core.errors import DepthcueError
from ..core.images import resize_nearest
from ..core.pretrained import absolute_if_path
from ..core.progress import Report, Status
from ..datasets import Frame, Frames
from ..datasets.splitting.leaks import UsedFrames
from .base import Cue, CueArrays, CueInput, Fit
from .model_paths import candidate_paths, load_matching

if TYPE_CHECKING:
    from torch import Tensor

    from .backbone import Backbone

_FIT_FRAMES = 64
_LEVELS_PER_DEVIATION = 25.6  # a byte spans five standard deviations to either side
_MOST_KEPT_BYTES = 2**28  # of features, during a fit

# What the last fit found for its own frames, by cue and picture, so that they are not run twice.
_from_last_fit: dict[tuple[str, Size, bytes], CueArrays] = {}


@dataclass(frozen=True)
class RelativeSize(Cue):
    """A self-supervised ViT's patch features, reduced by PCA to 32 channels of unit variance."""

    letter = "R"
    name = "relative-size"
    channels = 32
    version = 1
    runs_network = True
    needs_frames = True

    backbone: str = "facebook/dinov2-small"
    patches: Annotated[int, Field(ge=4, le=10_000)] = 1000  # fewer if training frames are small
    # A ViT's last blocks turn from layout to meaning: they cost time, and tell less of depth.
    share_of_blocks: Annotated[float, Field(gt=0, le=1)] = 0.75
    square: Annotated[int, Field(ge=32, le=1400)] | None = None  # squash frames to this side
    mirror: bool = False  # average with the pass over the mirrored frame
    head: str | None = None  # STEGO's: a checkpoint, or what `cues fit stego` put here
    nearest: bool = False  # resize by the nearest pixel, as STEGO does, and not by averaging

    def prepared(self) -> Self:
        if self.fit:
            return self
        return replace(
            self,
            backbone=absolute_if_path(self.backbone),
            head=self.head and absolute_if_path(self.head),
        )

    def stand_ins(self) -> dict[str, Any]:
        return {"backbone": RelativeSize.backbone, "head": None}

    def with_fit_of(self, earlier: Self) -> Self | None:
        from .stego import read_checkpoint

        blank = self.stand_ins()
        if not earlier.fit or earlier.settings | blank != self.settings | blank:
            return None
        if self.head and Path(self.head).is_file():
            head = read_checkpoint(Path(self.head))
            is_same = all(np.array_equal(v, earlier.fit.arrays.get(k, ())) for k, v in head.items())
        else:
            is_same = self.head == earlier.head
        if is_same and self.load_backbone().weights == earlier.fit.weights:
            return replace(self, fit=earlier.fit)
        return None

    def fitted_on(
        self,
        frames: Frames,
        report: Report,
        head: CueArrays | None = None,
        head_frames: Sequence[Frame] = (),
    ) -> Self:
        from .stego import read_checkpoint

        backbone = self.load_backbone()
        head = head or (read_checkpoint(Path(self.head)) if self.head else {})
        if head and head["linear_weight"].shape[1] != backbone.width:
            raise DepthcueError(
                f"The head {self.head} is for another backbone than {self.backbone}.",
                "Use `cues fit stego --checkpoint FILE`, which takes the published one.",
            )
        sample = frames.evenly_spaced(_FIT_FRAMES)
        patches = self.patches_for(sample)
        count, total, products = 0, np.zeros(1), np.zeros(1)
        kept: list[tuple[Rgb, Tensor]] = []
        for done, frame in enumerate(sample, 1):
            rgb = frame.rgb
            (grid,) = self._codes([rgb], self._grid(frame.sequence.info.size, patches), head)
            if done * (grid.nbytes + rgb.nbytes) <= _MOST_KEPT_BYTES:
                kept.append((rgb, grid))
            features = grid.flatten(0, 1).cpu().double()
            count += len(features)
            total = total + features.sum(0).numpy()
            products = products + (features.T @ features).numpy()
            report(Status("Fitting R", done, len(sample)))
        mean = total / count
        projection = _whitening(products / count - np.outer(mean, mean), self.channels)
        arrays = {
            "mean": mean.astype(np.float32),
            "projection": projection.astype(np.float32),
            "patches": np.array([patches]),
        }
        # Only the pictures that it read are recorded, since every worker's task carries them.
        seen = UsedFrames(
            frozenset(frames.scenes),
            UsedFrames.from_frames(Frames.from_frames([*sample, *head_frames])).pictures,
        )
        fitted = replace(self, fit=Fit(arrays | head, seen, backbone.weights))
        _from_last_fit.clear()
        _from_last_fit.update({fitted._key(rgb): fitted._projected(grid) for rgb, grid in kept})
        return fitted

    def patches_for(self, frames: Sequence[Frame]) -> int:
        """Enlarging small frames would cost time and show nothing new."""
        patch = self.load_backbone().patch_size
        if self.square:
            return (self.square // patch) ** 2
        pixels = np.median([math.prod(frame.sequence.info.size) for frame in frames])
        return min(self.patches, math.ceil(pixels / patch**2))

    def encode(self, rgb: Rgb) -> CueArrays:
        return self.encode_many([CueInput(rgb)])[0]

    def encode_many(self, subjects: Sequence[CueInput]) -> list[CueArrays]:
        learned = self._learned
        head = {name: each for name, each in learned.items() if name.endswith(("weight", "bias"))}
        images = [each.rgb for each in subjects]
        known = [_from_last_fit.pop(self._key(rgb), None) for rgb in images]
        others = [rgb for rgb, arrays in zip(images, known, strict=True) if arrays is None]
        codes = self._codes(others, self._grid(subjects[0].size), head)
        return [arrays or self._projected(next(codes)) for arrays in known]

    def _key(self, rgb: Rgb) -> tuple[str, Size, bytes]:
        return self.identity, rgb.shape[:2], hashlib.sha256(rgb.tobytes()).digest()

    def _projected(self, code: Tensor) -> CueArrays:
        backbone = self.load_backbone()
        mean, projection = (backbone.tensor(self._learned[k]) for k in ("mean", "projection"))
        levels = (code - mean) @ projection * _LEVELS_PER_DEVIATION + 128
        return {"features": levels.round().clamp(0, 255).byte().cpu().numpy()}

    def decode(self, stored: CueArrays, size: Size) -> Array:
        return (stored["features"].astype(np.float32) - 128) / _LEVELS_PER_DEVIATION

    def empty(self, size: Size) -> CueArrays:
        return {"features": np.zeros((*self._grid(size), self.channels), np.uint8)}

    @property
    def _learned(self) -> dict[str, Array]:
        if self.fit is None:
            raise DepthcueError(
                "Cue R has not been fitted.",
                "Run `depthcue cues extract DATASET --cues R`, then use load_cue('R', DATASET).",
            )
        return self.fit.arrays

    def _grid(self, size: Size, patches: int | None = None) -> Size:
        patches = patches or int(self._learned["patches"][0])
        return patch_grid((1, 1) if self.square else size, patches)

    def resampled(self, images: list[Rgb], grid: Size) -> list[Rgb]:
        """At the backbone's size if `nearest` is set. Otherwise the backbone resizes them."""
        patch = self.load_backbone().patch_size
        size = grid[0] * patch, grid[1] * patch
        return [resize_nearest(rgb, size) for rgb in images] if self.nearest else images

    def _codes(self, images: list[Rgb], grid: Size, head: CueArrays) -> Iterator[Tensor]:
        from .stego import apply_head

        backbone, images = self.load_backbone(), self.resampled(images, grid)
        weights = {name: backbone.tensor(array) for name, array in head.items()}

        def codes(pictures: list[Rgb]) -> Iterator[Tensor]:
            features = backbone.features(pictures, grid)
            return (apply_head(weights, each) for each in features) if head else features

        if not self.mirror:
            return codes(images)
        both = zip(codes(images), codes([rgb[:, ::-1] for rgb in images]), strict=True)
        return ((plain + mirrored.flip(1)) / 2 for plain, mirrored in both)

    def load_backbone(self) -> Backbone:
        from ..core.devices import pick_device  # workers on other cues never import torch
        from .backbone import load_backbone

        name, fit, device = self.backbone, self.fit, pick_device(self.device)

        def load(place: str) -> Backbone:
            return load_backbone(place, self.share_of_blocks, device)

        if fit is None:
            return load(name)
        return load_matching(
            name, candidate_paths(name), load, lambda found: found.weights == fit.weights
        )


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
