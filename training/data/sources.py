"""The data sets of a training run, and the check that no held-out frame is trained on."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import PurePath

from ...core.errors import DepthcueError
from ...core.progress import Report, silent
from ...cues.base import Cue, CueArrays
from ...cues.storage import CueReader
from ...datasets import Dataset, Frame, Frames, open_dataset
from ...datasets.leaks import UsedFrames, learn_from
from ...datasets.splitting.splits import sibling_split
from ...datasets.store import Location

type ReadCues = Callable[[Frame], list[CueArrays]]


@dataclass(frozen=True)
class DataSource:
    """A training split of one data set, with the `val` and `test` frames that go with it."""

    dataset: Dataset
    frames: Frames
    held_out: dict[str, Frames]
    name: str
    share: float  # its fraction of the training samples


def open_sources(
    locations: Location | Sequence[Location], split: str, weights: Sequence[float] | None = None
) -> list[DataSource]:
    """Open the training split of each data set.

    `weights` sets how often each is sampled. Without it, every frame is equally likely.
    """
    listed = [locations] if isinstance(locations, str | PathLike) else locations
    datasets = [open_dataset(each) for each in listed]
    named = Counter(each.location for each in datasets)
    if repeated := [location for location, count in named.items() if count > 1]:
        raise DepthcueError(
            f"The data set {repeated[0]} is named twice.",
            "Name it once. To sample it more often, raise its weight with --weights.",
        )
    splits = [each.training_frames(split) for each in datasets]
    weights = [len(each) for each in splits] if weights is None else weights
    if len(weights) != len(datasets) or not all(0 < each < math.inf for each in weights):
        raise DepthcueError(
            f"The weights {', '.join(f'{each:g}' for each in weights)} are not valid for "
            f"{len(datasets)} data sets.",
            "Pass one positive number for each data set, as in --weights 3,1.",
        )
    names, sources = [PurePath(each.location).name for each in datasets], []
    for dataset, frames, name, weight in zip(datasets, splits, names, weights, strict=True):
        require_all_shards(frames)
        held_out = {
            role: _frames_if_any(dataset, sibling_split(split, role)) for role in ("val", "test")
        }
        name = name if names.count(name) == 1 else dataset.location
        sources.append(DataSource(dataset, frames, held_out, name, weight / sum(weights)))
    return sources


def _frames_if_any(dataset: Dataset, split: str) -> Frames:
    return dataset.frames(split) if split in dataset.splits else Frames({})


def held_out(sources: Sequence[DataSource], *roles: str) -> dict[str, Frames]:
    """Return every source's "val" or "test" frames, keyed by a description for messages."""
    return {
        f"the split {role!r} of {source.name}": source.held_out[role]
        for source in sources
        for role in roles
    }


def record_frames(
    sources: Sequence[DataSource],
    cues: Iterable[Cue],
    *earlier: UsedFrames,
    report: Report = silent,
) -> UsedFrames:
    """Return all frames that the run will have learned from, including through cues and parents.

    It raises an error if any of them is in a source's validation or test split.
    """
    frames, fitted = Frames.union(each.frames for each in sources), (cue.seen for cue in cues)
    return learn_from(frames, held_out(sources, "val", "test"), *fitted, *earlier, report=report)


def require_all_shards(frames: Frames) -> None:
    """Fail now on a missing shard, instead of hours into training."""
    for sequence, rows in frames.rows.items():
        for shard in sequence.table.missing_shards(rows):
            sequence.table.check_shard(shard)


def stored_cues(sources: Sequence[DataSource], cues: list[Cue]) -> ReadCues:
    """Return a function that reads the stored cues of any source's training frame."""
    readers: dict[object, CueReader] = {}
    for source in sources:
        reader = CueReader(source.dataset, cues, source.frames)
        readers |= dict.fromkeys(source.frames.sequences, reader)
    return lambda frame: readers[frame.sequence](frame)
