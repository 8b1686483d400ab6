"""Cues in a data set: `cues/<letter>/<fingerprint>` holds a variant's fit and its frames."""

import numpy as np
import zarr

from ..core.errors import DepthcueError
from ..datasets import Dataset, Frame, Frames, open_dataset
from ..datasets.frames import Sequence
from ..datasets.store import Location
from ..datasets.table import Column, Table, read_attributes
from .base import Cue, Stored
from .catalogue import cue_kind, describe_cue, restore_cue


def load_cue(name: str, dataset: Location | None = None) -> Cue:
    """A cue by letter or name; with a data set, as it was last extracted there."""
    kind = cue_kind(name)
    return kind() if dataset is None else default_variant(open_dataset(dataset), kind)


def default_variant(dataset: Dataset, kind: type[Cue]) -> Cue:
    """The variant that `cues extract` last finished. Cues that learn nothing have one anyway."""
    default = read_attributes(f"{dataset.location}/cues/{kind.letter}").get("default")
    if default is not None:
        return _read_variant(dataset, kind, default)
    if kind.is_learned:
        raise _not_extracted(dataset, kind.letter)
    return kind()


def variants(dataset: Dataset, kind: type[Cue]) -> list[Cue]:
    names = read_attributes(f"{dataset.location}/cues/{kind.letter}").get("variants", [])
    return [_read_variant(dataset, kind, name) for name in names]


def add_variant(dataset: Dataset, cue: Cue) -> None:
    """Store a cue's settings and fit. The caller holds the lock of its letter."""
    letter = _writable(dataset).require_group(f"cues/{cue.letter}")
    listed = read_attributes(f"{dataset.location}/cues/{cue.letter}").get("variants", [])
    if cue.fingerprint in listed:
        return
    variant = letter.create_group(cue.fingerprint, attributes=describe_cue(cue), overwrite=True)
    variant.create_group("frames")
    for name, array in (cue.fit.arrays if cue.fit else {}).items():
        axes = [f"{name}_{axis}" for axis in range(array.ndim)]
        variant.create_array(name, data=array, dimension_names=axes)
    letter.update_attributes({"variants": [*listed, cue.fingerprint]})  # last: now it is whole


def make_default(dataset: Dataset, cue: Cue) -> None:
    _writable(dataset)[f"cues/{cue.letter}"].update_attributes({"default": cue.fingerprint})


def open_cue_table(dataset: Dataset, cue: Cue, sequence: Sequence) -> Table | None:
    return Table.open(_table_location(dataset, cue, sequence))


def create_cue_table(dataset: Dataset, cue: Cue, sequence: Sequence, empty: Stored) -> Table:
    """A table for arrays like `empty`, with the same rows and shards as the sequence."""
    columns = {
        name: Column(array.dtype.name, {f"{name}_{i}": n for i, n in enumerate(array.shape)})
        for name, array in empty.items()
    }
    location = _table_location(dataset, cue, sequence)
    table = Table(location, sequence.table.rows, sequence.table.shard_size, columns)
    table.create()
    return table


def is_extracted(dataset: Dataset, cue: Cue, frames: Frames) -> bool:
    return not cue.is_stored or all(
        (table := open_cue_table(dataset, cue, sequence)) and not table.missing_shards(rows)
        for sequence, rows in frames.rows.items()
    )


class CueReader:
    """Reads the stored cues of some frames. It fails at once if any of them lacks one."""

    def __init__(self, dataset: Dataset, cues: list[Cue], frames: Frames) -> None:
        if lacking := [cue.letter for cue in cues if not is_extracted(dataset, cue, frames)]:
            raise _not_extracted(dataset, "".join(lacking))
        self._tables = {
            sequence.info.name: [open_cue_table(dataset, cue, sequence) for cue in cues]
            for sequence in frames.sequences
        }

    def __call__(self, frame: Frame) -> list[Stored]:
        return [
            {name: table.read(name, frame.row) for name in table.columns} if table else {}
            for table in self._tables[frame.sequence.info.name]
        ]


def _read_variant(dataset: Dataset, kind: type[Cue], fingerprint: str) -> Cue:
    location = f"{dataset.location}/cues/{kind.letter}/{fingerprint}"
    group = zarr.open_group(location, mode="r", use_consolidated=False)
    return restore_cue(group.attrs, {name: np.asarray(array[:]) for name, array in group.arrays()})


def _writable(dataset: Dataset) -> zarr.Group:
    return zarr.open_group(dataset.location, mode="r+", use_consolidated=False)


def _table_location(dataset: Dataset, cue: Cue, sequence: Sequence) -> str:
    return f"{dataset.location}/cues/{cue.letter}/{cue.fingerprint}/frames/{sequence.info.name}"


def _not_extracted(dataset: Dataset, letters: str) -> DepthcueError:
    return DepthcueError(
        f"Cue {', '.join(letters)} has not been extracted for all of {dataset.location}.",
        f'Run: depthcue cues extract "{dataset.location}" --cues {letters}',
    )
