"""The channels that a model sees. They stay small until they are on the model's device."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.arrays import Array, Rgb, Size
from ..core.errors import DepthcueError
from ..datasets import Dataset
from .base import Cue, CueArrays, LabelMap
from .catalogue import cue_classes, input_letters
from .storage import default_variant, variants

_MANY_CHANNELS = 8


class FrameMap(NamedTuple):
    """A map that spans the frame: rows x columns x channels, or labels with their table."""

    values: Tensor
    table: Tensor | None = None


@dataclass(frozen=True)
class Inputs:
    """The image, if it is used, and then the cues."""

    image: bool
    cues: list[Cue]
    live: str = ""  # the letters of further cues, which the network computes for itself

    @classmethod
    def of_dataset(cls, letters: str, dataset: Dataset, preferred: Collection[str] = ()) -> Inputs:
        """Letters such as "IRL", with each cue as last extracted, or as `preferred` names it."""
        letters, cues = input_letters(letters), []
        for kind in cue_classes(letters.removeprefix("I")):
            named = (
                [cue for cue in variants(dataset, kind) if cue.fingerprint in preferred]
                if preferred
                else []
            )
            cues.append(named[0] if named else default_variant(dataset, kind))
        inputs = cls("I" in letters, cues)
        if not inputs.channels:
            raise DepthcueError("No input is named.", "Name them by letter, as in --inputs IR.")
        return inputs

    @property
    def layout(self) -> dict[str, int]:
        """How many channels each letter has that is read, in order."""
        return ({"I": 3} if self.image else {}) | {cue.letter: cue.channels for cue in self.cues}

    @property
    def letters(self) -> str:
        return input_letters("".join(self.layout) + self.live)

    @property
    def label(self) -> str:
        is_oracle = any(cue.is_oracle for cue in self.cues)
        return self.letters + " (live)" * bool(self.live) + " (oracle)" * is_oracle

    @property
    def channels(self) -> int:
        return sum(self.layout.values())

    def decode_maps(self, image: Rgb, stored: Sequence[CueArrays], frame: Size) -> list[FrameMap]:
        """The image, which may be resized, then each cue of that frame at its own resolution."""
        layers = [FrameMap(torch.from_numpy(np.require(image, requirements=("C", "W"))))]
        for cue, form in zip(self.cues, stored, strict=True):
            decoded = cue.decode(form, frame)
            if isinstance(decoded, LabelMap):
                layers.append(FrameMap(*map(torch.from_numpy, decoded)))
            elif decoded.ndim == 3 and decoded.shape[2] == cue.channels:
                layers.append(
                    FrameMap(torch.from_numpy(np.require(decoded, np.float32, ("C", "W"))))
                )
            else:
                raise DepthcueError(
                    f"Cue {cue.letter} decodes to the shape {decoded.shape}.",
                    f"Let it give rows x columns x {cue.channels}.",
                )
        return layers

    def select(self, expanded: Tensor) -> Tensor:
        """From the image and the cues, the channels that the model is to see."""
        return expanded if self.image else expanded[:, 3:]


def window_view(size: Size, top: float, left: float, window: Size) -> Array:
    """The view of a window in a frame of that size."""
    scale_y, scale_x = np.divide(window, size)
    centre_y, centre_x = (2 * np.array([top, left]) + window) / size - 1
    return np.array([[scale_x, 0, centre_x], [0, scale_y, centre_y]], np.float32)


class AffineSampler:
    """Reads layers of any resolution at the pixels of one view.

    A view is an affine map from the output to the frame, both running from -1 to 1. It knows no
    resolution, so one view crops, turns and mirrors the image, depth and every cue alike.
    """

    def __init__(self, view: Array, size: Size, device: torch.device) -> None:
        rows, columns = ((2 * torch.arange(n, device=device) + 1) / n - 1 for n in size)
        (a, b, c), (d, e, f) = view.tolist()
        self._x = a * columns + (b * rows + c)[:, None]
        self._y = d * columns + (e * rows + f)[:, None]
        self._size, self._device = size, device
        self._nearest: dict[Size, tuple[Tensor, Tensor]] = {}

    def sample(self, layers: Sequence[FrameMap], out: Tensor | None = None) -> Tensor:
        """The layers side by side: float32, height x width x channels."""
        parts = [
            self._blended(layer.values.to(self._device, non_blocking=True))
            if layer.table is None
            else F.embedding(self.nearest(layer.values).int(), layer.table.to(self._device))
            for layer in layers
        ]
        return torch.cat(parts, dim=-1, out=out)

    def nearest(self, values: Tensor) -> Tensor:
        """For labels and depth, which must not be blended. Outside the frame they are 0."""
        height, width = values.shape
        if (height, width) not in self._nearest:
            rows, columns = (self._y + 1).mul_(height / 2), (self._x + 1).mul_(width / 2)
            inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
            places = rows.clamp_(0, height - 1).int() * width + columns.clamp_(0, width - 1).int()
            self._nearest[height, width] = places.flatten(), ~inside
        places, outside = self._nearest[height, width]
        flat = values.to(self._device, non_blocking=True).flatten()
        return flat.index_select(0, places).view(self._size).masked_fill_(outside, 0)

    def _blended(self, values: Tensor) -> Tensor:
        height, width, channels = values.shape
        if channels < _MANY_CHANNELS or self._device.type != "cpu":
            grid = torch.stack([self._x, self._y], dim=-1)[None]
            planes = values.permute(2, 0, 1)[None].float()
            return F.grid_sample(planes, grid, "bilinear", "border", False)[0].permute(1, 2, 0)
        # On a CPU, grid_sample goes channel by channel. A weighted sum of rows takes all at once.
        rows = ((self._y + 1) * (height / 2) - 0.5).clamp_(0, height - 1).flatten()
        columns = ((self._x + 1) * (width / 2) - 0.5).clamp_(0, width - 1).flatten()
        down, right = rows.frac(), columns.frac()
        first = rows.int() * (width + 1) + columns.int()
        corners = torch.stack([first, first + 1, first + width + 1, first + width + 2], dim=1)
        up, left = 1 - down, 1 - right
        weights = torch.stack([up * left, up * right, down * left, down * right], dim=1)
        padded = F.pad(values.float(), (0, 0, 0, 1, 0, 1)).flatten(0, 1)
        sums = F.embedding_bag(corners, padded, mode="sum", per_sample_weights=weights)
        return sums.unflatten(0, self._size)
