"""Segmentation as a stored stage, which all cues that are constant on each object share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from ..core.arrays import Array, Rgb, Size
from ..datasets.leaks import UsedFrames
from . import segmenters
from .base import Cue, CueArrays, CueInput, Fit, LabelMap, encode_cues
from .model_paths import load_matching
from .segmenters import Objects, Segmenter
from .segmenters.base import MOST_OBJECTS

_NAME_BYTES = 64

Confidence = Annotated[float, Field(gt=0, lt=1)]


@dataclass(frozen=True)
class Segmentation(Cue):
    """Stored as `labels` (H x W uint8) and `names` (each label's class name in UTF-8)."""

    letter = name = "masks"
    channels = 1
    version = 1

    segmenter: str = segmenters.DEFAULT
    confidence: float | None = None
    is_semantic: bool = False

    @property
    def runs_network(self) -> bool:
        return not self.is_oracle and not self.segmenter.startswith("masks:")

    @property
    def is_oracle(self) -> bool:
        return self.segmenter == segmenters.RECORDED

    def load(self) -> Segmenter:
        """Load the segmenter. A prepared cue accepts only the weights that it was prepared with."""
        fit = self.fit
        name = self.segmenter if fit else segmenters.pinned_segmenter(self.segmenter)
        load = partial(
            segmenters.load_segmenter, name, self.confidence, self.is_semantic, self.device
        )
        if not (fit and self.runs_network):
            return load()
        _, model = segmenters.split_task(name)
        candidates = segmenters.segmenter_paths(model)
        return load_matching(model, candidates, load, lambda found: found.weights == fit.weights)

    def stand_ins(self) -> dict[str, Any]:
        return {"segmenter": segmenters.portable_name(self.segmenter)}

    def encode(self, rgb: Rgb) -> CueArrays:
        return self.encode_many([CueInput(rgb)])[0]

    def encode_many(self, subjects: Sequence[CueInput]) -> list[CueArrays]:
        return [_to_arrays(objects) for objects in self.load()(subjects)]

    def decode(self, stored: CueArrays, size: Size) -> LabelMap:
        return LabelMap(stored["labels"], np.arange(MOST_OBJECTS + 1, dtype=np.float32)[:, None])

    def empty(self, size: Size) -> CueArrays:
        return _to_arrays(Objects(np.zeros(size, np.uint8), []))


def read_objects(stored: CueArrays) -> Objects:
    """Decode the stored arrays of a `Segmentation`."""
    return Objects(stored["labels"], read_names(stored["names"]))


def read_names(names: Array) -> list[str]:
    """Decode the stored class names, without their padding."""
    texts = names.view(f"S{_NAME_BYTES}").ravel()
    return [text.decode(errors="ignore") for text in texts[texts != b""]]


def _to_arrays(objects: Objects) -> CueArrays:
    names = np.zeros(MOST_OBJECTS, f"S{_NAME_BYTES}")
    names[: len(objects.names)] = [name.encode() for name in objects.names]
    return {"labels": objects.labels, "names": names.view(np.uint8).reshape(-1, _NAME_BYTES)}


@dataclass(frozen=True)
class ObjectCue(Cue):
    """The base class of cues that are constant on each segmented object."""

    is_stored: ClassVar[bool] = False
    is_semantic: ClassVar[bool] = False

    segmenter: str = segmenters.DEFAULT
    confidence: Confidence | None = None  # by default, the segmenter's own

    def values(self, objects: Objects, stored: CueArrays) -> Array:
        """Return a row of channels for the background, followed by one for each object."""
        raise NotImplementedError

    def look_up(self, classes: list[str]) -> dict[str, Array]:
        """Return the data that the cue reads from tables and files, to be saved in its fit."""
        return {}

    def prepared(self) -> Self:
        if self.fit:
            return self
        cue = replace(self, segmenter=segmenters.pinned_segmenter(self.segmenter))
        segmenter = cue.source.load()
        return replace(
            cue, fit=Fit(cue.look_up(segmenter.classes), UsedFrames(), segmenter.weights)
        )

    def stand_ins(self) -> dict[str, Any]:
        return self.source.stand_ins()

    @cached_property
    def source(self) -> Segmentation:
        fit = self.fit and Fit({}, UsedFrames(), self.fit.weights)
        return Segmentation(
            self.segmenter,
            self.confidence,
            self.is_semantic,
            fit=fit,
            device=self.device,
            stored_as=self.stored_as,
        )

    def encode(self, rgb: Rgb) -> CueArrays:
        return encode_cues([self], rgb)[0]

    def decode(self, stored: CueArrays, size: Size) -> LabelMap:
        values = self.values(read_objects(stored), stored)
        return LabelMap(stored["labels"], values.astype(np.float32).reshape(-1, self.channels))
