"""The channels that a model sees. They stay small until they are on the model's device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.arrays import Array, Rgb, Size
from ..core.errors import DepthcueError
from ..core.images import resize
from ..datasets import Dataset
from .base import Cue, Stored
from .catalogue import cue_kinds
from .storage import default_variant

WHOLE_FRAME = np.array([[1, 0, 0], [0, 1, 0]], np.float32)


@dataclass(frozen=True)
class Inputs:
    """The image, if it is used, and then the cues."""

    image: bool
    cues: list[Cue]

    @classmethod
    def of_dataset(cls, letters: str, dataset: Dataset) -> "Inputs":
        """Letters such as "IRL", with each cue as it was last extracted for the data set."""
        kinds = cue_kinds(letters.upper().replace("I", ""))
        inputs = cls("I" in letters.upper(), [default_variant(dataset, kind) for kind in kinds])
        if not inputs.channels:
            raise DepthcueError("No input is named.", "Name them by letter, as in --inputs IR.")
        return inputs

    @property
    def letters(self) -> str:
        return "I" * self.image + "".join(cue.letter for cue in self.cues)

    @property
    def channels(self) -> int:
        return 3 * self.image + sum(cue.channels for cue in self.cues)

    def layers(self, rgb: Rgb, stored: Sequence[Stored], size: Size) -> list[Tensor]:
        """The image at `size`, then each cue at its own resolution. Each spans the whole frame."""
        frame_size = rgb.shape[0], rgb.shape[1]
        cues = [cue.decode(form, frame_size) for cue, form in zip(self.cues, stored, strict=True)]
        return [torch.from_numpy(layer) for layer in (resize(rgb, size), *cues)]

    def select(self, expanded: Tensor) -> Tensor:
        """From the image and the cues, the channels that the model is to see."""
        return expanded if self.image else expanded[:, 3:]


def sampling_grid(view: Array | Tensor, size: Size, device: torch.device) -> Tensor:
    """Where in the frame each output pixel lies.

    `view` is an affine map from the output to the frame, both running from -1 to 1. It knows no
    resolution, so one view crops and mirrors the image, depth and every cue alike.
    """
    affine = torch.as_tensor(view, device=device)[None]
    return F.affine_grid(affine, [1, 1, *size], align_corners=False)


def expand(layers: Sequence[Tensor], grid: Tensor, mode: str = "bilinear") -> Tensor:
    """The layers at the grid's points, as one float32 tensor, 1 x channels x height x width."""
    planes = (layer.to(grid.device, non_blocking=True).permute(2, 0, 1)[None] for layer in layers)
    sampled = [F.grid_sample(p.float(), grid, mode, "border", align_corners=False) for p in planes]
    return torch.cat(sampled, dim=1)
