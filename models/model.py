"""A trained network with its cues: all that it takes to turn an image into metres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from ..core.arrays import Depth, Estimate, Rgb
from ..core.errors import DepthcueError
from ..core.geometry import Window
from ..cues.base import Stored, encode_cues
from ..cues.inputs import Inputs, Sampler, window_view
from .base import NEAREST, Architecture, DepthNetwork, DepthRange
from .optics import Optics


@dataclass(frozen=True, eq=False)
class Model:
    architecture: Architecture
    inputs: Inputs
    depth: DepthRange
    optics: Optics
    network: DepthNetwork
    learned_from: list[str]  # scenes, also through its cues and the run that it started from
    chosen_on: list[str]  # scenes whose score picked the checkpoint
    unfinished_at: int | None = None  # the step of the checkpoint, if its run has not finished

    def predict(self, rgb: Rgb, focal: float | None = None, flip: bool = False) -> Depth:
        """Metres for each pixel, or relative depth unless `depth.is_metric`.

        `focal` is in pixels; without it, see `Optics.assumed_focal`.
        """
        is_rgb = isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,)
        if not (is_rgb and rgb.size):
            raise DepthcueError(
                "The image is not a uint8 array of height x width x 3.",
                "Read it with depthcue.core.images.read_rgb, or convert it.",
            )
        return self.estimate(rgb, encode_cues(self.inputs.cues, rgb), focal, flip).depth

    @property
    def ceiling(self) -> float:
        """Predictions are clamped to it. Limits in metres do not apply to relative depth."""
        return self.depth.maximum if self.depth.is_metric else torch.finfo(torch.float16).max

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
        size = self.optics.size_for(frame)
        seen = max(1, round(height * size[0] / frame[0])), max(1, round(width * size[1] / frame[1]))
        sampler = Sampler(
            window_view(frame, top, left, (height, width)), seen, self.network.mean.device
        )
        channels = sampler.expand(self.inputs.layers(self.optics.resized(rgb, size), stored, frame))
        inputs = self.inputs.select(channels.permute(2, 0, 1)[None])
        depth = self.network.eval()(inputs).depth
        if flip:
            depth = (depth + self.network(inputs.flip(3)).depth.flip(3)) / 2
        zoom = self.optics.zoom(frame, focal)
        metres = (depth * zoom).clamp(NEAREST, self.ceiling * max(1, zoom))
        whole = F.interpolate(metres, (height, width), mode="bilinear")[0, 0]
        return Estimate(np.asarray(whole.cpu()), depth.max().item() * zoom)
