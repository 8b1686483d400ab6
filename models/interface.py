"""What every usable model is: a run, a transformers model or an ONNX file. It needs no torch."""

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

if TYPE_CHECKING:  # predicting does not wait for zarr
    from ..cues.base import Cue
    from ..datasets.splitting.leaks import UsedFrames

# Relative depth is right up to a scale. Relative disparity is inverse depth, and needs a shift too.
type Output = Literal["metres", "relative depth", "relative disparity"]
AT_LIMIT = 0.99  # of the end of a model's range


@dataclass(frozen=True)
class ModelCard:
    """What is known of a model, as plain data."""

    output: Output
    farthest: float  # the end of its range, where it puts the sky
    preprocessing: Preprocessing
    inputs: str = "I"
    unfinished_at: int | None = None

    def to_plain(self) -> dict[str, Any]:
        """As ONNX files store it. Like runs, they call the preprocessing "optics"."""
        return {"optics" if k == "preprocessing" else k: v for k, v in asdict(self).items()}

    @classmethod
    def from_plain(cls, saved: dict[str, Any]) -> ModelCard:
        others = {key: value for key, value in saved.items() if key != "optics"}
        return cls(preprocessing=Preprocessing.restored(saved["optics"]), **others)

    @property
    def is_metric(self) -> bool:
        return self.output == "metres"

    def unfinished_note(self, name: object) -> str | None:
        """For whoever uses the model of that name, if its run has not finished."""
        if self.unfinished_at is None:
            return None
        return f"{name} has not finished, so its checkpoint of step {self.unfinished_at} is used."

    def at_limit(self, depth: Depth, focal: float | None) -> Array:
        """The pixels of a prediction that mean "at least this far", as the sky's do."""
        focal_ratio = self.preprocessing.focal_ratio((depth.shape[0], depth.shape[1]), focal)
        return depth >= AT_LIMIT * max(self.farthest * max(1, focal_ratio), float(depth.max()))


class ModelInput(NamedTuple):
    """An image to predict from."""

    rgb: Rgb
    focal: float | None = None  # in pixels
    cues: Sequence[dict[str, Array]] | None = None  # in their stored form, if they are computed
    window: Window | None = None  # if the network is to see no more than that

    @property
    def cropped(self) -> Rgb:
        return self.window.extract(self.rgb) if self.window else self.rgb


class DepthModel(ABC):
    @property
    @abstractmethod
    def card(self) -> ModelCard: ...

    @abstractmethod
    def estimate(self, shots: Sequence[ModelInput], flip: bool = False) -> list[Estimate]:
        """Depth for each shot, or for its window. With `flip`, averaged with its mirror image's."""

    @abstractmethod
    def seen_frames(self) -> tuple[UsedFrames, UsedFrames]:
        """The frames that it is known to have learned from, and those that chose its checkpoint."""

    @property
    def cues(self) -> list[Cue]:
        """Those that it takes beside the image, and computes unless a shot brings them."""
        return []

    @property
    def batch_size(self) -> int:
        """How many shots are best given at once."""
        return 1

    def stream(
        self, shots: Iterable[ModelInput], flip: bool = False
    ) -> Iterator[tuple[ModelInput, Estimate]]:
        """Each of any number of shots with its estimate, computed in batches."""
        for batch in batched(shots, self.batch_size, strict=False):
            yield from zip(batch, self.estimate(batch, flip), strict=True)

    def predict(self, rgb: Rgb, focal: float | None = None, flip: bool = False) -> Depth:
        """Turn a uint8 image of height x width x 3 into float32 depth of height x width.

        That is in metres if `card.is_metric`, and relative otherwise. `focal` is the focal length
        in pixels; without it, the training camera's field of view is assumed.
        """
        is_rgb = isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,)
        if not (is_rgb and rgb.size):
            raise DepthcueError(
                "The image is not a uint8 array of height x width x 3.",
                "Read it with depthcue.core.images.read_rgb, or convert it.",
            )
        return self.estimate([ModelInput(rgb, focal)], flip)[0].depth


def mirror_averaged(depth: Depth, of_mirrored: Depth) -> Depth:
    return (depth + of_mirrored[:, ::-1]) / np.float32(2)
