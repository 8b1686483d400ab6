"""Adding sequences to a data set. Readers see none of it until it is published."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from ..core.arrays import Size
from ..core.errors import DepthcueError
from ..core.files import exclusive_lock
from ..core.progress import Report, Status
from .frames import Frames, Sequence, SequenceInfo
from .leaks import drop_duplicates, refuse_shared_images
from .spans import from_spans, to_spans
from .splitting.splits import ROLES, Split, Subset, expected_frames, refuse_shared_scenes, scenes_in
from .store import (
    FORMAT_VERSION,
    Dataset,
    Location,
    is_url,
    open_sequence,
    read_catalogue,
    resolve,
    sequence_names,
)
from .table import Column, Table, read_attributes

POSE = Column("float64", {"pose_row": 4, "pose_column": 4})

# A shard is held in memory while it is written. It is also the most that a killed job can lose.
_SHARD_FRAMES = 32
_SHARD_PIXELS = 32_000_000
_GROUP_NAME = re.compile(r"[^\W_][\w.+-]*(?<!\.)")  # a valid folder name on every system


class DatasetWriter:
    """Adds sequences and splits to a data set. Get one from `write_dataset`.

    Call `add_sequence`, fill the table that it returns from any thread or process, and `publish`.
    """

    def __init__(self, location: str, catalogue: dict[str, Any]) -> None:
        self.location = location
        self._catalogue = catalogue
        # Timelines that are added here are stored with the next change of the splits.
        self.timelines = dict(Dataset(location, catalogue).timelines)
        self.drops_copies = False  # drop duplicates from held-out splits instead of refusing
        self._dropped: Counter[str] = Counter()  # frames, by split
        self._scenes: dict[str, str] = {}  # by sequence
        self._finished: dict[str, Sequence | None] = {}  # cached, along with their fingerprints

    def add_sequence(
        self,
        info: SequenceInfo,
        frame_ids: list[str],
        columns: Mapping[str, Column] | None = None,
        stamps: list[str] | None = None,
    ) -> Table:
        """Create a sequence's table, or reopen it if the same sequence was started before.

        Args:
            info: The sequence's metadata.
            frame_ids: One id per row, unique within the data set.
            columns: Any columns besides `rgb` and `depth`, such as `pose`.
            stamps: For each shard, a hash of the sizes and times of its source files.
        """
        if not _GROUP_NAME.fullmatch(info.name):
            raise DepthcueError(
                f"{info.name!r} is not a valid name for a sequence.",
                "Use only letters, digits, '_', '-' and '.'.",
            )
        height, width = info.size
        pixels = {"y": height, "x": width}
        own = {"rgb": Column("uint8", {**pixels, "colour": 3})}
        if info.depth_type:
            own["depth"] = Column(info.depth_type, pixels, {"units_per_metre": info.depth_units})
        table = Table(
            f"{self.location}/sequences/{info.name}",
            rows=len(frame_ids),
            shard_size=shard_size(info.size),
            columns={**own, **(columns or {})},
            has_fingerprints=True,
        )
        plain = json.loads(json.dumps(asdict(info)))
        if old := open_sequence(self.location, info.name):
            same = old.info == SequenceInfo.from_plain(plain) and old.table.columns == table.columns
            if same and old.frame_ids.tolist() == frame_ids:
                return old.table
            if info.name in self._catalogue["sequences"] or not self._is_disposable(old):
                raise DepthcueError(
                    f"{self.location} already has a sequence {info.name}, which was made from "
                    "other files or settings.",
                    "Write to a new data set, or use the same files and settings as before.",
                )
        zarr.open_group(table.location, mode="w").create_array(
            "frame_id",
            data=np.array(frame_ids, np.dtypes.StringDType()),
            chunks=(len(frame_ids),),
            compressors=[ZstdCodec(), Crc32cCodec()],
            dimension_names=("frame",),
        )
        table.create({"sequence": plain} | ({"stamps": stamps} if stamps else {}))
        self._scenes[info.name] = info.scene
        return table

    @staticmethod
    def stamps_of(table: Table) -> list[str]:
        return read_attributes(table.location).get("stamps", [])

    @staticmethod
    def update_stamps(table: Table, stamps: list[str]) -> None:
        zarr.open_group(table.location, mode="r+").update_attributes({"stamps": stamps})

    @property
    def published(self) -> set[str]:
        """The names of the sequences that readers can see."""
        return set(self._catalogue["sequences"])

    def refuse_known_ids(self, ids: Mapping[str, Iterable[str]]) -> None:
        """Refuse new sequences with frames that are already stored in another sequence.

        The second copy of a frame could end up in a different split. `ids` is by sequence name.
        """
        new = {str(id_) for each in ids.values() for id_ in each}
        for name in sorted(self.published - ids.keys()):
            sequence = open_sequence(self.location, name)
            if sequence and (known := new.intersection(sequence.frame_ids.tolist())):
                raise DepthcueError(
                    f"{self.location} already has a frame {min(known)}, in the sequence {name}.",
                    "If its folder has changed since then, import it into a new data set. If "
                    "this is another folder with the same name, rename it.",
                )

    def publish(
        self, names: Iterable[str], splits: Mapping[str, Split] | None = None, mix: bool = False
    ) -> None:
        """Make finished sequences visible to readers and add them to splits, in one atomic write.

        A split may list rows that were left out, and sequences that are not published yet, which
        readers count as missing. Sequences that were published earlier stay in their splits. `mix`
        allows joining splits that follow different lists.
        """
        sequences = dict(self._catalogue["sequences"])
        for name in names:
            sequence = self._finished[name] = open_sequence(self.location, name)
            if sequence is None or sequence.table.missing_shards():
                raise ValueError(f"sequence {name} is not finished")
            sequences[name] = to_spans(np.flatnonzero(sequence.table.kept()))
        self._catalogue = self._catalogue | {"format_version": FORMAT_VERSION}
        self._commit(dict(sorted(sequences.items())), self.splits_with(splits or {}, mix))

    def splits_with(self, additions: Mapping[str, Split], mix: bool = False) -> dict[str, Any]:
        """Return the catalogue's splits as `publish` would write them with these additions."""
        records, published = dict(self._catalogue["splits"]), self.published
        is_resumed = any(name in published for split in additions.values() for name in split.rows)
        for name, split in additions.items():
            new = _record(split)
            new["rows"] = {key: rows for key, rows in new["rows"].items() if key not in published}
            if not new["rows"] and (is_resumed or name in records):
                continue
            old = records.get(name, new)
            if old.get("source") != split.source and mix:
                new |= {"source": None, "expected": expected_frames(old) + expected_frames(new)}
            elif old.get("source") != split.source:
                raise DepthcueError(
                    f"The split {name} of {self.location} follows "
                    f"{old.get('source') or 'no list'}, but these frames follow "
                    f"{split.source or 'no list'}.",
                    "Use the same lists as before, or import into a new data set and join the "
                    "two with `depthcue dataset merge`.",
                )
            records[name] = new | {"rows": old["rows"] | new["rows"]}
        return records

    def would_change(self, split: str, new: Split | Subset | None) -> bool:
        """Whether a split of that name exists and differs from `new`."""
        old = self._catalogue["splits"].get(split)
        return old is not None and old != (new and _record(new))

    def replace_splits(self, changes: Mapping[str, Split | Subset | None]) -> None:
        """Set these splits. A value of None removes a split, along with its subsets."""
        changed = {name: new and _record(new) for name, new in changes.items()}
        records = {k: v for k, v in (self._catalogue["splits"] | changed).items() if v}
        kept = {k: v for k, v in records.items() if v.get("of", k) in records}
        self._commit(self._catalogue["sequences"], kept)

    def scene_of(self, names: Collection[str]) -> dict[str, str]:
        """Map each of these sequence names to its scene."""
        for name in names:
            if name not in self._scenes and (sequence := open_sequence(self.location, name)):
                self._scenes[name] = sequence.info.scene
        return {name: self._scenes[name] for name in names if name in self._scenes}

    def scene_splits(self) -> dict[str, str]:
        """Map each published scene, or block of a scene, to "train", "val" or "test"."""
        return {
            scene: split
            for split, record in self._catalogue["splits"].items()
            if split in ROLES
            for scene in scenes_in(record, self.scene_of(record["rows"]), self.timelines)
        }

    def report_dropped(self, report: Report) -> None:
        for split, count in self._dropped.items():
            reason = "they or nearby frames look like frames of another split"
            report(Status(f"{count} frames are left out of {split}, since {reason}."))

    def discard_unfinished_imports(self) -> None:
        files, folder = fsspec.url_to_fs(f"{self.location}/sequences")
        for name in set(sequence_names(self.location)) - self.published:
            sequence = open_sequence(self.location, name)
            if sequence is None or self._is_disposable(sequence):
                files.rm(f"{folder}/{name}", recursive=True)

    def _commit(self, sequences: dict[str, Any], splits: dict[str, Any]) -> None:
        refuse_shared_scenes(splits, self.scene_of(sequences), self.timelines)
        if self.drops_copies:
            splits = self._without_copies(splits, sequences)
        refuse_shared_images({k: self._frames_of(v, sequences) for k, v in splits.items()})
        catalogue = self._catalogue | {"sequences": sequences, "splits": splits}
        if self.timelines:
            catalogue["timelines"] = {k: asdict(v) for k, v in sorted(self.timelines.items())}
        zarr.open_group(self.location, mode="r+").update_attributes(catalogue)
        self._catalogue = catalogue

    def _without_copies(self, splits: dict[str, Any], finished: Collection[str]) -> dict[str, Any]:
        """Drop duplicates from held-out splits, and remove any split that this leaves empty."""
        frames = {name: self._frames_of(record, finished) for name, record in splits.items()}
        kept, records = drop_duplicates(frames), dict(splits)
        for name in (name for name in splits if len(kept[name]) < len(frames[name])):
            self._dropped[name] += len(frames[name]) - len(kept[name])
            rows = {k: v for k, v in splits[name]["rows"].items() if k not in finished}
            rows |= {each.info.name: to_spans(own) for each, own in kept[name].rows.items()}
            records[name] = splits[name] | {"rows": dict(sorted(rows.items()))}
            if not rows:
                records = {k: v for k, v in records.items() if name not in (k, v.get("of"))}
        return records

    def _frames_of(self, record: Mapping[str, Any], finished: Collection[str]) -> Frames:
        """The frames of a split that lie in the `finished` sequences. A subset has none."""
        rows = {name: spans for name, spans in record.get("rows", {}).items() if name in finished}
        for name in rows.keys() - self._finished.keys():
            self._finished[name] = open_sequence(self.location, name)
        return Frames(
            {each: from_spans(rows[name]) for name in rows if (each := self._finished[name])}
        )

    @staticmethod
    def _is_disposable(unpublished: Sequence) -> bool:
        """An unfinished import can be repeated from its files, but recorded frames cannot."""
        return unpublished.info.source != "capture" or not unpublished.table.kept().any()


