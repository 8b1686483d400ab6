"""A depth model from transformers, used as released: with its own steps before and after."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
from PIL import Image

from ..core.arrays import Depth, Estimate
from ..core.devices import batch_size_on, pick_device
from ..core.images import resize
from ..core.pretrained import load_weights, using_transformers
from ..datasets.splitting.leaks import UsedFrames
from . import depth_pro
from .architectures.transformers import depth_config, gives_metres
from .interface import DepthModel, ModelCard, ModelInput, mirror_averaged
from .preprocessing import Preprocessing

_SPAN = 100  # relative depth runs from 1 to this


class TransformersModel(DepthModel):
    def __init__(self, name: str, device: str | None = None) -> None:
        with using_transformers(
            name, "name a run, an ONNX file or a folder that holds the model"
        ) as library:
            self._config = depth_config(library, name)
            processor = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            network = load_weights(library.AutoModelForDepthEstimation, name)
        self._device = pick_device(device)
        self._pipeline = library.pipeline(
            "depth-estimation", network, image_processor=processor, device=self._device
        )

    @cached_property
    def card(self) -> ModelCard:
        no_camera = Preprocessing(0, None, {}, (0, 0))
        if self._config.model_type == "depth_pro":
            return depth_pro.CARD
        if gives_metres(self._config):
            return ModelCard("metres", getattr(self._config, "max_depth", 10_000), no_camera)
        return ModelCard("relative disparity", _SPAN, no_camera)

    def seen_frames(self) -> tuple[UsedFrames, UsedFrames]:
        return UsedFrames(), UsedFrames()

    @property
    def batch_size(self) -> int:
        return batch_size_on(self._device)

    def estimate(self, shots: Sequence[ModelInput], flip: bool = False) -> list[Estimate]:
        maps = self._maps(shots)
        if flip:
            mirrored = self._maps([ModelInput(shot.cropped[:, ::-1], shot.focal) for shot in shots])
            maps = list(map(mirror_averaged, maps, mirrored, strict=True))
        depths = maps if self.card.is_metric else map(_relative_depth, maps)
        return [Estimate(depth, float(depth.max())) for depth in depths]

    def _maps(self, shots: Sequence[ModelInput]) -> list[Depth]:
        if self._config.model_type == "depth_pro":
            return [depth_pro.metres(self._pipeline, shot) for shot in shots]
        maps = []
        for size, alike in groupby((shot.cropped for shot in shots), lambda rgb: rgb.shape[:2]):
            batch = [Image.fromarray(rgb) for rgb in alike]
            for found in self._pipeline(batch, batch_size=len(batch)):
                maps.append(resize(found["predicted_depth"].squeeze().float().cpu().numpy(), size))
        return maps


def _relative_depth(disparity: Depth) -> Depth:
    """Its inverse is linear in the disparity, so that nothing is lost for a later alignment."""
    share = disparity.clip(0) / (disparity.max().clip(0) or 1)
    return np.asarray(_SPAN / (1 + (_SPAN - 1) * share), np.float32)
