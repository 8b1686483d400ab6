"""Splits as the catalogue holds them, and the rule that no scene is in two."""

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
    rows: Mapping[str, ArrayLike]  # by sequence
    source: str | None = None  # the list or standard that it follows
    expected: int | None = None  # how many frames that has

    @property
    def missing(self) -> int:
        """How many of them it lacks."""
        return max(0, (self.expected or 0) - sum(map(np.size, self.rows.values())))


@dataclass(frozen=True)
class Subset:
    """A random part of a split, kept as a rule. With one seed, a larger part holds a smaller."""

    of: str
    percent: float
    seed: int

    def choose(self, rows: Mapping[str, Array]) -> dict[str, Array]:
        turns = {}
        for name, numbers in rows.items():
            # RandomState, unlike the newer generators, never changes its stream.
            random = np.random.RandomState(int(fingerprint([self.seed, name])[:8], 16))
            # Evenly spaced, so that every sequence gives its share.
            turns[name] = (random.permutation(len(numbers)) + random.rand()) / max(1, len(numbers))
        order = np.sort(np.concatenate([[-1.0], *turns.values()]))
        last = order[min(len(order) - 1, max(1, round((len(order) - 1) * self.percent / 100)))]
        return {name: numbers[turns[name] <= last] for name, numbers in rows.items()}


def frames_due(record: Mapping[str, Any]) -> int:
    """How many frames a split of the catalogue would have, if none were missing."""
    listed = sum(stop - start for spans in record["rows"].values() for start, stop in spans)
    return record.get("expected") or listed


def split_role(split: str) -> str | None:
    match = _NAME.fullmatch(split)
    return match and match["role"]


def sibling_split(split: str, role: str) -> str:
    """The name of the split in that role that belongs with this one."""
    match = _NAME.fullmatch(split)
    return (match["prefix"] if match else "") + role


def scenes_in(
    record: Mapping[str, Any], scene_of: Mapping[str, str], timelines: Mapping[str, Timeline]
) -> set[str]:
    """Of a split, given as the catalogue's record."""
    return scene_names(
        (scene_of[name], timelines.get(name), from_spans(spans if name in timelines else []))
        for name, spans in record.get("rows", {}).items()
        if name in scene_of
    )


def refuse_shared_scenes(
    records: Mapping[str, Any], scene_of: Mapping[str, str], timelines: Mapping[str, Timeline]
) -> None:
    """Of splits that belong together, given as the catalogue's records."""
    scenes = {split: scenes_in(record, scene_of, timelines) for split, record in records.items()}
    for first, second in combinations(scenes, 2):
        are_siblings = sibling_split(first, "") == sibling_split(second, "")
        if are_siblings and (shared := shared_scenes(scenes[first], scenes[second])):
            raise DepthcueError(
                f"The splits {first} and {second} would share the scene {shared[0]}, "
                "so scores would flatter.",
                "Give each scene to one split. `dataset split --val 10%` holds out whole ones.",
            )


def shuffled(scenes: Set[str], seed: int = 0) -> list[str]:
    """By a hash, so the order is the same everywhere, and new scenes leave the others' alone."""
    return sorted(scenes, key=lambda scene: fingerprint([seed, scene]))


def hold_out_scenes(
    scenes: Set[str], test_scenes: Set[str], settled: Mapping[str, str]
) -> dict[str, str]:
    """The split of each scene, of which those in `settled` stay where they are.

    The field's usual `test_scenes` are held out where some, but not all, scenes are among them;
    otherwise a tenth is. A tenth of the rest is for validation, if that leaves two to train on.
    """
    split_of = dict(settled)
    free = shuffled(scenes - settled.keys())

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
    """A tenth of them, if that leaves two to train on."""
    return shuffled(training)[: max(1, round(len(training) / 10))] if len(training) > 2 else []
