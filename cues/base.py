"""What every cue is."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from ..core.arrays import Array, Rgb, Size
from ..core.files import fingerprint
from ..core.images import resize
from ..core.progress import Report
from ..datasets import Frames

Stored = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Fit:
    """What a cue learned, from which scenes, and on top of which pretrained weights."""

    arrays: dict[str, Any]
    scenes: list[str]
    weights: str


@dataclass(frozen=True)
class Cue(ABC):
    """Channels computed from RGB alone. A subclass's fields are its settings, as plain data."""

    letter: ClassVar[str]
    name: ClassVar[str]
    channels: ClassVar[int]
    version: ClassVar[int]  # raise it when the same frame and settings would give other values
    is_stored: ClassVar[bool] = True
    is_learned: ClassVar[bool] = False  # it runs a network, and must be fitted before use

    fit: Fit | None = field(default=None, kw_only=True, repr=False)

    @abstractmethod
    def encode(self, rgb: Rgb) -> Stored:
        """The cue in its smallest form. Shapes and types depend only on the frame's size."""

    @abstractmethod
    def decode(self, stored: Stored, size: Size) -> Array:
        """A float32 map, rows x columns x channels, at any resolution, that spans the frame."""

    def __call__(self, rgb: Rgb) -> Array:
        """The cue at the frame's resolution: float32, height x width x channels."""
        return self.spread(self.encode(rgb), (rgb.shape[0], rgb.shape[1]))

    def spread(self, stored: Stored, size: Size) -> Array:
        """The same, from its stored form."""
        return resize(self.decode(stored, size), size)

    @property
    def title(self) -> str:
        return f"{self.letter}: {self.name}"

    def encode_many(self, images: Sequence[Rgb]) -> list[Stored]:
        """Frames of one size. A network overrides this to run them in batches."""
        return [self.encode(rgb) for rgb in images]

    def empty(self, size: Size) -> Stored:
        """Arrays with the shapes and types that `encode` gives for frames of that size."""
        return self.encode(np.zeros((*size, 3), np.uint8))

    def fitted_on(self, frames: Frames, report: Report) -> Self:
        return self

    @property
    def settings(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if not each.kw_only}

    @property
    def scenes(self) -> set[str]:
        """The scenes that it learned from."""
        return set(self.fit.scenes if self.fit else ())

    @property
    def fingerprint(self) -> str:
        """Names all that decides the cue's values, apart from device and precision."""
        learned = self.fit and {
            name: hashlib.sha256(array.tobytes()).hexdigest()
            for name, array in self.fit.arrays.items()
        }
        weights = self.fit and self.fit.weights
        return fingerprint([self.letter, self.version, self.settings, weights, learned])
