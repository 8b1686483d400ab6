"""Cue R, relative size: features that match on similar things, so that sizes can be compared."""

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
from ..datasets.leaks import UsedFrames
from .base import Cue, CueArrays, CueInput, Fit
from .model_paths import candidate_paths, load_matching

if TYPE_CHECKING:
    from torch import Tensor

    from .backbone import Backbone

_FIT_FRAMES = 64
_LEVELS_PER_DEVIATION = 25.6  # a byte spans five standard deviations to either side
_MOST_KEPT_BYTES = 2**28  # of features, during a fit

# The encoded frames of the last fit, by cue and image, so that extraction need not compute them
# again.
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
    patches: Annotated[int, Field(ge=4, le=10_000)] = 1000  # the limit; small frames get fewer
    # A ViT's last blocks encode semantics more than geometry. They cost time and say less about
    # depth.
    share_of_blocks: Annotated[float, Field(gt=0, le=1)] = 0.75
    # Resize frames to a square with this side.
    square: Annotated[int, Field(ge=32, le=1400)] | None = None
    mirror: bool = False  # average with the features of the mirrored frame
    head: str | None = None  # a STEGO checkpoint, or the label that `cues fit stego` sets
    nearest: bool = False  # use nearest-neighbour resizing, as STEGO does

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

        placeholders = self.stand_ins()
        if not earlier.fit or earlier.settings | placeholders != self.settings | placeholders:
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
        """Fit the PCA on up to 64 of the frames.

        `head` holds the weights of a STEGO head, and `head_frames` the frames that it was trained
        on.
        """
        from .stego import read_checkpoint

        backbone = self.load_backbone()
        head = head or (read_checkpoint(Path(self.head)) if self.head else {})
        if head and head["linear_weight"].shape[1] != backbone.width:
            raise DepthcueError(
                f"The head {self.head} was trained for a different backbone than {self.backbone}.",
                "Use `depthcue cues fit stego --checkpoint FILE`, which selects the published "
                "backbone.",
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
        # Record only the images that were read, because this is sent with every worker's task.
        seen = UsedFrames(
            frozenset(frames.scenes),
            UsedFrames.from_frames(Frames.from_frames([*sample, *head_frames])).pictures,
        )
        fitted = replace(self, fit=Fit(arrays | head, seen, backbone.weights))
        _from_last_fit.clear()
        _from_last_fit.update({fitted._key(rgb): fitted._projected(grid) for rgb, grid in kept})
        return fitted

    def patches_for(self, frames: Sequence[Frame]) -> int:
        """Return the number of patches to use. Small frames are not upsampled."""
        patch = self.load_backbone().patch_size
        if self.square:
            return (self.square // patch) ** 2
        pixels = np.median([math.prod(frame.sequence.info.size) for frame in frames])
        return min(self.patches, math.ceil(pixels / patch**2))

    def encode(self, rgb: Rgb) -> CueArrays:
        return self.encode_many([CueInput(rgb)])[0]

    def encode_many(self, subjects: Sequence[CueInput]) -> list[CueArrays]:
        learned = self._fitted_arrays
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
        mean, projection = (backbone.tensor(self._fitted_arrays[k]) for k in ("mean", "projection"))
        levels = (code - mean) @ projection * _LEVELS_PER_DEVIATION + 128
        return {"features": levels.round().clamp(0, 255).byte().cpu().numpy()}

    def decode(self, stored: CueArrays, size: Size) -> Array:
        return (stored["features"].astype(np.float32) - 128) / _LEVELS_PER_DEVIATION

    def empty(self, size: Size) -> CueArrays:
        return {"features": np.zeros((*self._grid(size), self.channels), np.uint8)}

    @property
    def _fitted_arrays(self) -> dict[str, Array]:
        if self.fit is None:
            raise DepthcueError(
                "Cue R has not been fitted.",
                "Run `depthcue cues extract DATASET --cues R`, then use load_cue('R', DATASET).",
            )
        return self.fit.arrays

    def _grid(self, size: Size, patches: int | None = None) -> Size:
        patches = patches or int(self._fitted_arrays["patches"][0])
        return patch_grid((1, 1) if self.square else size, patches)

    def resize_if_nearest(self, images: list[Rgb], grid: Size) -> list[Rgb]:
        """Resize to `grid` patches if `nearest` is set. Otherwise the backbone resizes them."""
        patch = self.load_backbone().patch_size
        size = grid[0] * patch, grid[1] * patch
        return [resize_nearest(rgb, size) for rgb in images] if self.nearest else images

    def _codes(self, images: list[Rgb], grid: Size, head: CueArrays) -> Iterator[Tensor]:
        from .stego import apply_head

        backbone, images = self.load_backbone(), self.resize_if_nearest(images, grid)
        weights = {name: backbone.tensor(array) for name, array in head.items()}

        def codes(pictures: list[Rgb]) -> Iterator[Tensor]:
            features = backbone.features(pictures, grid)
            return (apply_head(weights, each) for each in features) if head else features

        if not self.mirror:
            return codes(images)
        both = zip(codes(images), codes([rgb[:, ::-1] for rgb in images]), strict=True)
        return ((plain + mirrored.flip(1)) / 2 for plain, mirrored in both)

    def load_backbone(self) -> Backbone:
        """Load the ViT. A fitted cue accepts only the weights that it was fitted with."""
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
    """Return the smallest grid with about this aspect ratio and at least this many patches."""
    height, width = size
    if height > width:
        return patch_grid((width, height), patches)[::-1]
    rows = max(1, round(math.sqrt(patches * height / width)))
    return rows, math.ceil(patches / rows)


def _whitening(covariance: Array, channels: int) -> Array:
    """Return the projection onto the largest principal components, scaled to unit variance."""
    variances, directions = np.linalg.eigh(covariance)  # smallest first
    variances, directions = variances[::-1][:channels], directions[:, ::-1][:, :channels]
    # A few tiny frames span fewer than 32 directions; the rest must not amplify noise.
    return np.asarray(directions / np.sqrt(np.maximum(variances, variances[0] * 1e-6)))
