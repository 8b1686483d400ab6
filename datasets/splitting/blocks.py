"""Holding out the end of a recording, when there are too few scenes to hold out whole ones."""

from collections.abc import Mapping

import numpy as np

from ..frames import Frames, Sequence
from ..leaks import exclude_duplicates
from .timelines import Timeline, timelines_of

SHORTEST_RECORDING = 40  # time steps
_GAP_SHARE = 0.05
_LONGEST_GAP = 150  # time steps, which is five seconds of video


def scene_timelines(sequences: list[Sequence]) -> dict[str, Timeline]:
    """Return a timeline for each sequence of one scene, by name.

    Stored timelines are reused, because existing splits depend on them.
    """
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
    """Cut one scene's frames into train, val and test blocks, in that order and with gaps.

    Args:
        frames: The frames to cut.
        timelines: The timeline of each of their sequences, by name.
        shares: The fraction of the whole recording for "val", "test" or both.
        before: The first time step of an existing later block, which the new ones must precede.

    Returns:
        The frames of each role. None if the recording is too short, or if its end only repeats
            earlier images.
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
        if not all(each.info.may_look_alike for each in moments):  # it may revisit a place
            blocks[role] = exclude_duplicates(between(0, start - gap).fingerprints, blocks[role])
        stop = start - gap
    blocks["train"] = between(0, stop)
    return blocks if all(blocks.values()) else None
