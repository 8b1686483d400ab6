"""Running a transformers depth model unchanged, with its own pre- and post-processing."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
from PIL import Image

from ..core.arrays import Depth, Estimate
from ..core.devices import batch_size_on, pick_device
from ..core.images import resize
from ..core.pretrained import load_weights, using_transformers
from ..datasets.leaks import UsedFrames
from . import depth_pro
from .architectures.transformers import depth_config, gives_metres
from .interface import DepthModel, ModelCard, ModelInput, mirror_averaged
from .preprocessing import Preprocessing

_RELATIVE_MAXIMUM = 100  # relative depth runs from 1 to this


class TransformersModel(DepthModel):
    """A depth model from the Hugging Face Hub or a local folder."""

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
        return ModelCard("relative disparity", _RELATIVE_MAXIMUM, no_camera)

    def seen_frames(self) -> tuple[UsedFrames, UsedFrames]:
        return UsedFrames(), UsedFrames()

    @property
    def batch_size(self) -> int:
        return batch_size_on(self._device)

    def estimate(self, items: Sequence[ModelInput], flip: bool = False) -> list[Estimate]:
        maps = self._maps(items)
        if flip:
            mirrored = self._maps([ModelInput(item.cropped[:, ::-1], item.focal) for item in items])
            maps = list(map(mirror_averaged, maps, mirrored, strict=True))
        depths = maps if self.card.is_metric else map(_relative_depth, maps)
        return [Estimate(depth, float(depth.max())) for depth in depths]

    def _maps(self, items: Sequence[ModelInput]) -> list[Depth]:
        if self._config.model_type == "depth_pro":
            return [depth_pro.predict_metres(self._pipeline, item) for item in items]
        maps = []
        for size, images in groupby((item.cropped for item in items), lambda rgb: rgb.shape[:2]):
            batch = [Image.fromarray(rgb) for rgb in images]
            for output in self._pipeline(batch, batch_size=len(batch)):
                maps.append(resize(output["predicted_depth"].squeeze().float().cpu().numpy(), size))
        return maps


def _relative_depth(disparity: Depth) -> Depth:
    """Convert disparity to depth from 1 to 100, by a mapping that an alignment can undo."""
    share = disparity.clip(0) / (disparity.max().clip(0) or 1)
    return np.asarray(_RELATIVE_MAXIMUM / (1 + (_RELATIVE_MAXIMUM - 1) * share), np.float32)
