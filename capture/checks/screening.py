"""Recognising frames that are not worth keeping."""

import cv2
import numpy as np

from ...core.arrays import Array
from ...core.errors import DepthcueError
from ..shots import Shot

_WHITE = 250
_SKY_DOME = 256.0  # metres; a surface beyond this may be a sky dome
_MAX_CLIPPED = 0.9


def is_blank(shot: Shot) -> bool:
    return bool(max(np.ptp(channel) for channel in cv2.split(_sample(shot.rgb))) <= 2)


def clipped_share(shot: Shot) -> float:
    """The fraction of pixels that are pure white, ignoring the sky, where white is normal."""
    is_solid = _sample(shot.depth) < _SKY_DOME
    is_white = cv2.inRange(_sample(shot.rgb), (_WHITE,) * 3, (255,) * 3) > 0
    return float(is_white[is_solid].mean()) if is_solid.any() else 0.0


def is_usable(shot: Shot, clearance: float) -> bool:
    """False if the shot shows nothing, or if a quarter of it is nearer than `clearance` metres."""
    depth = _sample(shot.depth)
    if depth.min() == depth.max() or (depth < clearance).mean() > 0.25:
        return False
    return not is_blank(shot) and clipped_share(shot) <= _MAX_CLIPPED


def check_image_changed(before: Shot, after: Shot) -> None:
    if np.array_equal(before.rgb, after.rgb) and not before.view.is_close_to(after.view):
        raise DepthcueError(
            "The camera is stuck: it moves, but its image stays the same.",
            'Restart the level, keep its window from being minimised, and switch off "Use Less '
            "CPU when in Background\" in the editor's preferences.",
        )


def _sample(image: Array) -> Array:
    return np.ascontiguousarray(image[::4, ::4])
