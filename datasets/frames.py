"""Sequences and their frames. Pixels are read from storage only when they are accessed."""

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
from .fingerprints import FINGERPRINT_BYTES
from .protocols import protocol_fields
from .spans import Spans, from_spans
from .splitting.timelines import Timeline, scene_names
from .table import Table

SKY = 65535  # the 16-bit depth value for sky and anything else beyond range
# The protocol and depth range of each source, which format version 1 did not store.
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
    """The metadata of a sequence. Its fields are stored on disk under these names."""

    name: str
    scene: str  # a place has one name in all data sets, which is how leaks are found
    size: Size  # height, width
    source: str  # such as "kitti" or "capture"
    intrinsics: Intrinsics | None = None
    depth_type: str | None = "uint16"  # or "float32" or "uint8"; None for images alone
    depth_units: float = 256  # stored units per metre
    sky: float | None = SKY  # stored values at or above this one are sky
    unmeasured: Spans = field(default_factory=list)  # the rows that have no depth
    ground_truth: str = "rendered"  # where the depth comes from, such as "lidar"
    condition: str | None = None  # such as "night"
    # how it was made; a resumed job must match
    origin: dict[str, Any] = field(default_factory=dict)
    is_metric: bool = True  # if not, each frame's depth has its own unknown scale
    protocol: str = "full"  # the default evaluation protocol
    valid_window: Window | None = None  # depth outside it is not used for training
    farthest: float | None = None  # a model's range in metres; None is the largest depth

    @classmethod
    def from_plain(cls, data: dict[str, Any]) -> SequenceInfo:
        """Read it from a sequence's stored attributes, of any format version."""
        camera = data["intrinsics"] and Intrinsics(**data["intrinsics"])
        info = cls(**{**data, "size": tuple(data["size"]), "intrinsics": camera})
        if "protocol" not in data:
            return replace(info, **info._format_1_facts)
        return replace(info, valid_window=info.valid_window and Window(*info.valid_window))

    @property
    def identity(self) -> dict[str, Any]:
        """Its fields as plain data, which is the same whichever format version stored them."""
        implied = self._format_1_facts
        return {k: v for k, v in asdict(self).items() if k not in implied or implied[k] != v}

    @property
    def may_look_alike(self) -> bool:
        """Whether it was imported with --allow-alike."""
        return bool(self.origin.get("alike"))

    @property
    def distinct_group(self) -> str:
        """The name of its group of scenes that are known to be distinct, or "" if it has none.

        The leak check does not compare images within such a group, because they can look alike
        without being copies. KITTI's car stood in the same spot in many drives, and fog makes the
        paths of a capture look the same.
        """
        if self.source == "capture" and "paths" in self.origin:
            return f"plan {self.origin['paths']}"
        if self.may_look_alike:
            return "alike"
        return "kitti" if _KITTI_DRIVE.fullmatch(self.scene) else ""

    @property
    def _format_1_facts(self) -> dict[str, Any]:
        protocol, farthest = _FORMAT_1.get(self.source, ("full", None))
        return protocol_fields(protocol, self.size, farthest) | {"is_metric": True}

    def measured_rows(self, rows: int) -> Array:
        """List the rows that have depth, given the sequence's number of rows."""
        return np.setdiff1d(np.arange(rows), from_spans(self.unmeasured))

    def to_metres(self, stored: Array) -> Depth:
        """Convert stored depth to float32 metres, with 0 for missing depth and inf for sky."""
        metres: Depth = np.divide(stored, self.depth_units, dtype=np.float32)
        if stored.dtype.kind == "f":
            metres[~(stored > 0)] = 0  # NaN and negative numbers also mean missing depth
        if self.sky is not None:
            metres[stored >= self.sky] = np.inf
        return metres


@dataclass(frozen=True, eq=False)
class Sequence:
    """Frames of one size from one camera."""

    info: SequenceInfo
    table: Table
    timeline: Timeline | None = None  # set if its scene is split into blocks of time

    @cached_property
    def frame_ids(self) -> Array:
        """The id of each row, as an array of strings."""
        with suppress(OSError, ValueError):
            ids = np.asarray(zarr.open_array(f"{self.table.location}/frame_id", mode="r")[:])
            if ids[0]:  # a missing chunk reads as empty strings
                return ids
        raise DepthcueError(
            f"{self.table.location}/frame_id is damaged or missing.",
            "Restore it from a backup, or move that sequence's folder away and import or record "
            "it again.",
        )

    @cached_property
    def fingerprints(self) -> Array:
        """The perceptual hash of each row's image, as rows x `FINGERPRINT_BYTES` uint8.

        Older data sets store none. Theirs are computed and kept in the user's cache folder, so that
        the data set itself is not changed.
        """
        if self.table.has_fingerprints:
            return self._gather_fingerprints()
        import pooch

        name = fingerprint([self.table.location, self.table.listing("rgb")])
        cache_file = Path(pooch.os_cache("depthcue"), "picture-fingerprints", name)
        with suppress(OSError, ValueError):
            return np.fromfile(cache_file, np.uint8).reshape(self.table.rows, FINGERPRINT_BYTES)
        found = self._gather_fingerprints()
        with suppress(OSError):  # without a cache, it only takes longer
            write_file(cache_file, found.tobytes())
        return found

    def _gather_fingerprints(self) -> Array:
        with ThreadPoolExecutor(_READERS) as pool:
            return np.concatenate([*pool.map(self.table.fingerprints, range(self.table.shards))])

    def __reduce__(self) -> tuple[Any, ...]:
        # Leave the cached ids and fingerprints out, or every dask task would carry them.
        return Sequence, (self.info, self.table, self.timeline)


