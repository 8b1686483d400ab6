"""The interface shared by runs, transformers models and ONNX files. It does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import batched
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ..core.arrays import Array, Depth, Estimate, Rgb
from ..core.errors import DepthcueError
from ..core.geometry import Window
from .preprocessing import Preprocessing

if TYPE_CHECKING:  # prediction should not have to import zarr
    from ..cues.base import Cue
    from ..datasets.leaks import UsedFrames

# Relative depth has an unknown scale. Relative disparity is inverse depth with an unknown scale and
# shift.
type Output = Literal["metres", "relative depth", "relative disparity"]
AT_LIMIT = 0.99  # depth beyond this share of the maximum counts as out of range


@dataclass(frozen=True)
class ModelCard:
    """The facts about a model that its users need, as plain data."""

    output: Output
    farthest: float  # the maximum depth, which it predicts for the sky
    preprocessing: Preprocessing
    inputs: str = "I"  # the letters of the image and the cues
    unfinished_at: int | None = None  # the checkpoint's step, if training has not finished

    def to_plain(self) -> dict[str, Any]:
        """Convert to JSON data. In ONNX files and runs, the preprocessing has the key "optics"."""
        return {"optics" if k == "preprocessing" else k: v for k, v in asdict(self).items()}

    @classmethod
    def from_plain(cls, saved: dict[str, Any]) -> ModelCard:
        others = {key: value for key, value in saved.items() if key != "optics"}
        return cls(preprocessing=Preprocessing.restored(saved["optics"]), **others)

    @property
    def is_metric(self) -> bool:
        return self.output == "metres"

    def unfinished_note(self, name: object) -> str | None:
        """Return a message for the user if the run `name` has not finished training."""
        if self.unfinished_at is None:
            return None
        return f"{name} is unfinished, so its checkpoint from step {self.unfinished_at} is used."

    def at_limit(self, depth: Depth, focal: float | None) -> Array:
        """Return the H x W mask of pixels at the end of the depth range, such as the sky."""
        focal_ratio = self.preprocessing.focal_ratio((depth.shape[0], depth.shape[1]), focal)
        return depth >= AT_LIMIT * max(self.farthest * max(1, focal_ratio), float(depth.max()))


class ModelInput(NamedTuple):
    """One image to predict depth for. `rgb` is H x W x 3 uint8."""

    rgb: Rgb
    focal: float | None = None  # in pixels
    cues: Sequence[dict[str, Array]] | None = None  # encoded cues, if they are already computed
    window: Window | None = None  # the crop that the network sees; by default, the whole image

    @property
    def cropped(self) -> Rgb:
        return self.window.extract(self.rgb) if self.window else self.rgb


class DepthModel(ABC):
    """A model that predicts depth from an image. `open_model` returns one."""

    @property
    @abstractmethod
    def card(self) -> ModelCard:
        """What the model outputs, its depth range and its preprocessing."""

    @abstractmethod
    def estimate(self, items: Sequence[ModelInput], flip: bool = False) -> list[Estimate]:
        """Predict a depth map for each input, at the size of its image or window.

        With `flip`, each is averaged with the prediction for the mirrored image.
        """

    @abstractmethod
    def seen_frames(self) -> tuple[UsedFrames, UsedFrames]:
        """Return the frames known to have been used for training, and for checkpoint selection."""

    @property
    def cues(self) -> list[Cue]:
        """The cues that the model takes. It computes them unless an input brings them."""
        return []

    @property
    def batch_size(self) -> int:
        """The best number of inputs for one call of `estimate`."""
        return 1

    def stream(
        self, items: Iterable[ModelInput], flip: bool = False
    ) -> Iterator[tuple[ModelInput, Estimate]]:
        """Predict any number of inputs in batches, and yield each with its estimate."""
        for batch in batched(items, self.batch_size, strict=False):
            yield from zip(batch, self.estimate(batch, flip), strict=True)

    def predict(self, rgb: Rgb, focal: float | None = None, flip: bool = False) -> Depth:
        """Predict the depth of one image.

        Args:
            rgb: A uint8 array of height x width x 3.
            focal: The focal length in pixels. Without it, the training camera is assumed.
            flip: Average with the prediction for the mirrored image.

        Returns:
            Float32 depth of height x width, in metres if `card.is_metric` and otherwise relative.
        """
        is_rgb = isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,)
        if not (is_rgb and rgb.size):
            is_array = isinstance(rgb, np.ndarray)
            found = f"{rgb.dtype} of shape {rgb.shape}" if is_array else type(rgb).__name__
            raise DepthcueError(
                f"The image must be a uint8 array of height x width x 3, but it is {found}.",
                "Read it with depthcue.core.images.read_rgb, or convert it.",
            )
        return self.estimate([ModelInput(rgb, focal)], flip)[0].depth


def mirror_averaged(depth: Depth, mirrored_depth: Depth) -> Depth:
    """Average a depth map with the prediction for the mirrored image. Both are H x W."""
    return (depth + mirrored_depth[:, ::-1]) / np.float32(2)
