"""A trained run in memory: its network, cues and preprocessing."""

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
from ..datasets.leaks import UsedFrames
from .base import NEAREST, Architecture, DepthNetwork, DepthRange, Prediction
from .interface import DepthModel, ModelCard, ModelInput
from .preprocessing import Preprocessing

# The most image pixels in one batch. Upsampling needs about twenty float32 maps of that size.
_MOST_PIXELS = 20_000_000


@dataclass(frozen=True, eq=False)
class Model(DepthModel):
    """A PyTorch depth model that can predict, be fine-tuned and be exported. See `load_model`."""

    architecture: Architecture
    inputs: Inputs
    depth: DepthRange
    preprocessing: Preprocessing
    network: DepthNetwork
    learned_from: UsedFrames  # includes the frames of its cues and its parent run
    chosen_on: UsedFrames  # the validation frames that selected the checkpoint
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
        inputs = self.preprocessing.size_for(self.preprocessing.frame)
        return batch_size_on(self.network.mean.device, inputs=inputs)

    @torch.inference_mode()
    def estimate(self, items: Sequence[ModelInput], flip: bool = False) -> list[Estimate]:
        device, estimates = self.network.mean.device, list[Estimate]()
        for batch in _batches(items):
            size = batch[0].rgb.shape[:2]
            inputs = torch.stack([self._inputs_for(item) for item in batch]).permute(0, 3, 1, 2)
            planes = [torch.from_numpy(item.cropped.transpose(2, 0, 1).copy()) for item in batch]
            focal_ratio = torch.tensor(
                [self.preprocessing.focal_ratio(size, each.focal) for each in batch]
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
        """Run the network and upsample its output. ONNX export traces this method.

        Args:
            inputs: B x C x h x w, at the network's size and not normalised.
            image: B x 3 x H x W, from 0 to 255.
            focal_ratio: Each image's focal length divided by the reference camera's.
            flip: Average with the prediction for the mirrored inputs.

        Returns:
            Depth as B x 1 x H x W, and each image's maximum depth before clamping.
        """
        prediction: Prediction = self.network.eval()(inputs)
        if flip:
            mirrored = self.network(inputs.flip(3))
            sky = None if prediction.sky is None else (prediction.sky + mirrored.sky.flip(3)) / 2
            prediction = Prediction((prediction.depth + mirrored.depth.flip(3)) / 2, sky=sky)
        focal_ratio = focal_ratio.view(-1, 1, 1, 1)
        depth, farthest = (
            prediction.depth * focal_ratio,
            self.depth.maximum * focal_ratio.clamp(min=1),
        )
        # Limits in metres do not apply to relative depth.
        clamps_depth = self.architecture.clamps_depth and self.depth.is_metric
        clamped = (depth.minimum(farthest) if clamps_depth else depth).clamp(min=NEAREST)
        upsampled = self.architecture.postprocess(
            Prediction(clamped, sky=prediction.sky), image, farthest
        )
        return upsampled, depth.amax((1, 2, 3))

    def _inputs_for(self, item: ModelInput) -> Tensor:
        """Return the image and the cues at the network's size, as height x width x channels."""
        frame = item.rgb.shape[0], item.rgb.shape[1]
        window, size = item.window or Window.whole(frame), self.preprocessing.size_for(frame)
        rows, columns = (max(1, round(n * size[k] / frame[k])) for k, n in enumerate(window[2:]))
        view = window_view(frame, *window[:2], window[2:])
        cues = encode_cues(self.inputs.cues, item.rgb) if item.cues is None else item.cues
        layers = self.inputs.decode_maps(self.preprocessing.resized(item.rgb, size), cues, frame)
        return AffineSampler(view, (rows, columns), self.network.mean.device).sample(layers)


def _batches(items: Sequence[ModelInput]) -> Iterator[Sequence[ModelInput]]:
    """Group consecutive inputs of the same size and window, up to a limit on their pixels."""
    for (size, _), batch in groupby(items, lambda item: (item.rgb.shape[:2], item.window)):
        yield from batched(batch, max(1, _MOST_PIXELS // (size[0] * size[1])), strict=False)
