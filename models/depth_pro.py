"""Depth Pro needs a focal length for its metres. Its pipeline would always estimate one."""

import math
from typing import Any

import torch
from PIL import Image

from ..core.arrays import Depth, Size
from ..core.errors import DepthcueError
from .interface import ModelCard, ModelInput
from .preprocessing import Preprocessing


class _AnyCamera(Preprocessing):
    """The model corrects for a known focal length itself, and none is assumed for it."""

    def is_calibrated(self, size: Size) -> bool:
        return True


CARD = ModelCard("metres", 10_000, _AnyCamera(0, None, {}, (0, 0)))


@torch.inference_mode()
def metres(pipeline: Any, shot: ModelInput) -> Depth:
    """Of the shot's window, by its focal length, or else by the model's estimate of that."""
    processor, size = pipeline.image_processor, shot.cropped.shape[:2]
    inputs = processor(Image.fromarray(shot.cropped), return_tensors="pt").to(pipeline.device)
    outputs = pipeline.model(**inputs)
    if shot.focal:
        degrees = math.degrees(2 * math.atan(size[1] / 2 / shot.focal))
        outputs.field_of_view = outputs.predicted_depth.new_tensor([degrees])
    elif outputs.field_of_view is None:
        raise DepthcueError(
            "The focal length is unknown, and this Depth Pro lacks the part that estimates it.",
            "Give --focal or --fov, or import the frames with their intrinsics.",
        )
    (found,) = processor.post_process_depth_estimation(outputs, [size])
    return found["predicted_depth"].view(size).float().cpu().numpy()
