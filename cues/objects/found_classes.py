"""Which classes a data set's masks hold. A note beside each shard spares reading every frame."""

import json
from collections.abc import Iterable
from contextlib import suppress

import fsspec
import numpy as np

from ...core.arrays import Array
from ...core.progress import Report, Status
from ...datasets import Dataset, Frames
from ...datasets.table import Table
from ..segmentation import Segmentation, read_names
from ..storage import open_cue_table

# In the folder of an array, where Zarr looks only for the files that it knows.
_NOTE = "{table}/names/classes.{shard}.json"


def note_classes(table: Table, shard: int, names: Iterable[Array]) -> list[str]:
    """Write down and return the classes of a shard, given each of its frames' stored `names`."""
    classes = sorted({name for each in names for name in read_names(each)})
    files, folder = fsspec.url_to_fs(table.location)
    files.pipe_file(_NOTE.format(table=folder, shard=shard), json.dumps(classes).encode())
    return classes


def found_classes(
    dataset: Dataset, masks: Segmentation, frames: Frames, report: Report
) -> set[str]:
    """In the shards of all of a data set's `frames`. One without a note is read, and gets one."""
    classes, done = set[str](), 0
    for sequence, rows in frames.rows.items():
        table = open_cue_table(dataset, masks, sequence)
        assert table is not None, "the masks have been extracted"
        shards = np.unique(rows // table.shard_size).tolist()
        notes = _read_notes(table, shards)
        for shard in shards:
            if shard not in notes:
                own = rows[rows // table.shard_size == shard]
                notes[shard] = note_classes(table, shard, (table.read("names", k) for k in own))
                done += len(own)
                report(Status("Listing classes", done, len(frames)))
        classes.update(*notes.values())
    return classes


def _read_notes(table: Table, shards: list[int]) -> dict[int, list[str]]:
    """Those that are there and whole."""
    files, folder = fsspec.url_to_fs(table.location)
    paths, notes = [_NOTE.format(table=folder, shard=shard) for shard in shards], {}
    whole = [None] * len(paths)  # unlike `cat`, this takes no path for a pattern
    for shard, text in zip(shards, files.cat_ranges(paths, whole, whole), strict=True):
        with suppress(TypeError, ValueError):  # a missing file gives its exception
            notes[shard] = json.loads(text)
    return notes
