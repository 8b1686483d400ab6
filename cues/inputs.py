"""A network's input channels. Cues are resized to full size only on the network's device."""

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
from .storage import default_variant, find_variant

_MANY_CHANNELS = 8


class FrameMap(NamedTuple):
    """A map that covers a frame at any resolution.

    Either `values` is rows x columns x channels, or it holds rows x columns labels that index
    `table`, which is labels x channels.
    """

    values: Tensor
    table: Tensor | None = None


@dataclass(frozen=True)
class Inputs:
    """The inputs of a network: the image, if it is used, followed by the cues."""

    image: bool
    cues: list[Cue]
    live: str = ""  # letters of the cues that the network computes itself

    @classmethod
    def of_dataset(cls, letters: str, dataset: Dataset, preferred: Collection[str] = ()) -> Inputs:
        """Look up letters such as "IRL" in a data set.

        Each cue is the default variant, unless `preferred` has the fingerprint of another one.
        """
        letters = input_letters(letters)
        cues = [
            find_variant(dataset, kind, preferred) or default_variant(dataset, kind)
            for kind in cue_classes(letters.removeprefix("I"))
        ]
        inputs = cls("I" in letters, cues)
        if not inputs.channels:
            raise DepthcueError(
                "No input was named.", "Name the inputs by letter, as in --inputs IR."
            )
        return inputs

    @property
    def layout(self) -> dict[str, int]:
        """The number of channels for each letter, in order and without live cues."""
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
        """Return the image and each decoded cue. `frame` is the size before any resizing."""
        maps = [FrameMap(torch.from_numpy(np.require(image, requirements=("C", "W"))))]
        for cue, form in zip(self.cues, stored, strict=True):
            decoded = cue.decode(form, frame)
            if isinstance(decoded, LabelMap):
                maps.append(FrameMap(*map(torch.from_numpy, decoded)))
            elif decoded.ndim == 3 and decoded.shape[2] == cue.channels:
                maps.append(FrameMap(torch.from_numpy(np.require(decoded, np.float32, ("C", "W")))))
            else:
                raise DepthcueError(
                    f"The `decode` method of cue {cue.letter} returned the shape {decoded.shape}.",
                    f"It must return rows x columns x {cue.channels}.",
                )
        return maps

    def select(self, expanded: Tensor) -> Tensor:
        """Drop the image from B x C x H x W channels if it is not an input."""
        return expanded if self.image else expanded[:, 3:]


def window_view(size: Size, top: float, left: float, window: Size) -> Array:
    """Return the view of a crop at `top` and `left`, of size `window`, in a frame of `size`."""
    scale_y, scale_x = np.divide(window, size)
    centre_y, centre_x = (2 * np.array([top, left]) + window) / size - 1
    return np.array([[scale_x, 0, centre_x], [0, scale_y, centre_y]], np.float32)


class AffineSampler:
    """Samples maps of any resolution on the pixel grid of one view, which has the given `size`.

    A view is a 2 x 3 affine matrix from output to frame coordinates, both from -1 to 1, as in
    `F.affine_grid`. One view therefore crops, rotates and mirrors the image, depth and cues alike.
    """

    def __init__(self, view: Array, size: Size, device: torch.device) -> None:
        rows, columns = ((2 * torch.arange(n, device=device) + 1) / n - 1 for n in size)
        (a, b, c), (d, e, f) = view.tolist()
        self._x = a * columns + (b * rows + c)[:, None]
        self._y = d * columns + (e * rows + f)[:, None]
        self._size, self._device = size, device
        self._nearest: dict[Size, tuple[Tensor, Tensor]] = {}

    def sample(self, maps: Sequence[FrameMap], out: Tensor | None = None) -> Tensor:
        """Sample and concatenate the maps, as float32 height x width x channels."""
        parts = [
            self._bilinear(frame_map.values.to(self._device, non_blocking=True))
            if frame_map.table is None
            else F.embedding(self.nearest(frame_map.values).int(), frame_map.table.to(self._device))
            for frame_map in maps
        ]
        return torch.cat(parts, dim=-1, out=out)

    def nearest(self, values: Tensor) -> Tensor:
        """Sample 2D labels or depth without interpolation. Pixels outside the frame are 0."""
        height, width = values.shape
        if (height, width) not in self._nearest:
            rows, columns = (self._y + 1).mul_(height / 2), (self._x + 1).mul_(width / 2)
            inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
            indices = rows.clamp_(0, height - 1).int() * width + columns.clamp_(0, width - 1).int()
            self._nearest[height, width] = indices.flatten(), ~inside
        indices, outside = self._nearest[height, width]
        flat = values.to(self._device, non_blocking=True).flatten()
        return flat.index_select(0, indices).view(self._size).masked_fill_(outside, 0)

    def _bilinear(self, values: Tensor) -> Tensor:
        height, width, channels = values.shape
        if channels < _MANY_CHANNELS or self._device.type != "cpu":
            grid = torch.stack([self._x, self._y], dim=-1)[None]
            planes = values.permute(2, 0, 1)[None].float()
            return F.grid_sample(planes, grid, "bilinear", "border", False)[0].permute(1, 2, 0)
        # On a CPU, grid_sample loops over channels. embedding_bag interpolates all of them at once.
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
