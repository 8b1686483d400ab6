"""Verifying and merging data sets, including their cues."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from ..core.cluster import AUTOMATIC, Cluster, run_shards
from ..core.errors import DepthcueError
from ..core.progress import Report, Status, silent
from ..cues.storage import copy_variant, stored_variants
from ..datasets import Dataset, Frames, open_dataset
from ..datasets.frames import Sequence
from ..datasets.leaks import refuse_shared_images
from ..datasets.spans import Spans
from ..datasets.splitting.splits import Subset, refuse_shared_scenes
from ..datasets.store import Location, open_sequence, read_catalogue, resolve, sequence_names
from ..datasets.table import Table
from ..datasets.writer import lock, write_dataset

_READERS = 4  # checking waits for the disk or the network, not for the CPU


@dataclass(frozen=True)
class Fault:
    """A shard, or a whole table if `shard` is None, that cannot be read."""

    table: str  # its path within the data set
    shard: int | None
    kind: str  # "damaged", "unfinished" or "vanished"


@dataclass(frozen=True)
class VerifyResult:
    """How many finished shards were checked, and the faults that were found."""

    shards: int
    faults: list[Fault]


def verify_dataset(
    location: Location, repair: bool = False, report: Report = silent
) -> VerifyResult:
    """Check every checksum in a data set, and list the damaged, unfinished and missing shards.

    With `repair`, damaged shards are marked as unfinished, so that the command that wrote them
    writes them again, and unfinished imports are deleted.
    """
    location = resolve(location)
    dataset = Dataset(location, read_catalogue(location) or open_dataset(location).catalogue)
    if repair:
        with write_dataset(location) as writer:
            writer.discard_unfinished_imports()
    variants = stored_variants(dataset)
    names = sorted({*sequence_names(location), *dataset.catalogue["sequences"]})
    sequences = {name: open_sequence(location, name) for name in names}
    faults = [Fault(f"sequences/{n}", None, "vanished") for n in names if not sequences[n]]
    without_ids = [name for name, each in sequences.items() if each and not _has_ids(each)]
    faults += [Fault(f"sequences/{name}/frame_id", None, "vanished") for name in without_ids]
    tables = [each.table for each in sequences.values() if each]
    tables += [table for variant in variants for table in variant.tables.values()]

    def fault(table: Table, shard: int, kind: str) -> Fault:
        return Fault(table.location.removeprefix(f"{location}/"), shard, kind)

    finished = []
    for table in tables:
        missing = set(table.missing_shards())
        faults += [fault(table, shard, "unfinished") for shard in sorted(missing)]
        finished += [(table, shard) for shard in range(table.shards) if shard not in missing]
    with ExitStack() as stack:
        parts = {"frames", *(f"cue-{variant.description['letter']}" for variant in variants)}
        for part in parts if repair else ():
            stack.enter_context(lock(location, part))
        pool = ThreadPoolExecutor(_READERS)
        stack.callback(pool.shutdown, cancel_futures=True)
        for done, is_intact in enumerate(pool.map(_is_intact, finished)):
            table, shard = finished[done]
            if not is_intact:
                faults.append(fault(table, shard, "damaged"))
                if repair:
                    table.mark_unfinished(shard)
            report(Status("Verifying", done + 1, len(finished), "shards"))
    return VerifyResult(len(finished), faults)


def merge_datasets(
    sources: list[Location], target: Location, cluster: Cluster = AUTOMATIC, report: Report = silent
) -> int:
    """Copy data sets, with their splits and cues, into a new or existing one.

    Splits with the same name are joined. An interrupted merge resumes when it is run again. Returns
    the number of frames in `target`.
    """
    datasets = [open_dataset(source) for source in sources]
    if resolve(target) in [dataset.location for dataset in datasets]:
        raise DepthcueError(
            f"{target} is both a source and the output of the merge.",
            "Remove it from the sources. The other data sets are then added to it.",
        )
    with write_dataset(target) as writer:
        everything = [*datasets, *([open_dataset(target)] if writer.published else [])]
        _refuse_leaks(everything)
        for dataset in datasets:
            records = dataset.catalogue["splits"]
            splits = {name: dataset.split(name) for name in records if "rows" in records[name]}
            writer.refuse_known_ids({k: each.frame_ids for k, each in dataset.sequences.items()})
            pairs = [
                (
                    each.table,
                    writer.add_sequence(each.info, each.frame_ids.tolist(), each.table.columns),
                )
                for each in dataset.sequences.values()
            ]
            _copy(pairs, cluster, report)
            writer.timelines |= dataset.timelines
            writer.publish(dataset.sequences, splits, mix=True)
            subsets = {name: Subset(**records[name]) for name in records.keys() - splits}
            writer.replace_splits(
                {k: v for k, v in subsets.items() if not writer.would_change(k, v)}
            )
            for variant in stored_variants(dataset):
                with lock(writer.location, f"cue-{variant.description['letter']}"):
                    _copy(copy_variant(variant, open_dataset(target)), cluster, report, cues=True)
    return len(open_dataset(target).frames())


def _refuse_leaks(datasets: list[Dataset]) -> None:
    joined: dict[str, dict[str, dict[str, Spans]]] = defaultdict(lambda: {"rows": {}})
    for dataset in datasets:
        for name, record in dataset.catalogue["splits"].items():
            joined[name]["rows"].update(record.get("rows", {}))
    scenes = {name: each.info.scene for d in datasets for name, each in d.sequences.items()}
    timelines = {name: each for d in datasets for name, each in d.timelines.items()}
    refuse_shared_scenes(joined, scenes, timelines)
    refuse_shared_images(
        {
            name: Frames.union(each.frames(name) for each in datasets if name in each.splits)
            for name, record in joined.items()
            if record["rows"]
        }
    )


def _has_ids(sequence: Sequence) -> bool:
    try:
        return len(sequence.frame_ids) == sequence.table.rows
    except DepthcueError:
        return False


def _is_intact(shard: tuple[Table, int]) -> bool:
    try:
        shard[0].check_shard(shard[1])
    except DepthcueError:
        return False
    return True


def _copy(
    pairs: list[tuple[Table, Table]], cluster: Cluster, report: Report, cues: bool = False
) -> None:
    tasks = [
        (source, target, shard)
        for source, target in pairs
        # A cue may have been extracted for only some shards, but a missing shard of frames is an
        # error.
        for shard in sorted(
            {*target.missing_shards()} - {*(source.missing_shards() if cues else ())}
        )
    ]
    frames = sum(len(source.shard_rows(shard)) for source, _, shard in tasks)
    title = "Copying cues" if cues else "Copying"
    run_shards(_copy_shard, tasks, title=title, frames=frames, cluster=cluster, report=report)


def _copy_shard(task: tuple[Table, Table, int]) -> int:
    source, target, shard = task
    source.copy_shard(shard, target)
    return len(source.shard_rows(shard))
