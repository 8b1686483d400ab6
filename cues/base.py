"""The `Cue` base class."""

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
from ..datasets.leaks import UsedFrames

CueArrays = dict[str, Array]  # one frame's encoded cue, as it is stored


class LabelMap(NamedTuple):
    """A cue that is constant on each object. It is resized without interpolation."""

    labels: Array  # rows x columns; 0 is the background
    table: Array  # float32, a row of channels for each label


@dataclass(frozen=True)
class CueInput:
    """The input of `Cue.encode_many`. `rgb` is H x W x 3 uint8."""

    rgb: Rgb
    frame: Frame | None = None  # needed only to look up supplied masks
    source: CueArrays = field(default_factory=dict)  # the encoded output of `Cue.source`

    @property
    def size(self) -> Size:
        return self.rgb.shape[0], self.rgb.shape[1]


@dataclass(frozen=True, eq=False)
class Fit:
    """The arrays that a cue fitted or looked up, its training frames, and a hash of its network."""

    arrays: dict[str, Any]
    seen: InstanceOf[UsedFrames]  # InstanceOf stops pydantic from validating its arrays
    weights: str


class StoredAs(NamedTuple):
    """The fingerprint under which a cue is stored, and the settings that were hashed into it."""

    fingerprint: str
    settings: dict[str, Any] | None = None  # None for a source cue, whose settings are not saved


