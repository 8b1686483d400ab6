"""What every cue is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from ..core.arrays import Array, Rgb, Size
from ..core.images import resize

Stored = dict[str, Array]


@dataclass(frozen=True)
class Cue(ABC):
    """Channels computed from RGB alone. A subclass's fields are its settings, as plain data."""

    letter: ClassVar[str]
    name: ClassVar[str]
    channels: ClassVar[int]
    version: ClassVar[int]  # raise it when the same frame and settings would give other values

    @abstractmethod
    def encode(self, rgb: Rgb) -> Stored:
        """The cue in its smallest form. Shapes and types depend only on the frame's size."""

    @abstractmethod
    def decode(self, stored: Stored, size: Size) -> Array:
        """A float32 map, rows x columns x channels, at any resolution, that spans the frame."""

    def __call__(self, rgb: Rgb) -> Array:
        """The cue at the frame's resolution: float32, height x width x channels."""
        size = rgb.shape[0], rgb.shape[1]
        return resize(self.decode(self.encode(rgb), size), size)
