"""What every cue is."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import InstanceOf

from ..core.arrays import Array, Rgb, Size
from ..core.files import fingerprint
from ..core.images import resize, resize_nearest
from ..core.progress import Report
from ..datasets import Frame, Frames
from ..datasets.splitting.leaks import UsedFrames

CueArrays = dict[str, Array]


class LabelMap(NamedTuple):
    """A cue that is constant on each object. Its edges are never blended."""

    labels: Array  # rows x columns; 0 is the background
    table: Array  # float32, a row of channels for each label


@dataclass(frozen=True)
class CueInput:
    """What a cue is computed from."""

    rgb: Rgb
    frame: Frame | None = None  # only masks that were made elsewhere need to know it
    source: CueArrays = field(default_factory=dict)  # the stored form of the cue's source

    @property
    def size(self) -> Size:
        return self.rgb.shape[0], self.rgb.shape[1]


@dataclass(frozen=True, eq=False)
class Fit:
    """What a cue learned or looked up, from which frames, and on which pretrained weights."""

    arrays: dict[str, Any]
    seen: InstanceOf[UsedFrames]  # a cue's settings are checked by pydantic, which knows no arrays
    weights: str


class StoredAs(NamedTuple):
    """A variant's name in a data set or run, and the settings as they went into that name."""

    fingerprint: str
    settings: dict[str, Any] | None = None  # a run does not hold those of a cue's source


@dataclass(frozen=True)
class Cue(ABC):
    """Channels computed from RGB alone. A subclass's fields are its settings, as plain data."""

    letter: ClassVar[str]
    name: ClassVar[str]
    version: ClassVar[
        int | str
    ]  # raise it when the same frame and settings would give other values
    is_stored: ClassVar[bool] = True
    needs_frames: ClassVar[bool] = False  # it is fitted on training frames before use

    fit: Fit | None = field(default=None, kw_only=True, repr=False)
    device: str | None = field(default=None, kw_only=True, repr=False, compare=False)
    # By identity, so that a copy with other settings or another fit does not take these names.
    stored_as: dict[str, StoredAs] = field(
        default_factory=dict, kw_only=True, repr=False, compare=False
    )

    @property
    @abstractmethod
    def channels(self) -> int: ...

    @abstractmethod
    def encode(self, rgb: Rgb) -> CueArrays:
        """The cue in its smallest form. Shapes and types depend only on the frame's size."""

    @abstractmethod
    def decode(self, stored: CueArrays, size: Size) -> Array | LabelMap:
        """A float32 map, rows x columns x channels, at any resolution, that spans the frame."""

    def __call__(self, rgb: Rgb) -> Array:
        """The cue at the frame's resolution: float32, height x width x channels."""
        return self.to_map(self.encode(rgb), (rgb.shape[0], rgb.shape[1]))

    def to_map(self, stored: CueArrays, size: Size, to: Size | None = None) -> Array:
        """The same, from its stored form; or at another resolution."""
        decoded = self.decode(stored, size)
        if isinstance(decoded, LabelMap):
            return decoded.table.take(resize_nearest(decoded.labels, to or size), axis=0)
        return resize(decoded, to or size)

    def encode_many(self, subjects: Sequence[CueInput]) -> list[CueArrays]:
        """Frames of one size. A network overrides this to run them in batches."""
        return [self.encode(subject.rgb) for subject in subjects]

    def empty(self, size: Size) -> CueArrays:
        """Arrays with the shapes and types that `encode_many` gives for frames of that size."""
        return self.encode(np.zeros((*size, 3), np.uint8))

    def on(self, device: str | None) -> Self:
        """The same cue, with its networks on that device; by default, on the best there is."""
        if device == self.device or "device" in self.settings:  # a user's cue may choose its own
            return self
        return replace(self, device=device)

    def prepared(self) -> Self:
        """With the weights and tables that its settings name fixed, so that they cannot drift."""
        return self

    def fitted_on(self, frames: Frames, report: Report) -> Self:
        return self

    def with_fit_of(self, earlier: Self) -> Self | None:
        """If fitting it on the same frames would only repeat that fit."""
        return replace(self, fit=earlier.fit) if earlier.settings == self.settings else None

    def stand_ins(self) -> dict[str, Any]:
        """What the fingerprint takes for settings that only say where the fit's contents lay."""
        return {}

    @property
    def source(self) -> Cue | None:
        """The cue that it is derived from, whose stored form joins its own."""
        return None

    @property
    def stages(self) -> list[Cue]:
        """What must be stored for it, in order."""
        return [
            *(self.source.on(self.device).stages if self.source else []),
            *[self] * self.is_stored,
        ]

    @property
    def runs_network(self) -> bool:
        """If so, workers get a GPU each."""
        return False

    @property
    def is_oracle(self) -> bool:
        """Whether it uses recorded truth, which no photo comes with."""
        return bool(self.source and self.source.is_oracle)

    @property
    def title(self) -> str:
        return f"{self.letter}: {self.name}" + " (oracle)" * self.is_oracle

    @property
    def settings(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if not each.kw_only}

    @property
    def seen(self) -> UsedFrames:
        """The frames that it learned from."""
        return self.fit.seen if self.fit else UsedFrames()

    @property
    def scenes(self) -> set[str]:
        return set(self.seen.scenes)

    @property
    def identity_settings(self) -> dict[str, Any]:
        return self.settings | (self.stand_ins() if self.fit else {})

    @cached_property
    def identity(self) -> str:
        """Names all that decides the cue's values, apart from device and precision."""
        return self.digest(self.identity_settings, self.source.identity if self.source else None)

    @cached_property
    def fingerprint(self) -> str:
        """The name that it is stored under: its identity at the time when it was first stored."""
        if stored := self.stored_as.get(self.identity):
            return stored.fingerprint
        return self.digest(self.identity_settings, self.source.fingerprint if self.source else None)

    def digest(self, settings: Mapping[str, Any], source: str | None) -> str:
        """Stored cues are checked with this, so it must never change."""
        learned = self.fit and {
            name: hashlib.sha256(array.tobytes()).hexdigest()
            for name, array in self.fit.arrays.items()
        }
        below = self.fit and self.fit.weights, source
        # 1 and 1.0 are the same setting.
        plain = {
            k: int(v) if isinstance(v, float) and v % 1 == 0 else v for k, v in settings.items()
        }
        return fingerprint([self.letter, self.version, plain, below, learned])


def encode_cues(cues: Sequence[Cue], rgb: Rgb, frame: Frame | None = None) -> list[CueArrays]:
    """Each cue's stored form. What several of them are derived from is computed once."""
    done: dict[str, CueArrays] = {}

    def encoded(cue: Cue) -> CueArrays:
        if cue.fingerprint not in done:
            source = encoded(cue.source.on(cue.device)) if cue.source else {}
            own = cue.encode_many([CueInput(rgb, frame, source)])[0] if cue.is_stored else {}
            done[cue.fingerprint] = source | own
        return done[cue.fingerprint]

    return [encoded(cue) for cue in cues]
