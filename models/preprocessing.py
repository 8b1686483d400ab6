"""How images are resized for a network, and how its depth is corrected for focal length."""

import json
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from ..core.arrays import Rgb, Size
from ..core.errors import DepthcueError
from ..core.images import resize
from ..core.pretrained import using_transformers

_WIDEST = 16  # times the height


@dataclass(frozen=True)
class Preprocessing:
    """A model's input size and cameras. Sizes are (height, width), and focal lengths are in pixels.

    Images are resized to `height` unless `processor` or `patches` is set. The network predicts
    metres for one reference focal length, and `focal_ratio` converts them for other cameras.
    """

    height: int
    focal: float | None  # the reference focal length, in pixels of the resized image
    cameras: dict[str, float]  # the training cameras' focal lengths, by "WIDTHxHEIGHT"
    frame: Size  # the most common size of the training frames
    usual_focal: float | None = None  # the training frames' median focal length after resizing
    processor: str | None = None  # a transformers image processor, as JSON
    patches: int | None = None  # resize to about this many patches, keeping the aspect ratio
    # Image sizes that were trained on without intrinsics. Their depth is not corrected.
    uncalibrated: list[str] = field(default_factory=list)
    patch: int = 1  # a patch's side, in pixels

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Preprocessing:
        """Rebuild it from the JSON data in a run or an ONNX file."""
        return replace(cls(**saved), frame=tuple(saved["frame"]))

    def is_calibrated(self, size: Size) -> bool:
        """Whether depth can be corrected for the focal length of a frame of that size."""
        return self.focal is not None and f"{size[1]}x{size[0]}" not in self.uncalibrated

    @staticmethod
    def refuse_too_wide(frame: Size) -> None:
        if frame[1] > _WIDEST * frame[0]:
            raise DepthcueError(
                f"The image is {frame[1]}x{frame[0]}, which is over {_WIDEST} times as wide as it "
                "is high.",
                "Cut it into narrower parts, and predict each of them.",
            )

    def size_for(self, frame: Size) -> Size:
        """Return the network's input size for an image of size `frame`."""
        self.refuse_too_wide(frame)
        if self.processor:
            return _processed_size(self.processor, frame)
        rows, columns = self.sides_for(np, *map(np.float64, frame))
        return int(rows), int(columns)

    def sides_for(self, library: Any, height: Any, width: Any) -> tuple[Any, Any]:
        """Compute `size_for` on float64 scalars. `library` is numpy, or torch during export."""
        if self.patch > 1:
            ratio = height / width
            rows = library.full_like(ratio, self.height / self.patch)
            rows = library.sqrt(self.patches * ratio) if self.patches else rows
            rows = rows.round().clip(1, self.patches or self.height)
            return self.patch * rows, self.patch * (rows / ratio).round().clip(1)
        # An image within 5% of the height is not resized, which keeps it sharp.
        is_close = 20 * abs(height - self.height) <= self.height
        rows = library.where(is_close, height, self.height)
        return rows, (width * rows / height).round().clip(1)

    def resized(self, rgb: Rgb, size: Size) -> Rgb:
        """Resize an H x W x 3 uint8 image with the filter that the model expects."""
        if not self.processor:
            return resize(rgb, size)
        method = json.loads(self.processor).get("resample", Image.Resampling.BILINEAR)
        return np.asarray(Image.fromarray(rgb).resize(size[::-1], method))

    def assumed_focal(self, size: Size) -> float | None:
        """Return the focal length to assume for an image of this size whose camera is unknown.

        It is that of a training camera with the same size, or else gives the training field of
        view.
        """
        usual = self.usual_focal or self.focal
        scaled = usual and usual * size[0] / self.size_for(size)[0]
        return self.cameras.get(f"{size[1]}x{size[0]}", scaled)

    def focal_ratio(self, size: Size, focal: float | None) -> float:
        """Return the factor that converts the network's depth to metres for this camera."""
        focal = (self.is_calibrated(size) and focal) or self.assumed_focal(size)
        if not (focal and self.focal):
            return 1.0
        return focal * self.size_for(size)[0] / size[0] / self.focal


@lru_cache(maxsize=256)
def _processed_size(processor: str, frame: Size) -> Size:
    """Run the transformers processor on a blank image, since each model family has its own rule."""
    settings = json.loads(processor)
    with using_transformers("the run's image processor", "upgrade transformers") as library:
        kind = getattr(library, settings["image_processor_type"].removesuffix("Fast"), None)
        if library.BaseImageProcessor not in getattr(kind, "__mro__", ()) or kind is None:
            raise ValueError("it is not an image processor.")
        blank = Image.new("RGB", frame[::-1])
        *_, height, width = kind.from_dict(settings)(blank, do_pad=False)["pixel_values"][0].shape
    return height, width
