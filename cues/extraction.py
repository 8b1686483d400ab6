"""Computing cues for a data set's frames: one task a shard, and only what is missing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from ..core.arrays import Array, Size
from ..core.cluster import AUTOMATIC, Cluster, run_shards
from ..core.errors import DepthcueError
from ..core.progress import Report, silent
from ..datasets import Dataset, Frame, Frames, open_dataset
from ..datasets import frames as stored_frames
from ..datasets.splits import role_of, sibling
from ..datasets.store import Location
from ..datasets.table import Table
from ..datasets.writer import lock
from . import storage
from .base import Cue, Stored, Subject
from .catalogue import configure_cues, has_setting
from .class_tables import TableCue
from .segmentation import read_names

_FRAMES_AT_ONCE = 16  # the next so many are read while these are computed


@dataclass(frozen=True)
class Extracted:
    cues: list[Cue]
    computed: int  # frames that lacked at least one of them
    frames: int
    unknown_classes: dict[str, list[str]]  # by cue; it treats them as background


@dataclass(frozen=True)
class _Target:
    stage: Cue
    table: Table
    source: Table | None


@dataclass(frozen=True)
class _Shard:
    sequence: stored_frames.Sequence
    number: int
    kept: Array
    targets: list[_Target]


def extract_cues(
    location: Location,
    cues: str | list[Cue],
    cluster: Cluster = AUTOMATIC,
    report: Report = silent,
    fit_on: str = "train",
) -> Extracted:
    """Extract cues for every frame, and make them the variants that training takes.

    A cue that learns and has no fit is fitted first, on that training split alone.
    """
    dataset = open_dataset(location)
    frames = dataset.frames()
    wanted = choose_cues(dataset, cues, {}, fit_on) if isinstance(cues, str) else cues
    cues = ready_cues(dataset, wanted, fit_on, report)
    with _locked(dataset, cues):
        computed = _add_missing(dataset, cues, frames, cluster, report)
        for cue in cues:
            storage.make_default(dataset, cue)
    return Extracted(cues, computed, len(frames), _unknown_classes(dataset, cues, frames))


def choose_cues(
    dataset: Dataset, letters: str, changes: Mapping[str, Any], fit_on: str
) -> list[Cue]:
    """A cue of which `changes` say nothing stays as the data set has it, unless that would leak."""
    others = {sibling(fit_on, "val"), sibling(fit_on, "test")}.intersection(dataset.splits)
    held_out = {scene for name in others for scene in dataset.frames(name).scenes}
    cues = []
    for cue in configure_cues(letters, changes):
        kind = type(cue)
        is_changed = any(has_setting(kind, key) for key in changes)
        own = None if is_changed else storage.find_default(dataset, kind)
        cues.append(cue if own is None or own.scenes & held_out else own)
    return cues


def ready_cues(dataset: Dataset, cues: list[Cue], fit_on: str, report: Report) -> list[Cue]:
    """Each prepared and fitted. An earlier fit on the same scenes serves again."""
    ready = []
    for cue in (cue.prepared() for cue in cues):
        if cue.needs_frames and not cue.fit:
            training = training_frames(dataset, fit_on)
            cue = earlier_fit(dataset, cue, training) or cue.fitted_on(training, report)
        ready.append(cue)
    return ready


def training_frames(dataset: Dataset, split: str) -> Frames:
    if role_of(split) != "train":
        raise DepthcueError(
            f"{split!r} is no training split.", "Fit on one, or scores would flatter."
        )
    if split not in dataset.splits or not dataset.frames(split):
        raise DepthcueError(
            f"{dataset.location} has no frames in a split {split!r} to learn from.",
            "Name another, make one with `dataset split`, or take a cue's fit with --fit-from.",
        )
    return dataset.frames(split)


def earlier_fit(dataset: Dataset, cue: Cue, training: Frames) -> Cue | None:
    fits = storage.variants(dataset, type(cue))
    return next(
        (e for e in fits if e.settings == cue.settings and e.scenes == training.scenes), None
    )


def ensure_cues(
    dataset: Dataset, cues: list[Cue], frames: Frames, report: Report, cluster: Cluster = AUTOMATIC
) -> None:
    """Extract exactly these variants for these frames. With nothing missing, it only reads."""
    lacking = [cue for cue in cues if not storage.is_extracted(dataset, cue, frames)]
    with _locked(dataset, lacking):
        _add_missing(dataset, lacking, frames, cluster, report)


@contextmanager
def _locked(dataset: Dataset, cues: list[Cue]) -> Iterator[None]:
    with ExitStack() as locks:
        for letter in {each.letter for cue in cues for each in [cue, *cue.stages]}:
            locks.enter_context(lock(dataset.location, f"cue-{letter}"))
        yield


def _add_missing(
    dataset: Dataset, cues: list[Cue], frames: Frames, cluster: Cluster, report: Report
) -> int:
    stages = {stage.fingerprint: stage for cue in cues for stage in cue.stages}
    for cue in [*stages.values(), *cues]:
        storage.add_variant(dataset, cue)
    targets: dict[tuple[stored_frames.Sequence, int], list[_Target]] = defaultdict(list)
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
                targets[sequence, number].append(_Target(stage, table, source))

    stored = dataset.frames().rows
    shards = [
        _Shard(seq, number, np.isin(seq.table.shard_rows(number), stored[seq]), wanted)
        for (seq, number), wanted in targets.items()
    ]
    count = sum(int(shard.kept.sum()) for shard in shards)
    needed = {t.stage.letter: t.stage for shard in shards for t in shard.targets}
    gpus = _count_gpus() if any(stage.runs_network for stage in needed.values()) else 0
    title = f"Extracting {', '.join(needed)}"
    run_shards(
        _extract_shard, shards, title=title, frames=count, cluster=cluster, report=report, gpus=gpus
    )
    return count


def _empty(stage: Cue, size: Size) -> Stored:
    try:
        return stage.empty(size)
    except Exception as error:  # a user's own cue may raise anything
        raise DepthcueError(
            f"Cue {stage.letter} fails on a black frame: {error!r}",
            "Let it take one, which shows the shapes to store; or give it a method `empty`.",
        ) from error


def _extract_shard(shard: _Shard) -> int:
    """Reading and writing have a thread of their own, so that a GPU does not wait for them."""
    rows = shard.sequence.table.shard_rows(shard.number)
    slots = np.flatnonzero(shard.kept)
    frames = [Frame(shard.sequence, rows[slot]) for slot in slots]
    computed: dict[str, list[Stored]] = {}
    with ThreadPoolExecutor(1) as disk:
        images = [disk.submit(_read_rgb, frame) for frame in frames]
        writes = []
        for target in shard.targets:
            stage, results = target.stage, computed.setdefault(target.stage.fingerprint, [])
            fresh = computed.get(stage.source.fingerprint) if stage.source else None
            for start in range(0, len(frames), _FRAMES_AT_ONCE):
                subjects = [
                    Subject(
                        images[k].result(),
                        frames[k],
                        fresh[k] if fresh else _source(target, frames[k]),
                    )
                    for k in range(len(frames))[start : start + _FRAMES_AT_ONCE]
                ]
                results += _encode(stage, subjects)
            data = target.table.empty_shard(shard.number)
            for slot, frame, stored in zip(slots, frames, results, strict=True):
                _check_form(stage, frame, stored, target.table)
                for name, values in stored.items():
                    data[name][slot] = values
            writes.append(disk.submit(target.table.write_shard, shard.number, data, shard.kept))
        for write in writes:
            write.result()
    return len(frames)


def _read_rgb(frame: Frame) -> Array:
    try:
        return frame.rgb
    except DepthcueError as error:
        raise DepthcueError(f"Frame {frame.id}: {error.problem}", error.fix) from None


def _source(target: _Target, frame: Frame) -> Stored:
    return target.source.read_row(frame.row) if target.source else {}


def _encode(stage: Cue, subjects: Sequence[Subject]) -> list[Stored]:
    """After a failure they go one by one, which finds the frame, and needs less memory."""
    try:
        return stage.encode_many(subjects)
    except DepthcueError:
        raise
    except Exception as error:  # a user's own cue may raise anything
        if len(subjects) > 1:
            return [_encode(stage, [subject])[0] for subject in subjects]
        frame = subjects[0].frame
        raise DepthcueError(
            f"Cue {stage.letter} fails on frame {frame and frame.id}: {error!r}",
            "Mend that, and run the command again: the other shards are kept.",
        ) from error


def _check_form(stage: Cue, frame: Frame, stored: Stored, table: Table) -> None:
    found = {name: (np.asarray(each).dtype.name, np.shape(each)) for name, each in stored.items()}
    wanted = {name: (column.dtype, column.shape) for name, column in table.columns.items()}
    if found != wanted:
        raise DepthcueError(
            f"Cue {stage.letter} gives {found} for frame {frame.id}, but {wanted} for a black one.",
            "Let its shapes and types depend on the frame's size alone.",
        )


def _unknown_classes(dataset: Dataset, cues: list[Cue], frames: Frames) -> dict[str, list[str]]:
    seen: dict[str, set[str]] = {}
    unknown = {}
    for cue in (cue for cue in cues if isinstance(cue, TableCue)):
        if (source := cue.source).fingerprint not in seen:
            seen[source.fingerprint] = {
                name
                for sequence, rows in frames.rows.items()
                if (table := storage.open_cue_table(dataset, source, sequence))
                for row in rows
                for name in read_names(table.read("names", row))
            }
        unknown[cue.letter] = sorted(
            name for name in seen[source.fingerprint] if not cue.knows(name)
        )
    return {letter: names for letter, names in unknown.items() if names}


def _count_gpus() -> int:
    import torch

    return torch.cuda.device_count()
