"""Caching the output of the frozen encoder blocks for a few augmented views of each frame.

The features are stored as a cue, so their extraction runs on workers, resumes and is verified.
"""

import copy
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from ...core.arrays import Array, Rgb, Size
from ...core.devices import mixed_precision, pick_device
from ...core.errors import DepthcueError
from ...core.pretrained import load_once, weights_digest
from ...cues.base import Cue, CueArrays, CueInput
from ...cues.inputs import Inputs
from ...cues.storage import is_extracted, stored_variants
from ...datasets import Dataset, Frame, Frames
from ...models.base import Normaliser
from ...models.layers.vit import PartlyFrozenVit, VitArchitecture
from .quantisation import HEADER_ROWS, quantise
from .samples import Sample, collate, group_by_size
from .views import RandomViews

_IMAGE = Inputs(True, [])
_BATCH_SIZES = {"cpu": 4}  # on a GPU, all views of one size form a batch
# This process's encoder, by the digest of its weights.
_TRAINING_ENCODER: dict[str, PartlyFrozenVit] = {}


@dataclass(frozen=True)
class EncoderFeatures(Cue):
    """Arrays `view_K` for K from `first_view` up to `views`, each uint8 taps x tokens x width."""

    letter = name = "encoder"
    version = 1
    channels = 0
    runs_network = True

    weights: str  # the digest of the frozen weights
    views: int
    shape: tuple[int, int, int]  # taps, the number of class tokens, and width
    normalisation: tuple[float, ...]  # the image's means, then its deviations
    random_views: RandomViews = field(kw_only=True)
    architecture: VitArchitecture = field(kw_only=True)
    first_view: int = field(default=0, kw_only=True)  # earlier views are in another variant

    @classmethod
    def of(
        cls, encoder: PartlyFrozenVit, network: Normaliser, random_views: RandomViews, views: int
    ) -> EncoderFeatures:
        """Describe the features of this encoder, with the image normalisation of `network`."""
        _TRAINING_ENCODER.clear()
        _TRAINING_ENCODER[weights := _digest(encoder)] = encoder
        shape = len(encoder.frozen_taps), 1, encoder.widths[0]
        normalisation = (
            *network.mean[:3].ravel().tolist(),
            *network.deviation[:3].ravel().tolist(),
        )
        return cls(
            weights,
            views,
            shape,
            normalisation,
            random_views=random_views,
            architecture=encoder.settings,
        )

    @property
    def settings(self) -> dict[str, Any]:
        preprocessing = self.random_views.preprocessing
        resizing = {
            "height": preprocessing.height * (not preprocessing.patches),
            "patches": preprocessing.patches,
        }
        # A first view of 0 is left out, which keeps the fingerprints of stored features valid.
        start = {"first_view": self.first_view} if self.first_view else {}
        return super().settings | resizing | asdict(self.random_views.settings) | start

    @property
    def view_numbers(self) -> range:
        return range(self.first_view, self.views)

    def reusing_stored(self, dataset: Dataset, frames: Frames) -> list[EncoderFeatures]:
        """Split the views into variants, so that no view that the data set has is stored again.

        A longer run needs more views than a shorter one, but view k is the same in both.
        """
        stored = [each.description for each in stored_variants(dataset, self.letter)]
        names = {each["fingerprint"] for each in stored}
        ends = sorted({each["settings"]["views"] for each in stored}, reverse=True)
        parts, start = [], 0
        while start < self.views:
            rest = replace(self, first_view=start)
            known = (replace(rest, views=end) for end in ends if end > start)
            usable = (
                k for k in known if k.fingerprint in names and is_extracted(dataset, k, frames)
            )
            parts.append(next(usable, rest))
            start = parts[-1].views
        return parts

    def view(self, frame: Frame, number: int, inputs: Inputs, stored: list[CueArrays]) -> Sample:
        """Return a frame's view. It does not depend on the run's seed, so all runs share it."""
        name = zlib.crc32(frame.id.encode())
        random = np.random.default_rng([name, number])
        return self.random_views.sample(
            frame, inputs, stored, random, mirrored=(name + number) % 2 == 1
        )

    def empty(self, size: Size) -> CueArrays:
        taps, _, width = self.shape
        rows = max(map(self.rows, self.random_views.sizes(size)))
        return {f"view_{k}": np.zeros((taps, rows, width), np.uint8) for k in self.view_numbers}

    def rows(self, view: Size) -> int:
        """Return the number of rows in the quantised features of a view of this size."""
        patch = self.random_views.preprocessing.patch
        return HEADER_ROWS + self.shape[1] + view[0] * view[1] // patch**2

    def encode_many(self, subjects: Sequence[CueInput]) -> list[CueArrays]:
        device = pick_device(self.device)
        encoder = _frozen_encoder(self.architecture, self.weights, device)
        mean, deviation = torch.tensor(self.normalisation, device=device).view(2, 3, 1, 1)
        results, views, outputs = [self.empty(each.size) for each in subjects], [], {}
        for subject, stored in zip(subjects, results, strict=True):
            assert subject.frame is not None
            for number, output in zip(self.view_numbers, stored.values(), strict=True):
                views.append(self.view(subject.frame, number, _IMAGE, []))
                outputs[id(views[-1])] = output
        for group in group_by_size(views, _BATCH_SIZES.get(device.type)):
            image = (collate(group, _IMAGE, device).image - mean) / deviation
            with mixed_precision(device):
                features = encoder.frozen(image)
            for view, packed in zip(group, quantise(features).cpu().numpy(), strict=True):
                outputs[id(view)][:, : packed.shape[1]] = packed
        return results

    def encode(self, rgb: Rgb) -> CueArrays:
        raise TypeError("Encoder features can only be computed for a data set's frames.")

    def decode(self, stored: CueArrays, size: Size) -> Array:
        raise TypeError("Encoder features are not input channels, so they cannot be decoded.")


def _digest(encoder: PartlyFrozenVit) -> str:
    frozen = nn.ParameterList(each for each in encoder.parameters() if not each.requires_grad)
    return weights_digest(frozen)


@load_once
def _frozen_encoder(
    architecture: VitArchitecture, weights: str, device: torch.device
) -> PartlyFrozenVit:
    """Copy the encoder that is being trained or, on a worker, load its pretrained weights."""
    if weights in _TRAINING_ENCODER:
        encoder = copy.deepcopy(_TRAINING_ENCODER[weights])
    else:
        (encoder := PartlyFrozenVit(architecture, {"I": 3})).load_pretrained()
        if _digest(encoder) != weights:
            raise DepthcueError(
                f"A worker's pretrained weights for {architecture.encoder} differ from those of "
                "this run.",
                "Put the same weights on all machines, or leave out --workers and --scheduler.",
            )
    with mixed_precision(device):
        for layer in encoder.eval().to(device).modules():
            if isinstance(layer, nn.Linear) and torch.is_autocast_enabled(device.type):
                layer.to(torch.get_autocast_dtype(device.type))  # cast once, not in every batch
    return encoder
