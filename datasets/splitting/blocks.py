"""Holding out the end of a recording, where there are too few scenes to hold out whole ones."""

from collections.abc import Mapping

import numpy as np

from ..frames import Frames, Sequence
from .leaks import unlike
from .timelines import Timeline, timelines_of

SHORTEST_RECORDING = 40  # moments
_GAP_SHARE = 0.05
_LONGEST_GAP = 150  # five seconds of video


def scene_timelines(sequences: list[Sequence]) -> dict[str, Timeline]:
    """By sequence, for all those of one scene. Stored ones hold, as splits may rely on them."""
    stored = {each.info.name: each.timeline for each in sequences if each.timeline}
    if len(stored) == len(sequences):
        return stored
    return timelines_of({each.info.name: each.frame_ids.tolist() for each in sequences})


def cut_blocks(
    frames: Frames,
    timelines: Mapping[str, Timeline],
    shares: Mapping[str, float],
    before: int | None = None,
) -> dict[str, Frames] | None:
    """One scene's frames by role, in the order train, val, test, with a gap between each two.

    `shares` are of the whole recording. `before` is the first moment of a block that stays.
    The result is None if the recording is too short, or if its end only repeats its pictures.
    """
    moments = {each: timelines[each.info.name].moments[rows] for each, rows in frames.rows.items()}
    length = max(timelines[each.info.name].length for each in moments)
    if length < SHORTEST_RECORDING:
        return None

    def between(start: int, stop: int) -> Frames:
        inside = {each: (start <= at) & (at < stop) for each, at in moments.items()}
        return Frames({each: rows[inside[each]] for each, rows in frames.rows.items()})

    gap = min(_LONGEST_GAP, round(length * _GAP_SHARE))
    stop = max(map(np.max, moments.values())) + 1 if before is None else before - gap
    blocks = {}
    for role in sorted(shares):  # test, then val
        start = stop - max(1, round(length * shares[role]))
        blocks[role] = between(start, stop)
        if not all(each.info.may_look_alike for each in moments):  # a camera may come back
            blocks[role] = unlike(between(0, start - gap).fingerprints, blocks[role])
        stop = start - gap
    blocks["train"] = between(0, stop)
    return blocks if all(blocks.values()) else None
