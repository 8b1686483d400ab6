"""Finding held-out frames among the training frames, by scene name and by image content.

Anything that is trained or fitted calls `learn_from`, and stores the `UsedFrames` that it returns.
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

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.progress import Report, Status, silent
from .fingerprints import FINGERPRINT_BYTES, find_duplicate
from .frames import Frames, Sequence
from .splitting.splits import sibling_split, split_role
from .splitting.timelines import shared_scenes
from .store import is_url, open_dataset

_PIECES_PER_SEQUENCE = 16
_MAX_SAVED = 500_000  # fingerprints, because the header of a safetensors file is limited to 100 MB


class _SceneKey(NamedTuple):
    scene: str
    distinct_group: str  # see SequenceInfo.distinct_group


@dataclass(frozen=True, eq=False)
class UsedFrames:
    """The scenes and image fingerprints that a model or cue was trained or validated on."""

    scenes: frozenset[str] = frozenset()
    pictures: Mapping[_SceneKey, Array] = field(default_factory=dict, repr=False)

    @classmethod
    def from_frames(cls, frames: Frames, report: Report = silent) -> UsedFrames:
        """Record these frames. Unlike `learn_from`, this does not check for leaks."""
        older = [each for each in frames.sequences if not each.table.has_fingerprints]
        for done, sequence in enumerate(older, start=1):
            sequence.fingerprints  # noqa: B018 - computed here, where progress can be shown
            report(Status("Fingerprinting", done, len(older), "sequences"))
        pictures = {key: each.fingerprints for key, each in _by_scene(frames).items()}
        return cls(frozenset(frames.scenes), pictures)

    def union(self, *others: UsedFrames) -> UsedFrames:
        """Combine several records, keeping each fingerprint once."""
        parts = defaultdict(list)
        for each in (self, *others):
            for key, fingerprints in each.pictures.items():
                parts[key].append(fingerprints)
        scenes = self.scenes.union(*(each.scenes for each in others))
        return UsedFrames(scenes, {key: _distinct(np.concatenate(v)) for key, v in parts.items()})

    def find_overlap(self, frames: Frames) -> str | None:
        """Describe the scenes or an image that `frames` share with this record, or return None."""
        if shared := shared_scenes(self.scenes, frames.scenes):
            return ", ".join(shared)
        for distinct_group, asked in _by_distinct_group(frames).items():
            known = {
                k: self.pictures[k]
                for k in self.pictures
                if _are_compared(k.distinct_group, distinct_group)
            }
            if known and (
                rows := find_duplicate(np.concatenate([*known.values()]), asked.fingerprints)
            ):
                stops = np.cumsum([len(each) for each in known.values()])
                scene = list(known)[np.searchsorted(stops, rows[0], side="right")].scene
                return f"{asked[rows[1]].id} is a copy of an image of the scene {scene}"
        return None

    def to_plain(self) -> dict[str, Any]:
        """Convert to JSON data. Beyond half a million fingerprints, an even sample is kept."""
        step = math.ceil(sum(map(len, self.pictures.values())) / _MAX_SAVED) or 1
        pictures = [
            [*key, base64.b64encode(self.pictures[key][::step].tobytes()).decode()]
            for key in sorted(self.pictures)
        ]
        return {"scenes": sorted(self.scenes), "pictures": pictures}

    @classmethod
    def from_plain(
        cls, data: Mapping[str, Any] | list[str], dataset: str | None = None
    ) -> UsedFrames:
        """Read what `to_plain` wrote.

        Runs of format 1 list only scenes, whose fingerprints are then looked up in their `dataset`.
        """
        if isinstance(data, list):
            return cls(frozenset(data), _StoredFingerprints(dataset, set(data)))
        pictures = {
            _SceneKey(*key): np.frombuffer(base64.b64decode(text), (np.uint8, FINGERPRINT_BYTES))
            for *key, text in data.get("pictures", [])
        }
        return cls(frozenset(data["scenes"]), pictures)


class _StoredFingerprints(Mapping[_SceneKey, Array]):
    """Lazily reads the fingerprints of some scenes, if their data set is still on this machine."""

    def __init__(self, dataset: str | None, scenes: Set[str]) -> None:
        self._dataset, self._scenes = dataset, scenes

    @cached_property
    def _frames(self) -> dict[_SceneKey, Frames]:
        if self._dataset and not is_url(self._dataset):
            with suppress(DepthcueError, OSError):
                by_scene = _by_scene(open_dataset(self._dataset).frames())
                return {key: by_scene[key] for key in by_scene if key.scene in self._scenes}
        return {}

    def __getitem__(self, key: _SceneKey) -> Array:
        return self._frames[key].fingerprints

    def __iter__(self) -> Iterator[_SceneKey]:
        return iter(self._frames)

    def __len__(self) -> int:
        return len(self._frames)


def learn_from(
    frames: Frames, held_out: Mapping[str, Frames], *earlier: UsedFrames, report: Report = silent
) -> UsedFrames:
    """Check that no held-out frame is about to be learned from, and record what is.

    Args:
        frames: The frames to train or fit on.
        held_out: The frames that the result will be scored on, under names for the error message,
            such as "the split 'test' of k.zarr".
        earlier: The records of anything that it builds on, such as fitted cues or another run.
        report: Receives the progress of fingerprinting, which only older data sets need.

    Returns:
        The record to store with the result, which includes the `earlier` ones.

    Raises:
        DepthcueError: If a held-out scene or image is among them.
    """
    seen = UsedFrames.from_frames(frames, report).union(*earlier)
    for name, others in held_out.items():
        if shared := seen.find_overlap(others):
            raise DepthcueError(
                "The training frames, or those that a fitted cue or the starting network learned "
                f"from, include scenes of {name}: {shared}.",
                "Put each scene, with any copies of it, into one split. If a cue or a network "
                "learned from them, fit it again without them.",
            )
    return seen


def refuse_shared_images(splits: Mapping[str, Frames]) -> None:
    """Raise if two splits that belong together, such as `train` and `test`, share an image."""
    for first, second in _sibling_pairs(splits):
        for ours, theirs in _parts_to_compare(splits[first], splits[second]):
            if rows := find_duplicate(ours.fingerprints, theirs.fingerprints):
                raise DepthcueError(
                    f"The splits {first} and {second} would share an image: {ours[rows[0]].id} "
                    f"and {theirs[rows[1]].id} are copies, mirror images or nearly identical. "
                    "Scores on images that were used for training are too optimistic.",
                    "If they show the same place, put both recordings into one split. To leave "
                    f"such frames out of {second}, run `dataset import` or `dataset split` with "
                    "--drop-copies. If they only share an overlay or a fixed camera's "
                    "background, run `dataset import folder` with --allow-alike.",
                )


def drop_duplicates(splits: Mapping[str, Frames]) -> dict[str, Frames]:
    """Remove the images of `train` from `val`, and those of both from `test`."""
    kept = dict(splits)
    for first, second in _sibling_pairs(splits):
        for ours, theirs in _parts_to_compare(kept[first], kept[second]):
            rest = {k: v for k, v in kept[second].rows.items() if k not in theirs.rows}
            kept[second] = Frames(rest | exclude_duplicates(ours.fingerprints, theirs).rows)
    return kept


def exclude_duplicates(known: Array, frames: Frames) -> Frames:
    """Return the frames that do not match any of the `known` fingerprints.

    A sequence loses a sixteenth of its frames at a time, so that a duplicate's neighbours go too.
    """

    def without_duplicates(pieces: list[tuple[Sequence, Array]]) -> list[tuple[Sequence, Array]]:
        asked = [sequence.fingerprints[rows] for sequence, rows in pieces]
        if not asked or not find_duplicate(known, np.concatenate(asked)):
            return pieces
        half = len(pieces) // 2
        return without_duplicates(pieces[:half]) + without_duplicates(pieces[half:]) if half else []

    kept = defaultdict(list)
    pieces = [
        (sequence, piece)
        for sequence, rows in frames.rows.items()
        for piece in np.array_split(rows, _PIECES_PER_SEQUENCE)
        if len(piece)
    ]
    for sequence, rows in without_duplicates(pieces):
        kept[sequence].append(rows)
    return Frames({sequence: np.concatenate(each) for sequence, each in kept.items()})


def _sibling_pairs(splits: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the pairs of splits that belong together, with the held-out one second."""
    ranks = {"train": 0, "val": 2, "test": 3}
    ordered = sorted(splits, key=lambda name: (ranks.get(split_role(name) or "", 1), name))
    return (
        pair for pair in combinations(ordered, 2) if len({sibling_split(n, "") for n in pair}) == 1
    )


def _parts_to_compare(first: Frames, second: Frames) -> Iterator[tuple[Frames, Frames]]:
    """Yield pairs of parts of `first` and `second`, omitting those known to be distinct."""
    parts = _by_distinct_group(first)
    for distinct_group, theirs in _by_distinct_group(second).items():
        ours = [each for k, each in parts.items() if _are_compared(k, distinct_group)]
        if ours:
            yield Frames.union(ours), theirs


def _by_scene(frames: Frames) -> dict[_SceneKey, Frames]:
    return frames.group_by(lambda info: _SceneKey(info.scene, info.distinct_group))


def _by_distinct_group(frames: Frames) -> dict[str, Frames]:
    return frames.group_by(lambda info: info.distinct_group)


def _are_compared(distinct_group: str, other: str) -> bool:
    return not distinct_group or distinct_group != other


def _distinct(fingerprints: Array) -> Array:
    whole = np.unique(fingerprints.view(f"V{FINGERPRINT_BYTES}"))
    return whole.view(np.uint8).reshape(-1, FINGERPRINT_BYTES)
