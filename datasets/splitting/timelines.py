"""The order of a recording's frames in time, by which it can be split into blocks.

A moment is a time step that all cameras of a scene share. A block of moments counts as a scene of
its own, named `SCENE@FIRST-LAST/LENGTH`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import product, zip_longest

import numpy as np

from ...core.arrays import Array
from ..spans import Spans, from_spans

_BLOCK = re.compile(r"(.*)@(\d+)-(\d+)/(\d+)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


@dataclass(frozen=True)
class Timeline:
    """The moment of each row of a sequence. Its fields are stored on disk under these names."""

    runs: Spans  # runs of consecutive moments, in the order of the rows
    length: int  # the number of moments in the whole scene
    is_default: bool = False  # whether an import made the blocks automatically

    @classmethod
    def of(cls, moments: Array, length: int, is_default: bool = False) -> Timeline:
        runs = np.split(moments, np.flatnonzero(np.diff(moments) != 1) + 1)
        return cls([[int(run[0]), int(run[-1]) + 1] for run in runs], length, is_default)

    @cached_property
    def moments(self) -> Array:
        return from_spans(self.runs)


def timelines_of(ids: Mapping[str, Sequence[str]]) -> dict[str, Timeline]:
    """Infer the timelines of one scene's sequences from their frames' ids.

    The number in the ids that takes the most different values is used as the clock.
    """
    lengths = [len(each) for each in ids.values()]
    numbers = (_NUMBER.findall(id_)[::-1] for each in ids.values() for id_ in each)
    columns = zip_longest(*numbers, fillvalue="0")
    counter = max(columns, key=lambda column: len(set(column)), default=())
    are_synchronised = len(lengths) > 1 and min(lengths) == max(lengths) > 1
    if are_synchronised or len(set(counter)) < max(lengths) / 8:
        moments = np.concatenate([np.arange(each) * max(lengths) // each for each in lengths])
    else:
        moments = np.unique(np.array(counter, float), return_inverse=True)[1]
    parts = np.split(moments, np.cumsum(lengths)[:-1])
    length = int(moments.max()) + 1
    return {name: Timeline.of(part, length) for name, part in zip(ids, parts, strict=True)}


def scene_names(parts: Iterable[tuple[str, Timeline | None, Array]]) -> set[str]:
    """Name the scenes or blocks that some rows cover, given as (scene, timeline, rows)."""
    names, blocks = set(), defaultdict(list)
    for scene, timeline, rows in parts:
        if timeline is None:
            names.add(scene)
        elif len(rows):
            blocks[scene, timeline.length].append(timeline.moments[rows])
    for (scene, length), each in blocks.items():
        first, last = min(map(np.min, each)), max(map(np.max, each))
        names.add(scene if last - first + 1 == length else f"{scene}@{first}-{last}/{length}")
    return names


def shared_scenes(ours: Set[str], theirs: Set[str]) -> list[str]:
    """List the scenes that are in both sets, either whole or as blocks that overlap."""
    first, second = _blocks_by_scene(ours), _blocks_by_scene(theirs)
    return sorted(
        scene
        for scene in first.keys() & second.keys()
        # Moments cannot be compared between copies of a recording that differ in length.
        if any(
            length != other_length or (start <= other_end and other_start <= end)
            for (start, end, length), (other_start, other_end, other_length) in product(
                first[scene], second[scene]
            )
        )
    )


def _blocks_by_scene(names: Set[str]) -> dict[str, list[tuple[int, ...]]]:
    blocks: dict[str, list[tuple[int, ...]]] = defaultdict(list)
    for name in names:
        scene, *numbers = match.groups() if (match := _BLOCK.fullmatch(name)) else (name, 0, 0, 0)
        blocks[str(scene)].append(tuple(map(int, numbers)))
    return blocks
