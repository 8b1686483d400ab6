"""Finding held-out frames among those that were learned from, by their scenes and their pictures.

Whatever is fitted calls `learn_from`, and keeps the `UsedFrames` that it returns.
"""

import base64
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import DepthcueError
from ...core.progress import Report, Status, silent
from ..frames import Frames, Sequence
from ..store import is_url, open_dataset
from .fingerprints import FINGERPRINT_BYTES, find_duplicate
from .splits import sibling_split, split_role
from .timelines import shared_scenes

_PIECES = 16
_MOST_SAVED = 500_000  # pictures in a record, since the header of a run's file holds 100 MB


class _Place(NamedTuple):
    scene: str
    survey: str  # see SequenceInfo.survey


@dataclass(frozen=True, eq=False)
class UsedFrames:
    """The frames that something was fitted or chosen on: their scenes, and their fingerprints."""

    scenes: frozenset[str] = frozenset()
    pictures: Mapping[_Place, Array] = field(default_factory=dict, repr=False)

    @classmethod
    def from_frames(cls, frames: Frames, report: Report = silent) -> UsedFrames:
        """A record of these frames, without any check."""
        older = [each for each in frames.sequences if not each.table.has_fingerprints]
        for done, sequence in enumerate(older, start=1):
            sequence.fingerprints  # noqa: B018 - computed here, where progress can be shown
            report(Status("Fingerprinting", done, len(older), "sequences"))
        pictures = {place: each.fingerprints for place, each in _by_place(frames).items()}
        return cls(frozenset(frames.scenes), pictures)

    def union(self, *others: UsedFrames) -> UsedFrames:
        """All that any of them has seen, with each picture once."""
        parts = defaultdict(list)
        for each in (self, *others):
            for place, fingerprints in each.pictures.items():
                parts[place].append(fingerprints)
        scenes = self.scenes.union(*(each.scenes for each in others))
        return UsedFrames(
            scenes, {place: _distinct(np.concatenate(v)) for place, v in parts.items()}
        )

    def find_overlap(self, frames: Frames) -> str | None:
        """What these frames hold of it, in words for a message; None if they hold nothing."""
        if shared := shared_scenes(self.scenes, frames.scenes):
            return ", ".join(shared)
        for survey, asked in _by_survey(frames).items():
            known = {k: self.pictures[k] for k in self.pictures if _are_compared(k.survey, survey)}
            if known and (
                rows := find_duplicate(np.concatenate([*known.values()]), asked.fingerprints)
            ):
                stops = np.cumsum([len(each) for each in known.values()])
                scene = list(known)[np.searchsorted(stops, rows[0], side="right")].scene
                return f"{asked[rows[1]].id} is a copy of a picture of the scene {scene}"
        return None

    def to_plain(self) -> dict[str, Any]:
        """For JSON. Of more than half a million pictures, an even share is kept."""
        step = math.ceil(sum(map(len, self.pictures.values())) / _MOST_SAVED) or 1
        pictures = [
            [*place, base64.b64encode(self.pictures[place][::step].tobytes()).decode()]
            for place in sorted(self.pictures)
        ]
        return {"scenes": sorted(self.scenes), "pictures": pictures}

    @classmethod
    def from_plain(
        cls, data: Mapping[str, Any] | list[str], dataset: str | None = None
    ) -> UsedFrames:
        """A run of format 1 lists only scenes. Their pictures are looked up in its `dataset`."""
        if isinstance(data, list):
            return cls(frozenset(data), _StoredPictures(dataset, set(data)))
        pictures = {
            _Place(*place): np.frombuffer(base64.b64decode(text), (np.uint8, FINGERPRINT_BYTES))
            for *place, text in data.get("pictures", [])
        }
        return cls(frozenset(data["scenes"]), pictures)


class _StoredPictures(Mapping[_Place, Array]):
    """Of some scenes of a data set, if that is still on this machine. They are read when needed."""

    def __init__(self, dataset: str | None, scenes: Set[str]) -> None:
        self._dataset, self._scenes = dataset, scenes

    @cached_property
    def _frames(self) -> dict[_Place, Frames]:
        if self._dataset and not is_url(self._dataset):
            with suppress(DepthcueError, OSError):
                places = _by_place(open_dataset(self._dataset).frames())
                return {place: places[place] for place in places if place.scene in self._scenes}
        return {}

    def __getitem__(self, place: _Place) -> Array:
        return self._frames[place].fingerprints

    def __iter__(self) -> Iterator[_Place]:
        return iter(self._frames)

    def __len__(self) -> int:
        return len(self._frames)


