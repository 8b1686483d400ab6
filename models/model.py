"""A trained network with its cues: all that it takes to turn an image into metres."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, groupby

import torch
from torch import Tensor

from ..core.arrays import Estimate
from ..core.devices import batch_size_on
from ..core.geometry import Window
from ..cues.base import Cue, encode_cues
from ..cues.inputs import AffineSampler, Inputs, window_view
from ..datasets.splitting.leaks import UsedFrames
from .base import NEAREST, Architecture, DepthNetwork, DepthRange, Prediction
from .interface import DepthModel, ModelCard, ModelInput
from .preprocessing import Preprocessing

# Of the images in one batch. Enlarging their depth holds some twenty float32 maps of that size.
_MOST_PIXELS = 20_000_000


@dataclass(frozen=True, eq=False)
class Model(DepthModel):
    architecture: Architecture
    inputs: Inputs
    depth: DepthRange
    preprocessing: Preprocessing
    network: DepthNetwork
    learned_from: UsedFrames  # also through its cues and the run that it started from
    chosen_on: UsedFrames  # the frames whose score picked the checkpoint
    unfinished_at: int | None = None  # the step of the checkpoint, if its run has not finished

    @property
    def card(self) -> ModelCard:
        return ModelCard(
            "metres" if self.depth.is_metric else "relative depth",
            self.depth.maximum,
            self.preprocessing,
            self.inputs.label,
            self.unfinished_at,
        )

    def seen_frames(self) -> tuple[UsedFrames, UsedFrames]:
        return self.learned_from, self.chosen_on

    @property
    def cues(self) -> list[Cue]:
        return self.inputs.cues

    @property
    def batch_size(self) -> int:
        return batch_size_on(self.network.mean.device)

    @torch.inference_mode()
    def estimate(self, shots: Sequence[ModelInput], flip: bool = False) -> list[Estimate]:
        device, estimates = self.network.mean.device, list[Estimate]()
        for alike in _batches(shots):
            size = alike[0].rgb.shape[:2]
            inputs = torch.stack([self._inputs_for(shot) for shot in alike]).permute(0, 3, 1, 2)
            planes = [torch.from_numpy(shot.cropped.transpose(2, 0, 1).copy()) for shot in alike]
            focal_ratio = torch.tensor(
                [self.preprocessing.focal_ratio(size, each.focal) for each in alike]
            ).to(device)
            depths, peaks = self.predict_tensors(
                self.inputs.select(inputs),
                torch.stack(planes).to(device).float(),
                focal_ratio,
                flip,
            )
            estimates += map(Estimate, depths[:, 0].cpu().numpy(), peaks.tolist(), strict=True)
        return estimates

    def predict_tensors(
        self, inputs: Tensor, image: Tensor, focal_ratio: Tensor, flip: bool = False
    ) -> tuple[Tensor, Tensor]:
        """From the network's inputs to depth at the images' size, and its peaks before clamping.

        `image` is B x 3 x H x W, from 0 to 255, and `focal_ratio` has a value for each image.
        """
        found: Prediction = self.network.eval()(inputs)
        if flip:
            other = self.network(inputs.flip(3))
            sky = None if found.sky is None else (found.sky + other.sky.flip(3)) / 2
            found = Prediction((found.depth + other.depth.flip(3)) / 2, sky=sky)
        focal_ratio = focal_ratio.view(-1, 1, 1, 1)
        depth, farthest = found.depth * focal_ratio, self.depth.maximum * focal_ratio.clamp(min=1)
        # Limits in metres do not apply to relative depth.
        clamps_depth = self.architecture.clamps_depth and self.depth.is_metric
        clamped = (depth.minimum(farthest) if clamps_depth else depth).clamp(min=NEAREST)
        finished = self.architecture.postprocess(
            Prediction(clamped, sky=found.sky), image, farthest
        )
        return finished, depth.amax((1, 2, 3))

    def _inputs_for(self, shot: ModelInput) -> Tensor:
        """The image and the cues at the network's size: height x width x channels."""
        frame = shot.rgb.shape[0], shot.rgb.shape[1]
        window, size = shot.window or Window.whole(frame), self.preprocessing.size_for(frame)
        rows, columns = (max(1, round(n * size[k] / frame[k])) for k, n in enumerate(window[2:]))
        view = window_view(frame, *window[:2], window[2:])
        cues = encode_cues(self.inputs.cues, shot.rgb) if shot.cues is None else shot.cues
        layers = self.inputs.decode_maps(self.preprocessing.resized(shot.rgb, size), cues, frame)
        return AffineSampler(view, (rows, columns), self.network.mean.device).sample(layers)


def _batches(shots: Sequence[ModelInput]) -> Iterator[Sequence[ModelInput]]:
    """Neighbours of one size and window, but no more large photos than a GPU has room for."""
    for (size, _), alike in groupby(shots, lambda shot: (shot.rgb.shape[:2], shot.window)):
        yield from batched(alike, max(1, _MOST_PIXELS // (size[0] * size[1])), strict=False)