@dataclass(frozen=True)
class Cue(ABC):
    """Input channels that are computed from an RGB image.

    A subclass sets `letter`, `name` and `channels`, and implements `encode` and `decode`. Its
    dataclass fields are its settings. The other methods are optional hooks for cues that run a
    network, are fitted to a data set or build on another cue.

    Each combination of settings and fit is a variant, and is stored under its own fingerprint.
    """

    letter: ClassVar[str]
    name: ClassVar[str]
    version: ClassVar[int | str]  # raise it whenever a change to the code changes the values
    is_stored: ClassVar[bool] = True  # False if `decode` needs nothing beyond the source's arrays
    needs_frames: ClassVar[bool] = False  # True if it must be fitted on training frames

    fit: Fit | None = field(default=None, kw_only=True, repr=False)
    device: str | None = field(default=None, kw_only=True, repr=False, compare=False)
    # Keyed by `identity`, so that a copy with other settings or another fit does not inherit them.
    stored_as: dict[str, StoredAs] = field(
        default_factory=dict, kw_only=True, repr=False, compare=False
    )

    @property
    @abstractmethod
    def channels(self) -> int:
        """The number of channels that `decode` returns."""

    @abstractmethod
    def encode(self, rgb: Rgb) -> CueArrays:
        """Compute the cue for an H x W x 3 uint8 image, as compact arrays to store.

        The arrays' names, shapes and types may depend only on the image's size.
        """

    @abstractmethod
    def decode(self, stored: CueArrays, size: Size) -> Array | LabelMap:
        """Turn the stored arrays of a frame of `size` (height, width) into the cue's values.

        The result is float32, rows x columns x channels. It covers the frame at any resolution.
        """

    def __call__(self, rgb: Rgb) -> Array:
        """Compute the cue at the image's resolution, as float32 height x width x channels."""
        return self.to_map(self.encode(rgb), (rgb.shape[0], rgb.shape[1]))

    def to_map(self, stored: CueArrays, size: Size, to: Size | None = None) -> Array:
        """Decode the arrays of a frame of `size`, and resize the result to `to` or to `size`."""
        decoded = self.decode(stored, size)
        if isinstance(decoded, LabelMap):
            return decoded.table.take(resize_nearest(decoded.labels, to or size), axis=0)
        return resize(decoded, to or size)

    def encode_many(self, subjects: Sequence[CueInput]) -> list[CueArrays]:
        """Encode several frames of the same size. Override this to run a network in batches."""
        return [self.encode(subject.rgb) for subject in subjects]

    def empty(self, size: Size) -> CueArrays:
        """Return arrays with the shapes and types that encoding a frame of this size gives."""
        return self.encode(np.zeros((*size, 3), np.uint8))

    def on(self, device: str | None) -> Self:
        """Return a copy that runs its networks on `device`. None means the best available."""
        if device == self.device or "device" in self.settings:  # a user's cue may have its own
            return self
        return replace(self, device=device)

    def prepared(self) -> Self:
        """Return a copy with the weights and tables that its settings name recorded in `fit`."""
        return self

    @property
    def awaits_fit(self) -> bool:
        """Whether it has yet to learn from training frames, which O can also do without."""
        return self.needs_frames and not self.fit

    def fitted_on(self, frames: Frames, report: Report) -> Self:
        """Return a copy that is fitted on these training frames."""
        return self

    def was_fitted_on(self, frames: Frames) -> bool:
        """Whether its fit can stand for a fit on these training frames."""
        return self.scenes == frames.scenes

    def with_fit_of(self, earlier: Self) -> Self | None:
        """Return a copy with an earlier cue's fit, or None if fitting would give another result."""
        return replace(self, fit=earlier.fit) if earlier.settings == self.settings else None

    def stand_ins(self) -> dict[str, Any]:
        """Return placeholders for path settings, so that moving a file changes no hash."""
        return {}

    @property
    def source(self) -> Cue | None:
        """The cue that this one is derived from. `decode` receives the arrays of both."""
        return None

    @property
    def stages(self) -> list[Cue]:
        """The cues that must be stored for this one, sources first."""
        return [
            *(self.source.on(self.device).stages if self.source else []),
            *[self] * self.is_stored,
        ]

    @property
    def runs_network(self) -> bool:
        """Whether extraction runs a neural network, in which case each worker gets a GPU."""
        return False

    @property
    def is_oracle(self) -> bool:
        """Whether it uses a capture's ground truth, which real photos do not have."""
        return bool(self.source and self.source.is_oracle)

    @property
    def title(self) -> str:
        return f"{self.letter}: {self.name}" + " (oracle)" * self.is_oracle

    @property
    def settings(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if not each.kw_only}

    @property
    def seen(self) -> UsedFrames:
        """The frames that it was fitted on."""
        return self.fit.seen if self.fit else UsedFrames()

    @property
    def scenes(self) -> set[str]:
        return set(self.seen.scenes)

    @property
    def identity_settings(self) -> dict[str, Any]:
        """The settings as they are hashed."""
        return self.settings | (self.stand_ins() if self.fit else {})

    @cached_property
    def identity(self) -> str:
        """A hash of everything that determines the cue's values, except device and precision."""
        return self.digest(self.identity_settings, self.source.identity if self.source else None)

    @cached_property
    def fingerprint(self) -> str:
        """The name that it is stored under. It stays the same when a release adds a setting."""
        if stored := self.stored_as.get(self.identity):
            return stored.fingerprint
        return self.digest(self.identity_settings, self.source.fingerprint if self.source else None)

    def digest(self, settings: Mapping[str, Any], source: str | None) -> str:
        """Hash the cue. Stored cues are verified with this, so its result must never change."""
        learned = self.fit and {
            name: hashlib.sha256(array.tobytes()).hexdigest()
            for name, array in self.fit.arrays.items()
        }
        dependencies = self.fit and self.fit.weights, source
        # 1 and 1.0 are the same setting.
        plain = {
            k: int(v) if isinstance(v, float) and v % 1 == 0 else v for k, v in settings.items()
        }
        return fingerprint([self.letter, self.version, plain, dependencies, learned])


def encode_cues(cues: Sequence[Cue], rgb: Rgb, frame: Frame | None = None) -> list[CueArrays]:
    """Encode several cues for one image. A source that they share is computed only once."""
    done: dict[str, CueArrays] = {}

    def encode(cue: Cue) -> CueArrays:
        if cue.fingerprint not in done:
            source = encode(cue.source.on(cue.device)) if cue.source else {}
            own = cue.encode_many([CueInput(rgb, frame, source)])[0] if cue.is_stored else {}
            done[cue.fingerprint] = source | own
        return done[cue.fingerprint]

    return [encode(cue) for cue in cues]
