"""How splits are represented, and the rule that no scene may be in two of them."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array
from ...core.errors import DepthcueError
from ...core.files import fingerprint
from ..spans import from_spans
from .timelines import Timeline, scene_names, shared_scenes

ROLES = ("train", "val", "test")
# Splits with the same prefix belong together: eigen-train, eigen-train-10 and eigen-test.
_NAME = re.compile(r"(?P<prefix>.*-|)(?P<role>train|val|test)(-[\d.]+)?")


@dataclass(frozen=True)
class Split:
    """The rows of each sequence that belong to a split."""

    rows: Mapping[str, ArrayLike]  # by sequence name
    source: str | None = None  # the list or standard that it follows
    expected: int | None = None  # how many frames that list has

    @property
    def missing(self) -> int:
        """How many of the expected frames are absent."""
        return max(0, (self.expected or 0) - sum(map(np.size, self.rows.values())))


@dataclass(frozen=True)
class Subset:
    """A random `percent` of the split named `of`, stored as this rule instead of as rows.

    With the same seed, a larger subset contains every smaller one.
    """

    of: str
    percent: float
    seed: int

    def choose(self, rows: Mapping[str, Array]) -> dict[str, Array]:
        """Pick the subset from the rows of each sequence of the whole split."""
        ranks = {}
        for name, numbers in rows.items():
            # RandomState, unlike the newer generators, never changes its stream.
            random = np.random.RandomState(int(fingerprint([self.seed, name])[:8], 16))
            # The ranks are evenly spaced, so that every sequence contributes its share.
            ranks[name] = (random.permutation(len(numbers)) + random.rand()) / max(1, len(numbers))
        order = np.sort(np.concatenate([[-1.0], *ranks.values()]))
        last = order[min(len(order) - 1, max(1, round((len(order) - 1) * self.percent / 100)))]
        return {name: numbers[ranks[name] <= last] for name, numbers in rows.items()}


def expected_frames(record: Mapping[str, Any]) -> int:
    """How many frames a split in the catalogue would have if none were missing."""
    listed = sum(stop - start for spans in record["rows"].values() for start, stop in spans)
    return record.get("expected") or listed


def split_role(split: str) -> str | None:
    """Return "train", "val" or "test" for a name such as `eigen-train-10`, or else None."""
    match = _NAME.fullmatch(split)
    return match and match["role"]


def sibling_split(split: str, role: str) -> str:
    """Name the split that goes with this one: `eigen-train` and "val" give `eigen-val`."""
    match = _NAME.fullmatch(split)
    return (match["prefix"] if match else "") + role


def scenes_in(
    record: Mapping[str, Any], scene_of: Mapping[str, str], timelines: Mapping[str, Timeline]
) -> set[str]:
    """Return the scenes of a split, given its record in the catalogue."""
    return scene_names(
        (scene_of[name], timelines.get(name), from_spans(spans if name in timelines else []))
        for name, spans in record.get("rows", {}).items()
        if name in scene_of
    )


def refuse_shared_scenes(
    records: Mapping[str, Any], scene_of: Mapping[str, str], timelines: Mapping[str, Timeline]
) -> None:
    """Raise if two splits that belong together share a scene. `records` are the catalogue's."""
    scenes = {split: scenes_in(record, scene_of, timelines) for split, record in records.items()}
    for first, second in combinations(scenes, 2):
        are_siblings = sibling_split(first, "") == sibling_split(second, "")
        if are_siblings and (shared := shared_scenes(scenes[first], scenes[second])):
            raise DepthcueError(
                f"The splits {first} and {second} would share the scene {shared[0]}, which would "
                "make scores too optimistic.",
                "Put each scene into one split only. `depthcue dataset split --val 10%` holds "
                "out whole scenes.",
            )


def shuffled(scenes: Set[str], seed: int = 0) -> list[str]:
    """Order scenes by a hash, so that adding a scene does not reorder the others."""
    return sorted(scenes, key=lambda scene: fingerprint([seed, scene]))


def hold_out_scenes(
    scenes: Set[str], test_scenes: Set[str], assigned: Mapping[str, str]
) -> dict[str, str]:
    """Assign each scene to "train", "val" or "test". Those in `assigned` keep their split.

    The benchmark's usual `test_scenes` become the test split if some, but not all, scenes are among
    them. Otherwise a tenth of the scenes do. A tenth of the rest are for validation, if that leaves
    at least two to train on.
    """
    split_of = dict(assigned)
    free = shuffled(scenes - assigned.keys())

    def move(chosen: list[str], split: str) -> None:
        for scene in chosen:
            split_of[scene] = split
            free.remove(scene)

    def hold_out_a_tenth(split: str, leaving: int) -> None:
        training = len(free) + list(split_of.values()).count("train")
        if split not in split_of.values() and training > leaving:
            move(free[: max(1, round(training / 10))], split)

    if "train" in split_of.values() or not test_scenes >= set(free):
        move([scene for scene in free if scene in test_scenes], "test")
    hold_out_a_tenth("test", leaving=1)
    hold_out_a_tenth("val", leaving=2)
    return split_of | dict.fromkeys(free, "train")


def validation_scenes(training: Set[str]) -> list[str]:
    """Pick a tenth of the training scenes, if that leaves at least two to train on."""
    return shuffled(training)[: max(1, round(len(training) / 10))] if len(training) > 2 else []
