"""Sequences and their frames. Pixels are read when they are asked for."""

from collections import abc
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, overload

import numpy as np
import zarr

from ..core.arrays import Array, Depth, Pose, Rgb, Size
from ..core.errors import DepthcueError
from ..core.geometry import Intrinsics
from .spans import Spans, from_spans
from .table import Table

SKY = 65535  # how 16-bit depth says "beyond range"


@dataclass(frozen=True)
class SequenceInfo:
    """What is known of a sequence as a whole."""

    name: str
    scene: str  # the same place has the same name in every data set, which is how leaks are found
    size: Size
    source: str  # such as "kitti" or "capture"; depth range and protocol follow from it
    intrinsics: Intrinsics | None = None
    depth_type: str | None = "uint16"  # or "float32"; None for images alone
    depth_units: float = 256  # stored units per metre
    sky: float | None = SKY  # stored values from this one on are beyond range
    unmeasured: Spans = field(default_factory=list)  # the rows that came without depth
    ground_truth: str = "rendered"
    condition: str | None = None  # such as "night"
    origin: dict[str, Any] = field(default_factory=dict)  # what a resumed writer must match

    @classmethod
    def from_plain(cls, data: dict[str, Any]) -> SequenceInfo:
        camera = data["intrinsics"] and Intrinsics(**data["intrinsics"])
        return cls(**{**data, "size": tuple(data["size"]), "intrinsics": camera})

    def measured_rows(self, rows: int) -> Array:
        return np.setdiff1d(np.arange(rows), from_spans(self.unmeasured))

    def to_metres(self, stored: Array) -> Depth:
        metres: Depth = np.divide(stored, self.depth_units, dtype=np.float32)
        if stored.dtype.kind == "f":
            metres[~(stored > 0)] = 0  # NaN and negative numbers mark holes too
        if self.sky is not None:
            metres[stored >= self.sky] = np.inf
        return metres


@dataclass(frozen=True, eq=False)
class Sequence:
    """Frames of one size from one camera."""

    info: SequenceInfo
    table: Table

    @cached_property
    def frame_ids(self) -> Array:
        with suppress(OSError, ValueError):
            ids = np.asarray(zarr.open_array(f"{self.table.location}/frame_id", mode="r")[:])
            if ids[0]:  # a vanished chunk reads as empty text
                return ids
        raise DepthcueError(
            f"{self.table.location}/frame_id is damaged, or has vanished.",
            "Restore it from a copy, or delete that sequence's folder and write it again.",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Sequence, (self.info, self.table)  # every task would carry all the ids


@dataclass(frozen=True)
class Frame:
    sequence: Sequence
    row: int

    @property
    def id(self) -> str:
        return str(self.sequence.frame_ids[self.row])

    @property
    def scene(self) -> str:
        return self.sequence.info.scene

    @property
    def intrinsics(self) -> Intrinsics | None:
        return self.sequence.info.intrinsics

    @property
    def focal(self) -> float | None:
        """In pixels."""
        return self.intrinsics.fy if self.intrinsics else None

    @property
    def rgb(self) -> Rgb:
        return self.sequence.table.read("rgb", self.row)

    @property
    def depth(self) -> Depth:
        """Metres. A frame that came without depth is 0, "no measurement", everywhere."""
        info = self.sequence.info
        if info.depth_type is None:
            return np.zeros(info.size, np.float32)
        return info.to_metres(self.sequence.table.read("depth", self.row))

    @property
    def pose(self) -> Pose | None:
        table = self.sequence.table
        return table.read("pose", self.row) if "pose" in table.columns else None

    def __repr__(self) -> str:
        return f"Frame({self.id!r})"


class Frames(abc.Sequence[Frame]):
    """A list of frames, held as row numbers. `missing` counts those that its split lacks."""

    def __init__(self, rows: dict[Sequence, Array], missing: int = 0) -> None:
        self.rows = {sequence: numbers for sequence, numbers in rows.items() if len(numbers)}
        self.sequences = list(self.rows)
        self.missing = missing
        self._starts = np.cumsum([0, *map(len, self.rows.values())])

    @property
    def scenes(self) -> set[str]:
        return {sequence.info.scene for sequence in self.sequences}

    def spread(self, count: int) -> list[Frame]:
        """At most `count` frames, evenly spaced from first to last."""
        return [self[round(i)] for i in np.linspace(0, len(self) - 1, min(count, len(self)))]

    def __len__(self) -> int:
        return int(self._starts[-1])

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> list[Frame]: ...
    def __getitem__(self, index: int | slice) -> Frame | list[Frame]:
        position = range(len(self))[index]
        if isinstance(position, range):
            return [self[i] for i in position]
        which = np.searchsorted(self._starts, position, side="right") - 1
        sequence = self.sequences[which]
        return Frame(sequence, int(self.rows[sequence][position - self._starts[which]]))
