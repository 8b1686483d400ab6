"""Finding held-out frames among those that were learned from, by their scenes and their pictures.

Whatever is fitted calls `learn_from`, and keeps the `Seen` that it returns.
"""

import base64
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.progress import Report, Status, silent
from .fingerprints import FINGERPRINT_BYTES, find_copy
from .frames import Frames
from .splits import sibling

_MOST_SAVED = 500_000  # pictures in a record, since the header of a run's file holds 100 MB


class _Place(NamedTuple):
    scene: str
    survey: str  # see SequenceInfo.survey


@dataclass(frozen=True, eq=False)
class Seen:
    """The frames that something was fitted or chosen on: their scenes, and their fingerprints."""

    scenes: frozenset[str] = frozenset()
    pictures: Mapping[_Place, Array] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, frames: Frames, report: Report = silent) -> Seen:
        """A record of these frames, without any check."""
        parts = defaultdict(list)
        older = [each for each in frames.sequences if not each.table.has_fingerprints]
        for done, sequence in enumerate(older, start=1):
            sequence.fingerprints  # noqa: B018 - computed here, where progress can be shown
            report(Status("Fingerprinting", done, len(older), "sequences"))
        for sequence, rows in frames.rows.items():
            place = _Place(sequence.info.scene, sequence.info.survey)
            parts[place].append(sequence.fingerprints[rows])
        return cls(frozenset(frames.scenes), {k: np.concatenate(v) for k, v in parts.items()})

    def union(self, *others: Seen) -> Seen:
        """All that any of them has seen, with each picture once."""
        parts = defaultdict(list)
        for each in (self, *others):
            for place, fingerprints in each.pictures.items():
                parts[place].append(fingerprints)
        scenes = self.scenes.union(*(each.scenes for each in others))
        return Seen(scenes, {place: _distinct(np.concatenate(v)) for place, v in parts.items()})

    def shared_with(self, frames: Frames) -> str | None:
        """What these frames hold of it, in words for a message; None if they hold nothing."""
        if shared := sorted(self.scenes & frames.scenes):
            return ", ".join(shared)
        for survey, asked in _by_survey(frames).items():
            known = {k: v for k, v in self.pictures.items() if _are_compared(k.survey, survey)}
            if known and (rows := find_copy(np.concatenate([*known.values()]), asked.fingerprints)):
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
    def from_plain(cls, data: Mapping[str, Any] | list[str]) -> Seen:
        """Format 1 has no pictures, and its runs hold a plain list of scenes."""
        if isinstance(data, list):
            return cls(frozenset(data))
        pictures = {
            _Place(*place): np.frombuffer(base64.b64decode(text), (np.uint8, FINGERPRINT_BYTES))
            for *place, text in data.get("pictures", [])
        }
        return cls(frozenset(data["scenes"]), pictures)


def learn_from(
    frames: Frames, held_out: Mapping[str, Frames], *earlier: Seen, report: Report = silent
) -> Seen:
    """The record to keep with what is fitted on `frames`. It refuses if any of that is held out.

    `held_out` has the frames that it will be scored on, each under a name such as "the split
    'test' of k.zarr". `earlier` are the records of what it builds on, such as cues or a run.
    """
    seen = Seen.of(frames, report).union(*earlier)
    for name, others in held_out.items():
        if shared := seen.shared_with(others):
            raise DepthcueError(
                "The frames to fit on, a fitted cue or the network to start from hold "
                f"scenes of {name}: {shared}.",
                "Give each scene and its copies to one split, then extract the cues again.",
            )
    return seen


def refuse_shared_pictures(splits: Mapping[str, Frames]) -> None:
    """Between splits that belong together, such as `train` and `test`."""
    parts = [
        (name, survey, frames)
        for name in sorted(splits)
        for survey, frames in _by_survey(splits[name]).items()
    ]
    for (first, our_survey, ours), (second, their_survey, theirs) in combinations(parts, 2):
        are_siblings = first != second and sibling(first, "") == sibling(second, "")
        if not (are_siblings and _are_compared(our_survey, their_survey)):
            continue
        if rows := find_copy(ours.fingerprints, theirs.fingerprints):
            raise DepthcueError(
                f"The splits {first} and {second} would share a picture, so scores would flatter: "
                f"{ours[rows[0]].id} and {theirs[rows[1]].id} are copies of each other.",
                "Leave out one of the two recordings, or give both to the same split.",
            )


def _by_survey(frames: Frames) -> dict[str, Frames]:
    return frames.grouped(lambda info: info.survey)


def _are_compared(survey: str, other: str) -> bool:
    return not survey or survey != other


def _distinct(fingerprints: Array) -> Array:
    whole = np.unique(fingerprints.view(f"V{FINGERPRINT_BYTES}"))
    return whole.view(np.uint8).reshape(-1, FINGERPRINT_BYTES)
