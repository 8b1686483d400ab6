"""A trained network with its cues: all that it takes to turn an image into metres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from ..core.arrays import Depth, Rgb, Size
from ..core.errors import DepthcueError
from ..cues.base import Stored
from ..cues.inputs import WHOLE_FRAME, Inputs, expand, sampling_grid
from .base import Architecture, DepthNetwork, DepthRange

NEAREST = 1 / 256  # metres; a prediction of 0 would read as "no measurement"
_WIDEST = 16  # times the height


@dataclass(frozen=True, eq=False)
class Model:
    architecture: Architecture
    inputs: Inputs
    depth: DepthRange
    height: int  # at which the network sees a frame
    network: DepthNetwork
    learned_from: list[str]  # scenes, also through its cues
    chosen_on: list[str]  # scenes whose score picked the checkpoint

    def predict(self, rgb: Rgb) -> Depth:
        """Metres for each pixel, assuming the training camera's vertical field of view."""
        if not (isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,)):
            raise DepthcueError(
                "The image is not a uint8 array of height x width x 3.",
                "Read it with depthcue.core.images.read_rgb, or convert it.",
            )
        return self.predict_with(rgb, [cue.encode(rgb) for cue in self.inputs.cues])

    @torch.inference_mode()
    def predict_with(self, rgb: Rgb, stored: Sequence[Stored]) -> Depth:
        """The same, from cues that are already computed."""
        size = working_size((rgb.shape[0], rgb.shape[1]), self.height)
        grid = sampling_grid(WHOLE_FRAME, size, self.network.mean.device)
        inputs = self.inputs.select(expand(self.inputs.layers(rgb, stored, size), grid))
        depth = self.network.eval()(inputs).clamp(NEAREST, self.depth.maximum)
        return np.asarray(F.interpolate(depth, rgb.shape[:2], mode="bilinear")[0, 0].cpu())


def working_size(frame: Size, height: int) -> Size:
    """The frame at that height, with its shape kept. One that is close already stays sharp."""
    if frame[1] > _WIDEST * frame[0]:
        raise DepthcueError(
            f"A {frame[1]}x{frame[0]} image is more than {_WIDEST} times as wide as it is high.",
            "Cut it into parts.",
        )
    if abs(frame[0] - height) <= 0.05 * height:
        return frame
    return height, max(1, round(frame[1] * height / frame[0]))
