"""Computing a data set's missing cues, with one task for each shard."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ..core.arrays import Size
from ..core.cluster import AUTOMATIC, Cluster, run_shards
from ..core.errors import DepthcueError
from ..core.progress import Report, Status, silent
from ..datasets import Dataset, Frames, open_dataset
from ..datasets.frames import Sequence
from ..datasets.store import Location
from ..datasets.writer import lock
from . import storage
from .base import Cue, CueArrays
from .fitting import choose_cues, prepare_cues
from .objects.class_tables import TableCue
from .objects.found_classes import found_classes
from .shards import Shard, Target, extract_shard


@dataclass(frozen=True)
class ExtractionResult:
    """The cues as they were stored, and how many of the data set's `frames` needed work."""

    cues: list[Cue]
    computed: int  # frames that lacked at least one cue
    frames: int
    unknown_classes: dict[str, list[str]]  # by letter: classes that a cue treats as background


def extract_cues(
    location: Location,
    cues: str | list[Cue],
    cluster: Cluster = AUTOMATIC,
    report: Report = silent,
    fit_on: str = "train",
) -> ExtractionResult:
    """Extract cues for every frame, and make them the variants that training uses by default.

    Frames that already have them are skipped, so calling it again resumes.

    Args:
        location: The data set's folder or fsspec URL.
        cues: Letters such as "RFO", or cues from `configure_cues`.
        cluster: The workers and the device to use.
        report: A callback that receives progress.
        fit_on: The training split on which to fit cues that need fitting.
    """
    dataset = open_dataset(location)
    frames = dataset.frames()
    wanted = choose_cues(dataset, cues, {}, fit_on) if isinstance(cues, str) else cues
    wanted = [cue.on(cluster.device or cue.device) for cue in wanted]
    cues = prepare_cues(dataset, wanted, fit_on, report)
    with _locked(dataset, cues):
        computed = _add_missing(dataset, cues, frames, cluster, report)
        for cue in cues:
            storage.make_default(dataset, cue)
        unknown = _unknown_classes(dataset, cues, frames, report)
    return ExtractionResult(cues, computed, len(frames), unknown)


def ensure_cues(
    dataset: Dataset,
    cues: list[Cue],
    frames: Frames,
    report: Report,
    cluster: Cluster = AUTOMATIC,
    wait: bool = False,
) -> None:
    """Extract exactly these variants for these frames. If none is missing, nothing is written.

    If another process is writing the same cues, `wait` waits for it instead of raising an error.
    """
    missing = [cue for cue in cues if not storage.is_extracted(dataset, cue, frames)]
    with _locked(dataset, missing, report if wait else None):
        _add_missing(dataset, missing, frames, cluster, report)


@contextmanager
def _locked(dataset: Dataset, cues: list[Cue], waiting: Report | None = None) -> Iterator[None]:
    """Lock the cues for writing. With `waiting`, report there and wait if they are locked."""
    with ExitStack() as locks:
        for letter in {each.letter for cue in cues for each in [cue, *cue.stages]}:
            try:
                locks.enter_context(lock(dataset.location, f"cue-{letter}"))
            except DepthcueError as busy:
                if not waiting:
                    raise
                waiting(Status(f"{busy.problem} Waiting for it to finish."))
                locks.enter_context(lock(dataset.location, f"cue-{letter}", wait=True))
        yield


def _add_missing(
    dataset: Dataset, cues: list[Cue], frames: Frames, cluster: Cluster, report: Report
) -> int:
    device = cluster.device or next((cue.device for cue in cues if cue.device), None)
    stages = {stage.fingerprint: stage for cue in cues for stage in cue.on(device).stages}
    for cue in [*stages.values(), *cues]:
        storage.add_variant(dataset, cue)
    targets: dict[tuple[Sequence, int], list[Target]] = defaultdict(list)
    for stage in stages.values():
        empty = cache(partial(_empty, stage))
        for sequence, rows in frames.rows.items():
            table = storage.open_cue_table(dataset, stage, sequence) or storage.create_cue_table(
                dataset, stage, sequence, empty(sequence.info.size)
            )
            source = (
                storage.open_cue_table(dataset, stage.source, sequence) if stage.source else None
            )
            for number in table.missing_shards(holding=rows):
                targets[sequence, number].append(Target(stage, table, source))

    stored = dataset.frames().rows
    shards = [
        Shard(seq, number, np.isin(seq.table.shard_rows(number), stored[seq]), wanted, device)
        for (seq, number), wanted in targets.items()
    ]
    count = sum(int(shard.kept.sum()) for shard in shards)
    needed = {t.stage.letter: t.stage for shard in shards for t in shard.targets}
    run_shards(
        extract_shard,
        shards,
        title=f"Extracting {', '.join(needed)}",
        frames=count,
        cluster=replace(cluster, device=device),
        report=report,
        runs_networks=any(
            target.stage.runs_network for shard in shards for target in shard.targets
        ),
    )
    return count


def _empty(stage: Cue, size: Size) -> CueArrays:
    try:
        return stage.empty(size)
    except Exception as error:  # a user's own cue may raise anything
        raise DepthcueError(
            f"Cue {stage.letter} fails on a black image: {error!r}",
            "A black image is used to find the shapes to store. Make `encode` accept one, or "
            "define the method `empty`.",
        ) from error


def _unknown_classes(
    dataset: Dataset, cues: list[Cue], frames: Frames, report: Report
) -> dict[str, list[str]]:
    classes_by_source: dict[str, set[str]] = {}
    unknown = {}
    for cue in (cue for cue in cues if isinstance(cue, TableCue)):
        if (source := cue.source).fingerprint not in classes_by_source:
            classes_by_source[source.fingerprint] = found_classes(dataset, source, frames, report)
        unknown[cue.letter] = sorted(
            name for name in classes_by_source[source.fingerprint] if not cue.knows(name)
        )
    return {letter: names for letter, names in unknown.items() if names}
