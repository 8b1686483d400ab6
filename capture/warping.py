"""How well two shots of a still scene agree, once depth and pose carry one onto the other."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Array
from ..core.geometry import Intrinsics, project, transform, unproject
from .rig import Shot

_SKY_DISTANCE = 1e5
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_DEPTH_TOLERANCE = 0.02
_COLOUR_TOLERANCE = 12  # grey levels


@dataclass(frozen=True)
class Agreement:
    depth: float  # the share of surface pixels that land at the depth that the other shot has
    colour_misses: float  # the share of pixels, not hidden there, that land on another colour


def agreement(source: Shot, target: Shot, camera: Intrinsics) -> Agreement:
    sky = np.isinf(source.depth)
    points = unproject(np.minimum(source.depth, _SKY_DISTANCE), camera)
    points = transform(points, np.linalg.inv(target.view.pose) @ source.view.pose)
    with np.errstate(invalid="ignore", divide="ignore"):
        pixels = np.rint(project(points, camera))
    seen = (points[..., 2] > 0) & ((pixels >= 0) & (pixels < sky.shape[::-1])).all(axis=-1)
    columns, rows = pixels[seen].astype(int).T

    # A pixel lands between pixels, so it is held to the range of its neighbours there.
    nearest, farthest = _range_around(np.minimum(target.depth, _SKY_DISTANCE), rows, columns)
    depth = np.where(sky, _SKY_DISTANCE, points[..., 2])[seen]
    lands = (depth > nearest * (1 - _DEPTH_TOLERANCE)) & (depth < farthest * (1 + _DEPTH_TOLERANCE))
    darkest, brightest = _range_around(target.rgb.astype(np.int16), rows, columns)
    colour = source.rgb[seen]
    misses = np.maximum(darkest - colour, colour - brightest).max(axis=-1) > _COLOUR_TOLERANCE
    return Agreement(_share(lands[~sky[seen]]), _share(misses[lands]))


def _range_around(image: Array, rows: Array, columns: Array) -> tuple[Array, Array]:
    lowest, highest = cv2.erode(image, _NEIGHBOURS), cv2.dilate(image, _NEIGHBOURS)
    return lowest[rows, columns], highest[rows, columns]


def _share(mask: Array) -> float:
    return float(mask.mean()) if mask.size else 0.0
