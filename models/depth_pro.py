"""Running Depth Pro with a known focal length, which its transformers pipeline would ignore."""

import math
from typing import Any

import torch
from PIL import Image

from ..core.arrays import Depth, Size
from ..core.errors import DepthcueError
from .interface import ModelCard, ModelInput
from .preprocessing import Preprocessing


class _AnyCamera(Preprocessing):
    """Depth Pro corrects for the focal length itself, so no default camera is assumed."""

    def is_calibrated(self, size: Size) -> bool:
        return True


CARD = ModelCard("metres", 10_000, _AnyCamera(0, None, {}, (0, 0)))


@torch.inference_mode()
def predict_metres(pipeline: Any, item: ModelInput) -> Depth:
    """Return H x W metres. The model estimates the focal length if the input has none."""
    processor, size = pipeline.image_processor, item.cropped.shape[:2]
    inputs = processor(Image.fromarray(item.cropped), return_tensors="pt").to(pipeline.device)
    outputs = pipeline.model(**inputs)
    if item.focal:
        degrees = math.degrees(2 * math.atan(size[1] / 2 / item.focal))
        outputs.field_of_view = outputs.predicted_depth.new_tensor([degrees])
    elif outputs.field_of_view is None:
        raise DepthcueError(
            "The focal length is unknown, and this Depth Pro checkpoint has no head to estimate "
            "it.",
            "Pass --focal or --fov, or import the frames with their intrinsics.",
        )
    (result,) = processor.post_process_depth_estimation(outputs, [size])
    return result["predicted_depth"].view(size).float().cpu().numpy()