@contextmanager
def write_dataset(location: Location) -> Iterator[DatasetWriter]:
    """Open or create a data set for writing, and hold its lock while the block runs."""
    location = resolve(location)
    if read_catalogue(location) is None:
        _refuse_other_files(location)
    with lock(location, "frames"):
        catalogue = read_catalogue(location) or _create(location)
        _complete_layout(location)
        yield DatasetWriter(location, catalogue)


def shard_size(size: Size) -> int:
    """The number of frames in a shard, for frames of this (height, width)."""
    return min(_SHARD_FRAMES, max(1, _SHARD_PIXELS // (size[0] * size[1])))


def lock(location: str, part: str, wait: bool = False) -> AbstractContextManager[None]:
    """Lock a part of a data set, such as "frames" or "cue-R". Object stores have no locks."""
    if is_url(location):
        return nullcontext()
    return exclusive_lock(Path(location, "locks", part), of=f"the {part} of {location}", wait=wait)


def _record(split: Split | Subset) -> dict[str, Any]:
    if isinstance(split, Subset):
        return asdict(split)
    rows = {name: to_spans(numbers) for name, numbers in sorted(split.rows.items())}
    return {"rows": rows, "source": split.source, "expected": split.expected}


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
    zarr.create_group(location, attributes=catalogue)
    return catalogue


def _complete_layout(location: str) -> None:
    """Create whatever a writer that was killed may have left out."""
    root = zarr.open_group(location, mode="r+", use_consolidated=False)
    root.require_group("sequences")
    # `locks` is an empty array, because Zarr warns about unknown files in a group's folder.
    if "locks" not in root:
        root.create_array("locks", shape=(0,), dtype="uint8", dimension_names=("lock",))
