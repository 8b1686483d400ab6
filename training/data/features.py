"""The frozen part of an encoder, run once for each of a few views of a frame, and stored.

It is extracted and kept as a cue is, so it is shared out over workers, resumes and is verified.
"""

import copy
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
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
from ...datasets import Frame
from ...models.base import Normaliser
from ...models.layers.vit import PartlyFrozenVit, VitArchitecture
from .quantisation import HEADER_ROWS, quantise
from .samples import Sample, collate, group_by_size
from .views import RandomViews

_IMAGE = Inputs(True, [])
_AT_ONCE = {"cpu": 4}  # views; a GPU takes all that it is given
_OWN: dict[str, PartlyFrozenVit] = {}  # by digest, the encoder of this process's run


@dataclass(frozen=True)
class EncoderFeatures(Cue):
    """Stored as a byte a value, `view_0` to `view_N`, each taps x tokens x width."""

    letter = name = "encoder"
    version = 1
    channels = 0
    runs_network = True

    weights: str  # the digest of the frozen ones
    views: int
    shape: tuple[int, int, int]  # taps, tokens that are no patches, and width
    normalisation: tuple[float, ...]  # the image's means, then its deviations
    viewer: RandomViews = field(kw_only=True)
    architecture: VitArchitecture = field(kw_only=True)

    @classmethod
    def of(
        cls, encoder: PartlyFrozenVit, network: Normaliser, viewer: RandomViews, views: int
    ) -> EncoderFeatures:
        _OWN.clear()
        _OWN[weights := _digest(encoder)] = encoder
        shape = len(encoder.frozen_taps), 1, encoder.widths[0]
        normalisation = (
            *network.mean[:3].ravel().tolist(),
            *network.deviation[:3].ravel().tolist(),
        )
        return cls(
            weights, views, shape, normalisation, viewer=viewer, architecture=encoder.settings
        )

    @property
    def settings(self) -> dict[str, Any]:
        preprocessing = self.viewer.preprocessing
        resizing = {
            "height": preprocessing.height * (not preprocessing.patches),
            "patches": preprocessing.patches,
        }
        return super().settings | resizing | asdict(self.viewer.settings)

    def view(self, frame: Frame, number: int, inputs: Inputs, stored: list[CueArrays]) -> Sample:
        """It follows from the frame and the number alone, so runs of any seed share it."""
        name = zlib.crc32(frame.id.encode())
        random = np.random.default_rng([name, number])
        return self.viewer.sample(frame, inputs, stored, random, mirrored=(name + number) % 2 == 1)

    def empty(self, size: Size) -> CueArrays:
        taps, _, width = self.shape
        rows = max(map(self.rows, self.viewer.sizes(size)))
        return {f"view_{k}": np.zeros((taps, rows, width), np.uint8) for k in range(self.views)}

    def rows(self, view: Size) -> int:
        """That the packed features of such a view have."""
        patch = self.viewer.preprocessing.patch
        return HEADER_ROWS + self.shape[1] + view[0] * view[1] // patch**2

    def encode_many(self, subjects: Sequence[CueInput]) -> list[CueArrays]:
        device = pick_device(self.device)
        encoder = _frozen_encoder(self.architecture, self.weights, device)
        mean, deviation = torch.tensor(self.normalisation, device=device).view(2, 3, 1, 1)
        results, views, places = [self.empty(each.size) for each in subjects], [], {}
        for subject, stored in zip(subjects, results, strict=True):
            assert subject.frame is not None
            for number, place in enumerate(stored.values()):
                views.append(self.view(subject.frame, number, _IMAGE, []))
                places[id(views[-1])] = place
        for some in group_by_size(views, _AT_ONCE.get(device.type)):
            image = (collate(some, _IMAGE, device).image - mean) / deviation
            with mixed_precision(device):
                features = encoder.frozen(image)
            for view, packed in zip(some, quantise(features).cpu().numpy(), strict=True):
                places[id(view)][:, : packed.shape[1]] = packed
        return results

    def encode(self, rgb: Rgb) -> CueArrays:
        raise TypeError("Views are made of a data set's frames.")

    def decode(self, stored: CueArrays, size: Size) -> Array:
        raise TypeError("They are the encoder's own, and no input channels.")


def _digest(encoder: PartlyFrozenVit) -> str:
    frozen = nn.ParameterList(each for each in encoder.parameters() if not each.requires_grad)
    return weights_digest(frozen)


@load_once
def _frozen_encoder(
    architecture: VitArchitecture, weights: str, device: torch.device
) -> PartlyFrozenVit:
    """This process's own, or on a worker, the published one."""
    if weights in _OWN:
        encoder = copy.deepcopy(_OWN[weights])
    else:
        (encoder := PartlyFrozenVit(architecture, {"I": 3})).load_pretrained()
        if _digest(encoder) != weights:
            raise DepthcueError(
                f"A worker has other weights of {architecture.encoder} than this run.",
                "Give all machines the same file, or leave out --workers and --scheduler.",
            )
    with mixed_precision(device):
        for layer in encoder.eval().to(device).modules():
            if isinstance(layer, nn.Linear) and torch.is_autocast_enabled(device.type):
                layer.to(torch.get_autocast_dtype(device.type))  # once, and not for every batch
    return encoder