@dataclass(frozen=True)
class Frame:
    """One frame of a data set. Each access to `rgb`, `depth` or `pose` reads from storage."""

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
        """The vertical focal length in pixels, if it is known."""
        return self.intrinsics.fy if self.intrinsics else None

    @property
    def rgb(self) -> Rgb:
        """The image, as height x width x 3 uint8."""
        return self.sequence.table.read("rgb", self.row)

    @property
    def depth(self) -> Depth:
        """Planar depth, as height x width float32, with 0 for missing depth and inf for sky.

        It is in metres if the sequence `is_metric`. A frame without depth is 0 everywhere.
        """
        info = self.sequence.info
        if info.depth_type is None:
            return np.zeros(info.size, np.float32)
        return info.to_metres(self.sequence.table.read("depth", self.row))

    @property
    def valid_depth(self) -> Depth:
        """Like `depth`, but 0 outside the sequence's `valid_window`."""
        depth, window = self.depth, self.sequence.info.valid_window
        if window is None:
            return depth
        inside = np.zeros_like(depth)
        window.extract(inside)[:] = window.extract(depth)
        return inside

    @property
    def pose(self) -> Pose | None:
        """The 4 x 4 camera-to-world matrix in metres, or None if it is not known."""
        table = self.sequence.table
        pose = table.read("pose", self.row) if "pose" in table.columns else None
        return pose if pose is not None and pose.any() else None  # zeros where tracking was lost

    def __repr__(self) -> str:
        return f"Frame({self.id!r})"


class Frames(abc.Sequence[Frame]):
    """A list of frames, stored as the row numbers of each sequence.

    `missing` counts the frames that the split should have but the data set lacks.
    """

    def __init__(self, rows: dict[Sequence, Array], missing: int = 0) -> None:
        self.rows = {sequence: numbers for sequence, numbers in rows.items() if len(numbers)}
        self.sequences = list(self.rows)
        self.missing = missing
        self._starts = np.cumsum([0, *map(len, self.rows.values())])

    @property
    def scenes(self) -> set[str]:
        """The names of these frames' scenes. A block of a recording has its own name."""
        return scene_names((k.info.scene, k.timeline, rows) for k, rows in self.rows.items())

    @property
    def is_metric(self) -> bool:
        return all(sequence.info.is_metric for sequence in self.sequences)

    @classmethod
    def union(cls, parts: abc.Iterable[Frames]) -> Frames:
        """Join several lists of frames, without duplicates."""
        rows, missing = dict[Sequence, Array](), 0
        for part in parts:
            rows |= {k: np.union1d(rows[k], v) if k in rows else v for k, v in part.rows.items()}
            missing += part.missing
        return cls(rows, missing)

    @classmethod
    def from_frames(cls, frames: abc.Iterable[Frame]) -> Frames:
        """Collect single frames, grouped by sequence and sorted by row."""
        rows = defaultdict(list)
        for frame in frames:
            rows[frame.sequence].append(frame.row)
        return cls({sequence: np.unique(numbers) for sequence, numbers in rows.items()})

    @property
    def fingerprints(self) -> Array:
        """The perceptual hash of each image, as frames x `FINGERPRINT_BYTES` uint8."""
        parts = (sequence.fingerprints[rows] for sequence, rows in self.rows.items())
        return np.concatenate([np.zeros((0, FINGERPRINT_BYTES), np.uint8), *parts])

    def group_by[Key](self, key: abc.Callable[[SequenceInfo], Key]) -> dict[Key, Frames]:
        """Partition the frames by a function of their sequence's metadata."""
        groups = defaultdict[Key, dict[Sequence, Array]](dict)
        for sequence, rows in self.rows.items():
            groups[key(sequence.info)][sequence] = rows
        return {name: Frames(rows) for name, rows in groups.items()}

    def with_depth(self) -> Frames:
        """Return the frames that came with a depth map."""
        return Frames(
            {
                sequence: np.intersect1d(rows, sequence.info.measured_rows(sequence.table.rows))
                for sequence, rows in self.rows.items()
                if sequence.info.depth_type
            }
        )

    def evenly_spaced(self, count: int) -> list[Frame]:
        """Pick at most `count` frames, evenly spaced from the first to the last."""
        return [self[round(i)] for i in np.linspace(0, len(self) - 1, min(count, len(self)))]

    def subsample(self, count: int) -> Frames:
        """Like `evenly_spaced`, but the result is a `Frames`."""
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
