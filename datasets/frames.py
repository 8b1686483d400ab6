"""Sequences and their frames. Pixels are read when they are asked for."""

import re
from collections import abc, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
import zarr

from ..core.arrays import Array, Depth, Pose, Rgb, Size
from ..core.errors import DepthcueError
from ..core.files import fingerprint, write_file
from ..core.geometry import Intrinsics, Window
from .protocols import protocol_facts
from .spans import Spans, from_spans
from .splitting.fingerprints import FINGERPRINT_BYTES
from .splitting.timelines import Timeline, scene_names
from .table import Table

SKY = 65535  # how 16-bit depth says "beyond range"
# Format 1 stored neither a protocol nor a range: both followed from a sequence's source.
_FORMAT_1 = {
    "kitti": ("kitti-eigen", 80),
    "vkitti2": ("kitti-eigen", 80),
    "kitti-cropped": ("kitti-cropped", 80),
    "nyu": ("nyu", 10),
    "capture": ("full", 256),
}
_KITTI_DRIVE = re.compile(r"\d{4}_\d\d_\d\d_drive_\d{4}")
_READERS = 4


@dataclass(frozen=True)
class SequenceInfo:
    """What is known of a sequence as a whole."""

    name: str
    scene: str  # the same place has the same name in every data set, which is how leaks are found
    size: Size
    source: str  # such as "kitti" or "capture"
    intrinsics: Intrinsics | None = None
    depth_type: str | None = "uint16"  # or "float32" or "uint8"; None for images alone
    depth_units: float = 256  # stored units per metre
    sky: float | None = SKY  # stored values from this one on are beyond range
    unmeasured: Spans = field(default_factory=list)  # the rows that came without depth
    ground_truth: str = "rendered"
    condition: str | None = None  # such as "night"
    origin: dict[str, Any] = field(default_factory=dict)  # what a resumed writer must match
    is_metric: bool = True  # otherwise each frame's depth is right up to a scale of its own
    protocol: str = "full"  # by which its frames are usually scored
    valid_window: Window | None = None  # depth outside it is not learned from
    farthest: float | None = None  # metres that a network should cover; by default, all measured

    @classmethod
    def from_plain(cls, data: dict[str, Any]) -> SequenceInfo:
        camera = data["intrinsics"] and Intrinsics(**data["intrinsics"])
        info = cls(**{**data, "size": tuple(data["size"]), "intrinsics": camera})
        if "protocol" not in data:
            return replace(info, **info._format_1_facts)
        return replace(info, valid_window=info.valid_window and Window(*info.valid_window))

    @property
    def identity(self) -> dict[str, Any]:
        """As plain data, which is the same in every format that can hold this sequence."""
        implied = self._format_1_facts
        return {k: v for k, v in asdict(self).items() if k not in implied or implied[k] != v}

    @property
    def may_look_alike(self) -> bool:
        """Whether its user has said that frames which look like its own are no copies."""
        return bool(self.origin.get("alike"))

    @property
    def survey(self) -> str:
        """Names a set of scenes that are known to be different recordings, if it is in one.

        Their pictures are not compared with each other, since they can look alike without being
        copies: KITTI's car stood in one spot for many drives, and fog hides where a path is.
        """
        if self.source == "capture" and "paths" in self.origin:
            return f"plan {self.origin['paths']}"
        if self.may_look_alike:
            return "alike"
        return "kitti" if _KITTI_DRIVE.fullmatch(self.scene) else ""

    @property
    def _format_1_facts(self) -> dict[str, Any]:
        protocol, farthest = _FORMAT_1.get(self.source, ("full", None))
        return protocol_facts(protocol, self.size, farthest) | {"is_metric": True}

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
    timeline: Timeline | None = None  # if its scene is divided into blocks

    @cached_property
    def frame_ids(self) -> Array:
        with suppress(OSError, ValueError):
            ids = np.asarray(zarr.open_array(f"{self.table.location}/frame_id", mode="r")[:])
            if ids[0]:  # a vanished chunk reads as empty text
                return ids
        raise DepthcueError(
            f"{self.table.location}/frame_id is damaged, or has vanished.",
            "Restore it from a copy, or move that sequence's folder away and write it again.",
        )

    @cached_property
    def fingerprints(self) -> Array:
        """Of every row's picture: rows x `FINGERPRINT_BYTES`.

        An older data set stores none, and is left as it is: they are kept in the user's cache.
        """
        if self.table.has_fingerprints:
            return self._gather_fingerprints()
        import pooch

        name = fingerprint([self.table.location, self.table.listing("rgb")])
        kept = Path(pooch.os_cache("depthcue"), "picture-fingerprints", name)
        with suppress(OSError, ValueError):
            return np.fromfile(kept, np.uint8).reshape(self.table.rows, FINGERPRINT_BYTES)
        found = self._gather_fingerprints()
        with suppress(OSError):  # without a cache, it only takes longer
            write_file(kept, found.tobytes())
        return found

    def _gather_fingerprints(self) -> Array:
        with ThreadPoolExecutor(_READERS) as pool:
            return np.concatenate([*pool.map(self.table.fingerprints, range(self.table.shards))])

    def __reduce__(self) -> tuple[Any, ...]:
        # Or every task would carry all the ids.
        return Sequence, (self.info, self.table, self.timeline)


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
        """Metres, if the sequence `is_metric`. A frame that came without depth is 0 everywhere."""
        info = self.sequence.info
        if info.depth_type is None:
            return np.zeros(info.size, np.float32)
        return info.to_metres(self.sequence.table.read("depth", self.row))

    @property
    def valid_depth(self) -> Depth:
        """The same, but 0 outside the sequence's valid window."""
        depth, window = self.depth, self.sequence.info.valid_window
        if window is None:
            return depth
        inside = np.zeros_like(depth)
        window.extract(inside)[:] = window.extract(depth)
        return inside

    @property
    def pose(self) -> Pose | None:
        table = self.sequence.table
        pose = table.read("pose", self.row) if "pose" in table.columns else None
        return pose if pose is not None and pose.any() else None  # zeros where tracking was lost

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
        """Their names. Part of a scene that is divided into blocks has a name of its own."""
        return scene_names((k.info.scene, k.timeline, rows) for k, rows in self.rows.items())

    @property
    def is_metric(self) -> bool:
        return all(sequence.info.is_metric for sequence in self.sequences)

    @classmethod
    def union(cls, parts: abc.Iterable[Frames]) -> Frames:
        """The frames of all parts, each once."""
        rows, missing = dict[Sequence, Array](), 0
        for part in parts:
            rows |= {k: np.union1d(rows[k], v) if k in rows else v for k, v in part.rows.items()}
            missing += part.missing
        return cls(rows, missing)

    @classmethod
    def from_frames(cls, frames: abc.Iterable[Frame]) -> Frames:
        """Single frames, such as those of `evenly_spaced`, in their sequences' order."""
        rows = defaultdict(list)
        for frame in frames:
            rows[frame.sequence].append(frame.row)
        return cls({sequence: np.unique(numbers) for sequence, numbers in rows.items()})

    @property
    def fingerprints(self) -> Array:
        """Of their pictures, in order: frames x `FINGERPRINT_BYTES`."""
        parts = (sequence.fingerprints[rows] for sequence, rows in self.rows.items())
        return np.concatenate([np.zeros((0, FINGERPRINT_BYTES), np.uint8), *parts])

    def group_by[Key](self, key: abc.Callable[[SequenceInfo], Key]) -> dict[Key, Frames]:
        groups = defaultdict[Key, dict[Sequence, Array]](dict)
        for sequence, rows in self.rows.items():
            groups[key(sequence.info)][sequence] = rows
        return {name: Frames(rows) for name, rows in groups.items()}

    def evenly_spaced(self, count: int) -> list[Frame]:
        """At most `count` frames, evenly spaced from first to last."""
        return [self[round(i)] for i in np.linspace(0, len(self) - 1, min(count, len(self)))]

    def subsample(self, count: int) -> Frames:
        """The frames of `evenly_spaced`, as a collection of the same kind."""
        return Frames.from_frames(self.evenly_spaced(count))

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