def learn_from(
    frames: Frames, held_out: Mapping[str, Frames], *earlier: UsedFrames, report: Report = silent
) -> UsedFrames:
    """The record to keep with what is fitted on `frames`. It refuses if any of that is held out.

    `held_out` has the frames that it will be scored on, each under a name such as "the split
    'test' of k.zarr". `earlier` are the records of what it builds on, such as cues or a run.
    """
    seen = UsedFrames.from_frames(frames, report).union(*earlier)
    for name, others in held_out.items():
        if shared := seen.find_overlap(others):
            raise DepthcueError(
                "The frames to fit on, a fitted cue or the network to start from hold "
                f"scenes of {name}: {shared}.",
                "Give each scene and its copies to one split. If a cue or a network has seen them, "
                "fit that again without them.",
            )
    return seen


def refuse_shared_pictures(splits: Mapping[str, Frames]) -> None:
    """Between splits that belong together, such as `train` and `test`."""
    for first, second in _rivals(splits):
        for ours, theirs in _compared(splits[first], splits[second]):
            if rows := find_duplicate(ours.fingerprints, theirs.fingerprints):
                raise DepthcueError(
                    f"The splits {first} and {second} would share a picture: "
                    f"{ours[rows[0]].id} and {theirs[rows[1]].id} are copies, or nearly alike. "
                    "A score on a picture that was trained on is too good to be true.",
                    "If they show one place, give both recordings to the same split. Or run "
                    "`dataset import` or `dataset split` with --drop-copies, which leaves such "
                    f"frames out of {second}. If they only share an overlay or a fixed camera's "
                    "background, run `dataset import folder` with --allow-alike.",
                )


def without_copies(splits: Mapping[str, Frames]) -> dict[str, Frames]:
    """`val` without the pictures of `train`, and `test` without those of either."""
    kept = dict(splits)
    for first, second in _rivals(splits):
        for ours, theirs in _compared(kept[first], kept[second]):
            rest = {k: v for k, v in kept[second].rows.items() if k not in theirs.rows}
            kept[second] = Frames(rest | unlike(ours.fingerprints, theirs).rows)
    return kept


def unlike(known: Array, frames: Frames) -> Frames:
    """The frames that are no copies of the `known` fingerprints.

    A sequence loses whole sixteenths, so that the neighbours of a copy go with it.
    """

    def new(pieces: list[tuple[Sequence, Array]]) -> list[tuple[Sequence, Array]]:
        asked = [sequence.fingerprints[rows] for sequence, rows in pieces]
        if not asked or not find_duplicate(known, np.concatenate(asked)):
            return pieces
        half = len(pieces) // 2
        return new(pieces[:half]) + new(pieces[half:]) if half else []

    kept = defaultdict(list)
    pieces = [
        (sequence, some)
        for sequence, rows in frames.rows.items()
        for some in np.array_split(rows, _PIECES)
        if len(some)
    ]
    for sequence, rows in new(pieces):
        kept[sequence].append(rows)
    return Frames({sequence: np.concatenate(each) for sequence, each in kept.items()})


def _rivals(splits: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Pairs of splits that belong together. The second of each is the one that is held out."""
    turns = {"train": 0, "val": 2, "test": 3}
    ordered = sorted(splits, key=lambda name: (turns.get(split_role(name) or "", 1), name))
    return (
        pair for pair in combinations(ordered, 2) if len({sibling_split(n, "") for n in pair}) == 1
    )


def _compared(first: Frames, second: Frames) -> Iterator[tuple[Frames, Frames]]:
    """Parts of the second, each with the frames of the first that it is compared with."""
    parts = _by_survey(first)
    for survey, theirs in _by_survey(second).items():
        ours = [each for k, each in parts.items() if _are_compared(k, survey)]
        if ours:
            yield Frames.union(ours), theirs


def _by_place(frames: Frames) -> dict[_Place, Frames]:
    return frames.group_by(lambda info: _Place(info.scene, info.survey))


def _by_survey(frames: Frames) -> dict[str, Frames]:
    return frames.group_by(lambda info: info.survey)


def _are_compared(survey: str, other: str) -> bool:
    return not survey or survey != other


def _distinct(fingerprints: Array) -> Array:
    whole = np.unique(fingerprints.view(f"V{FINGERPRINT_BYTES}"))
    return whole.view(np.uint8).reshape(-1, FINGERPRINT_BYTES)
