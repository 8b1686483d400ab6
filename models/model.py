"""A trained network with its cues: all that it takes to turn an image into metres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from ..core.arrays import Depth, Estimate, Rgb, Size
from ..core.errors import DepthcueError
from ..core.geometry import Window
from ..cues.base import Stored, encode_cues
from ..cues.inputs import Inputs, Sampler, window_view
from .base import NEAREST, Architecture, DepthNetwork, DepthRange

_WIDEST = 16  # times the height


@dataclass(frozen=True)
class Optics:
    """The scale at which a network sees frames, and the lenses that it learned from."""

    height: int  # frames are resized to it
    focal: float | None  # in pixels at that height: the one for which the network gives metres
    cameras: dict[str, float]  # the training frames' own focal lengths, by "WIDTHxHEIGHT"
    frame: Size  # the commonest size among them

    def assumed_focal(self, size: Size) -> float | None:
        """That of a training camera of this size, or else the same vertical field of view."""
        scaled = self.focal and self.focal * size[0] / working_size(size, self.height)[0]
        return self.cameras.get(f"{size[1]}x{size[0]}", scaled)

    def zoom(self, size: Size, focal: float | None) -> float:
        """What turns the network's metres into those of a frame with that focal length."""
        focal = focal or self.assumed_focal(size)
        if not (focal and self.focal):
            return 1.0
        return focal * working_size(size, self.height)[0] / size[0] / self.focal


@dataclass(frozen=True, eq=False)
class Model:
    architecture: Architecture
    inputs: Inputs
    depth: DepthRange
    optics: Optics
    network: DepthNetwork
    learned_from: list[str]  # scenes, also through its cues and the run that it started from
    chosen_on: list[str]  # scenes whose score picked the checkpoint

    def predict(self, rgb: Rgb, focal: float | None = None, flip: bool = False) -> Depth:
        """Metres for each pixel. `focal` is in pixels; without it, see `Optics.assumed_focal`."""
        is_rgb = isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,)
        if not (is_rgb and rgb.size):
            raise DepthcueError(
                "The image is not a uint8 array of height x width x 3.",
                "Read it with depthcue.core.images.read_rgb, or convert it.",
            )
        return self.estimate(rgb, encode_cues(self.inputs.cues, rgb), focal, flip).depth

    @torch.inference_mode()
    def estimate(
        self,
        rgb: Rgb,
        stored: Sequence[Stored],
        focal: float | None = None,
        flip: bool = False,
        window: Window | None = None,
    ) -> Estimate:
        """From cues that are already computed; of a window, if the network is to see no more."""
        frame = rgb.shape[0], rgb.shape[1]
        top, left, height, width = window or Window.whole(frame)
        size = working_size(frame, self.optics.height)
        seen = max(1, round(height * size[0] / frame[0])), max(1, round(width * size[1] / frame[1]))
        sampler = Sampler(
            window_view(frame, top, left, (height, width)), seen, self.network.mean.device
        )
        channels = sampler.expand(self.inputs.layers(rgb, stored, size))
        inputs = self.inputs.select(channels.permute(2, 0, 1)[None])
        depth = self.network.eval()(inputs).depth
        if flip:
            depth = (depth + self.network(inputs.flip(3)).depth.flip(3)) / 2
        zoom = self.optics.zoom(frame, focal)
        metres = (depth * zoom).clamp(NEAREST, self.depth.maximum * max(1, zoom))
        whole = F.interpolate(metres, (height, width), mode="bilinear")[0, 0]
        return Estimate(np.asarray(whole.cpu()), depth.max().item() * zoom)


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
