"""Computing cues for a data set's frames: one task a shard, and only what is missing."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..core.arrays import Array
from ..core.cluster import AUTOMATIC, Cluster, run_shards
from ..core.progress import Report, silent
from ..datasets import Dataset, Frames, open_dataset
from ..datasets.frames import Sequence
from ..datasets.store import Location
from ..datasets.table import Table
from ..datasets.writer import lock
from . import storage
from .base import Cue
from .catalogue import configure_cues


@dataclass(frozen=True)
class Extracted:
    cues: list[Cue]
    computed: int  # frames that lacked at least one of them
    frames: int


@dataclass(frozen=True)
class _Shard:
    source: Table
    number: int
    kept: Array
    targets: list[tuple[Cue, Table]]


def extract_cues(
    location: Location, cues: str | list[Cue], cluster: Cluster = AUTOMATIC, report: Report = silent
) -> Extracted:
    """Extract cues for every frame, and make them the variants that training takes.

    A cue that learns and has no fit is fitted first, on the training split alone.
    """
    dataset = open_dataset(location)
    frames = dataset.frames()
    cues = configure_cues(cues) if isinstance(cues, str) else cues
    with _locked(dataset, cues):
        cues = [_fitted(dataset, cue, report) for cue in cues]
        computed = _add_missing(dataset, cues, frames, cluster, report)
        for cue in cues:
            if cue.is_stored:
                storage.make_default(dataset, cue)
    return Extracted(cues, computed, len(frames))


def ensure_cues(dataset: Dataset, cues: list[Cue], frames: Frames, report: Report) -> None:
    """Extract exactly these variants for these frames. With nothing missing, it only reads."""
    lacking = [cue for cue in cues if not storage.is_extracted(dataset, cue, frames)]
    with _locked(dataset, lacking):
        _add_missing(dataset, lacking, frames, AUTOMATIC, report)


@contextmanager
def _locked(dataset: Dataset, cues: list[Cue]) -> Iterator[None]:
    with ExitStack() as locks:
        for cue in cues:
            locks.enter_context(lock(dataset.location, f"cue-{cue.letter}"))
        yield


def _fitted(dataset: Dataset, cue: Cue, report: Report) -> Cue:
    if cue.fit or not cue.is_learned:
        return cue
    training = dataset.frames("train")
    for earlier in storage.variants(dataset, type(cue)):
        if earlier.settings == cue.settings and earlier.scenes <= training.scenes:
            return earlier
    return cue.fitted_on(training, report)


def _add_missing(
    dataset: Dataset, cues: list[Cue], frames: Frames, cluster: Cluster, report: Report
) -> int:
    targets: dict[tuple[Sequence, int], list[tuple[Cue, Table]]] = defaultdict(list)
    for cue in (cue for cue in cues if cue.is_stored):
        storage.add_variant(dataset, cue)
        empty = cache(cue.empty)
        for sequence, rows in frames.rows.items():
            table = storage.open_cue_table(dataset, cue, sequence) or storage.create_cue_table(
                dataset, cue, sequence, empty(sequence.info.size)
            )
            for number in table.missing_shards(holding=rows):
                targets[sequence, number].append((cue, table))

    stored = dataset.frames().rows
    shards = [
        _Shard(seq.table, number, np.isin(seq.table.shard_rows(number), stored[seq]), wanted)
        for (seq, number), wanted in targets.items()
    ]
    count = sum(int(shard.kept.sum()) for shard in shards)
    needed = {cue.letter: cue for shard in shards for cue, _ in shard.targets}
    gpus = _count_gpus() if any(cue.is_learned for cue in needed.values()) else 0
    title = f"Extracting {''.join(needed)}"
    run_shards(
        _extract_shard, shards, title=title, frames=count, cluster=cluster, report=report, gpus=gpus
    )
    return count


def _extract_shard(shard: _Shard) -> int:
    slots = np.flatnonzero(shard.kept)
    rows = shard.source.shard_rows(shard.number)
    images = [shard.source.read("rgb", rows[slot]) for slot in slots]
    for cue, table in shard.targets:
        data = table.empty_shard(shard.number)
        for slot, stored in zip(slots, cue.encode_many(images), strict=True):
            for name, values in stored.items():
                data[name][slot] = values
        table.write_shard(shard.number, data, shard.kept)
    return len(images)


def _count_gpus() -> int:
    import torch

    return torch.cuda.device_count()
