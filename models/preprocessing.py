"""The size at which a network sees a frame, and the correction for the frame's focal length."""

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
    """Frames are resized to `height`, unless `processor` or `patches` says otherwise."""

    height: int
    focal: float | None  # in pixels of the resized frame: the one for which it gives metres
    cameras: dict[str, float]  # the training frames' own focal lengths, by "WIDTHxHEIGHT"
    frame: Size  # the commonest size among them
    usual_focal: float | None = None  # of those frames, resized, if it is not `focal`
    processor: str | None = None  # a transformers image processor, as JSON
    patches: int | None = None  # about so many, whatever the frame's shape
    # Sizes whose metres it learned without intrinsics, and so for their assumed focal length.
    uncalibrated: list[str] = field(default_factory=list)
    patch: int = 1  # a patch's side, in pixels

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Preprocessing:
        return replace(cls(**saved), frame=tuple(saved["frame"]))

    def is_calibrated(self, size: Size) -> bool:
        """Whether depth can be corrected for the focal length of a frame of that size."""
        return self.focal is not None and f"{size[1]}x{size[0]}" not in self.uncalibrated

    @staticmethod
    def refuse_too_wide(frame: Size) -> None:
        if frame[1] > _WIDEST * frame[0]:
            raise DepthcueError(
                f"A {frame[1]}x{frame[0]} image is over {_WIDEST} times as wide as it is high.",
                "Cut it into parts.",
            )

    def size_for(self, frame: Size) -> Size:
        """The size at which the network sees such a frame."""
        self.refuse_too_wide(frame)
        if self.processor:
            return _processed_size(self.processor, frame)
        rows, columns = self.sides_for(np, *map(np.float64, frame))
        return int(rows), int(columns)

    def sides_for(self, library: Any, height: Any, width: Any) -> tuple[Any, Any]:
        """The same in float64 scalars of numpy, or of torch for an exported graph."""
        if self.patch > 1:
            ratio = height / width
            rows = library.full_like(ratio, self.height / self.patch)
            rows = library.sqrt(self.patches * ratio) if self.patches else rows
            rows = rows.round().clip(1, self.patches or self.height)
            return self.patch * rows, self.patch * (rows / ratio).round().clip(1)
        is_close = (
            20 * abs(height - self.height) <= self.height
        )  # then it stays as it is, and sharp
        rows = library.where(is_close, height, self.height)
        return rows, (width * rows / height).round().clip(1)

    def resized(self, rgb: Rgb, size: Size) -> Rgb:
        if not self.processor:
            return resize(rgb, size)
        method = json.loads(self.processor).get("resample", Image.Resampling.BILINEAR)
        return np.asarray(Image.fromarray(rgb).resize(size[::-1], method))

    def assumed_focal(self, size: Size) -> float | None:
        """That of a training camera of this size, or else the training frames' field of view."""
        usual = self.usual_focal or self.focal
        scaled = usual and usual * size[0] / self.size_for(size)[0]
        return self.cameras.get(f"{size[1]}x{size[0]}", scaled)

    def focal_ratio(self, size: Size, focal: float | None) -> float:
        """What turns the network's metres into those of a frame with that focal length."""
        focal = (self.is_calibrated(size) and focal) or self.assumed_focal(size)
        if not (focal and self.focal):
            return 1.0
        return focal * self.size_for(size)[0] / size[0] / self.focal


@lru_cache(maxsize=256)
def _processed_size(processor: str, frame: Size) -> Size:
    """Each family has its own rule, so its own processor is asked."""
    settings = json.loads(processor)
    with using_transformers("the run's image processor", "upgrade transformers") as library:
        kind = getattr(library, settings["image_processor_type"].removesuffix("Fast"), None)
        if library.BaseImageProcessor not in getattr(kind, "__mro__", ()) or kind is None:
            raise ValueError("it is no image processor.")
        blank = Image.new("RGB", frame[::-1])
        *_, height, width = kind.from_dict(settings)(blank, do_pad=False)["pixel_values"][0].shape
    return height, width
