"""A trained network with its cues: all that it takes to turn an image into metres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Depth, Estimate, Rgb
from ..core.errors import DepthcueError
from ..core.geometry import Window
from ..cues.base import Stored, encode_cues
from ..cues.inputs import Inputs, Sampler, window_view
from .base import NEAREST, Architecture, DepthNetwork, DepthRange, Prediction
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
        window = window or Window.whole(frame)
        device = self.network.mean.device
        size = self.optics.size_for(frame)
        seen = tuple(max(1, round(n * size[k] / frame[k])) for k, n in enumerate(window[2:]))
        sampler = Sampler(window_view(frame, *window[:2], window[2:]), (seen[0], seen[1]), device)
        channels = sampler.expand(self.inputs.layers(self.optics.resized(rgb, size), stored, frame))
        inputs = self.inputs.select(channels.permute(2, 0, 1)[None])
        image = torch.from_numpy(window.of(rgb).transpose(2, 0, 1).copy()).to(device)[None].float()
        depth, peak = self.depth_of(inputs, image, self.optics.zoom(frame, focal), flip)
        return Estimate(depth[0, 0].cpu().numpy(), peak.item())

    def depth_of(
        self, inputs: Tensor, image: Tensor, zoom: float = 1, flip: bool = False
    ) -> tuple[Tensor, Tensor]:
        """From the network's inputs to depth at the image's size, and its peak before clamping."""
        found: Prediction = self.network.eval()(inputs)
        if flip:
            other = self.network(inputs.flip(3))
            sky = None if found.sky is None else (found.sky + other.sky.flip(3)) / 2
            found = Prediction((found.depth + other.depth.flip(3)) / 2, sky=sky)
        depth, farthest = found.depth * zoom, self.depth.maximum * max(1, zoom)
        # Limits in metres do not apply to relative depth.
        has_ceiling = self.architecture.has_ceiling and self.depth.is_metric
        clamped = Prediction(depth.clamp(NEAREST, farthest if has_ceiling else None), sky=found.sky)
        return self.architecture.finished(clamped, image, farthest), depth.max()
