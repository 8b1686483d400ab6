"""Cues F and A: how large each object is in the world, and in the picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...core.arrays import Array
from ..base import CueArrays
from ..segmentation import ObjectCue
from ..segmenters import Objects
from .class_tables import BACKGROUND, Sizes, TableCue, read_sizes, shipped_sizes


@dataclass(frozen=True)
class FamiliarSize(TableCue):
    """The usual height, width and depth of each object's class, in metres."""

    letter = "F"
    name = "familiar-size"
    channels = 3
    version = 1

    sizes: str | None = None  # a table whose rows add to the shipped ones, or replace them
    background: float = 0  # as in the thesis; Auty and Mikolajczyk use -1

    def stand_ins(self) -> dict[str, Any]:
        return super().stand_ins() | {"sizes": None}

    def table(self, classes: list[str]) -> Sizes:
        sizes = (
            {BACKGROUND: ()}
            | shipped_sizes()
            | (read_sizes(Path(self.sizes)) if self.sizes else {})
        )
        return {name: size or (self.background,) * 3 for name, size in sizes.items()}


@dataclass(frozen=True)
class ApparentSize(ObjectCue):
    """Each object's share of the whole frame. A crop leaves it as it is."""

    letter = "A"
    name = "apparent-size"
    channels = 1
    version = 1

    area: Literal["mask", "box"] = "mask"

    def values(self, objects: Objects, stored: CueArrays) -> Array:
        if self.area == "mask":
            return np.append(0, objects.areas) / objects.labels.size
        top, left, bottom, right = objects.boxes.T
        return np.append(0, (bottom - top) * (right - left)) / objects.labels.size
