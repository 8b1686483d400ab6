"""Telling frames worth keeping from those that are not."""

import numpy as np

from ...core.errors import DepthcueError
from ..rig import Shot

_SAMPLE = np.s_[::4, ::4]


def is_blank(shot: Shot) -> bool:
    return bool(max(np.ptp(shot.rgb[_SAMPLE][..., colour]) for colour in range(3)) <= 2)


def is_usable(shot: Shot, clearance: float) -> bool:
    """False inside a wall or up against one, and where there is nothing to see."""
    depth = shot.depth[_SAMPLE]
    return not (is_blank(shot) or depth.min() == depth.max() or (depth < clearance).mean() > 0.25)


def check_picture_moved(before: Shot, after: Shot) -> None:
    if np.array_equal(before.rgb, after.rgb) and not before.view.is_close_to(after.view):
        raise DepthcueError(
            "The camera is stuck: it moves, but its picture stays the same.",
            "Restart the level, and keep the engine's window from being minimised.",
        )
