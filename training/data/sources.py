"""The data sets that a run learns from, and the check that nothing held out is among them."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass

from ...core.errors import DepthcueError
from ...cues.base import Cue, Stored
from ...cues.storage import CueReader
from ...datasets import Dataset, Frame, Frames, open_dataset
from ...datasets.splits import sibling
from ...datasets.store import Location

type ReadCues = Callable[[Frame], list[Stored]]


@dataclass(frozen=True)
class Source:
    """A training split of one data set, with the `val` and `test` frames that go with it."""

    dataset: Dataset
    frames: Frames
    held_out: dict[str, Frames]


def open_sources(locations: Sequence[Location], split: str) -> list[Source]:
    sources = []
    for dataset in map(open_dataset, locations):
        held_out = {
            role: dataset.frames(name) if name in dataset.splits else Frames({})
            for role in ("val", "test")
            for name in [sibling(split, role)]
        }
        sources.append(Source(dataset, dataset.training_frames(split), held_out))
        require_whole(sources[-1].frames)
    return sources


def together(parts: Iterable[Frames]) -> Frames:
    parts = list(parts)
    rows = {sequence: rows for each in parts for sequence, rows in each.rows.items()}
    return Frames(rows, sum(each.missing for each in parts))


def scenes_learned(
    sources: Sequence[Source],
    cues: Iterable[Cue],
    inherited: Iterable[str] = (),
    chosen_on: Set[str] = frozenset(),
) -> list[str]:
    """All that the run will have learned from. It refuses a scene that any source holds out."""
    learned = set(inherited).union(*(s.frames.scenes for s in sources), *(c.scenes for c in cues))
    for source in sources:
        for role, used in ("val", learned), ("test", learned | chosen_on):
            if shared := sorted(used & source.held_out[role].scenes):
                raise DepthcueError(
                    "The training frames, a fitted cue or the network to start from hold "
                    f"scenes of the split {role!r}: {', '.join(shared)}.",
                    "Give each scene to one split, then extract the cues again.",
                )
    return sorted(learned)


def require_whole(frames: Frames) -> None:
    """Now, and not when a step hours from now meets the gap."""
    for sequence, rows in frames.rows.items():
        for shard in sequence.table.missing_shards(rows):
            sequence.table.check_shard(shard)


def stored_cues(sources: Sequence[Source], cues: list[Cue]) -> ReadCues:
    """Reads the cues of any source's training frames."""
    readers: dict[object, CueReader] = {}
    for source in sources:
        reader = CueReader(source.dataset, cues, source.frames)
        readers |= dict.fromkeys(source.frames.sequences, reader)
    return lambda frame: readers[frame.sequence](frame)
