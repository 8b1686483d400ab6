"""Adding sequences to a data set. Readers see none of it until it is published."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import zarr
from numpy.typing import ArrayLike

from ..core.errors import DepthcueError
from ..core.files import sole_writer
from .frames import Sequence, SequenceInfo
from .store import (
    FORMAT_VERSION,
    Location,
    is_url,
    open_sequence,
    read_catalogue,
    resolve,
    to_spans,
)
from .table import Column, Table

POSE = Column("float64", {"pose_row": 4, "pose_column": 4})

# A shard is held in memory while it is written, and is the most that a kill can cost.
_SHARD_FRAMES = 32
_SHARD_PIXELS = 32_000_000
_GROUP_NAME = re.compile(r"[^\W_][\w.+-]*(?<!\.)")  # a folder's name on every system


class DatasetWriter:
    """Comes from `write_dataset`. Tables may be filled from any thread or process."""

    def __init__(self, location: str, catalogue: dict[str, Any]) -> None:
        self.location = location
        self._catalogue = catalogue

    def add_sequence(
        self, info: SequenceInfo, frame_ids: list[str], columns: Mapping[str, Column] | None = None
    ) -> Table:
        """The table of `rgb`, `depth` and any further columns: new, or as it was left."""
        if not _GROUP_NAME.fullmatch(info.name):
            raise DepthcueError(
                f"{info.name!r} cannot name a sequence.", "Use letters, digits, '_', '-' and '.'."
            )
        height, width = info.size
        pixels = {"y": height, "x": width}
        table = Table(
            f"{self.location}/sequences/{info.name}",
            rows=len(frame_ids),
            shard_size=min(_SHARD_FRAMES, max(1, _SHARD_PIXELS // (height * width))),
            columns={
                "rgb": Column("uint8", {**pixels, "colour": 3}),
                "depth": Column("uint16", pixels, {"units_per_metre": info.depth_units}),
                **(columns or {}),
            },
        )
        plain = json.loads(json.dumps(asdict(info)))
        if old := open_sequence(self.location, info.name):
            same = old.info == SequenceInfo.from_plain(plain) and old.table.columns == table.columns
            if same and old.frame_ids.tolist() == frame_ids:
                return old.table
            if info.name in self._catalogue["sequences"] or not self._is_disposable(old):
                raise DepthcueError(
                    f"{self.location} already has a sequence {info.name}, "
                    "made from other files or settings.",
                    "Write to a new data set, or use the same source as before.",
                )
        zarr.open_group(table.location, mode="w").create_array(
            "frame_id",
            data=np.array(frame_ids, np.dtypes.StringDType()),
            chunks=(len(frame_ids),),
            dimension_names=("frame",),
        )
        table.create({"sequence": plain})
        return table

    def publish(
        self, names: Iterable[str], splits: Mapping[str, Mapping[str, ArrayLike]] | None = None
    ) -> None:
        """Show finished sequences to readers, and add rows to splits, in one atomic write.

        `splits` maps split to sequence to rows. It may name rows that end up left out, and
        sequences that are yet to be published; readers count the latter as missing.
        """
        catalogue = json.loads(json.dumps(self._catalogue))
        for name in names:
            sequence = open_sequence(self.location, name)
            if sequence is None or sequence.table.missing_shards():
                raise ValueError(f"sequence {name} is not finished")
            catalogue["sequences"][name] = to_spans(np.flatnonzero(sequence.table.kept()))
        catalogue["sequences"] = dict(sorted(catalogue["sequences"].items()))
        for split, members in (splits or {}).items():
            listed = catalogue["splits"].setdefault(split, {"rows": {}})["rows"]
            listed.update({name: to_spans(rows) for name, rows in members.items()})
        zarr.open_group(self.location, mode="r+").update_attributes(catalogue)
        self._catalogue = catalogue

    def scene_splits(self) -> dict[str, str]:
        """The split to which each published scene belongs."""
        return {
            sequence.info.scene: split
            for split, members in self._catalogue["splits"].items()
            for name in members["rows"]
            if (sequence := open_sequence(self.location, name))
        }

    @staticmethod
    def _is_disposable(unpublished: Sequence) -> bool:
        """A half-done import can be made again from its files. A recording cannot."""
        return unpublished.info.source != "capture" or not unpublished.table.kept().any()


@contextmanager
def write_dataset(location: Location) -> Iterator[DatasetWriter]:
    """Open or make a data set, as the only writer of its frames."""
    location = resolve(location)
    if read_catalogue(location) is None:
        _refuse_other_files(location)
    with lock(location, "frames"):
        yield DatasetWriter(location, read_catalogue(location) or _create(location))


def lock(location: str, part: str) -> AbstractContextManager[None]:
    """Be the only writer of a part of a data set. Object stores have no locks."""
    if is_url(location):
        return nullcontext()
    return sole_writer(Path(location, "locks", part), of=f"the {part} of {location}")


def _refuse_other_files(location: str) -> None:
    files, folder = fsspec.url_to_fs(location)
    paths = files.ls(folder, detail=False) if files.exists(folder) else []
    if any(not path.endswith(("/locks", ".partial")) for path in paths):
        raise DepthcueError(
            f"{location} exists, and is not a depthcue data set.",
            "Choose a new name, or an empty folder.",
        )


def _create(location: str) -> dict[str, Any]:
    catalogue: dict[str, Any] = {"format": "depthcue", "format_version": FORMAT_VERSION}
    catalogue |= {"sequences": {}, "splits": {}}
    root = zarr.create_group(location, attributes=catalogue)
    root.require_group("sequences")
    # Zarr warns of stray files in a group, but not of those in an array's folder.
    root.create_array("locks", shape=(0,), dtype="uint8", dimension_names=("lock",))
    return catalogue
