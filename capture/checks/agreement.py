"""How well two shots of a still scene bear each other out."""

import cv2
import numpy as np

from ...core.geometry import Intrinsics, project, transform, unproject
from ..rig import Shot

_DEPTH_TOLERANCE = 0.02
_BLOCK = 9  # pixels that stereo matches together
_DISPARITIES = 48
_DISPARITY_TOLERANCE = 2


def reprojecting_share(source: Shot, target: Shot, camera: Intrinsics) -> float:
    """The share of one shot's surface that lands at the depth that the other has there."""
    to_target = np.linalg.inv(target.view.pose) @ source.view.pose
    points = transform(unproject(source.depth, camera), to_target)
    points = points[points[..., 2] > 0]
    pixels = np.rint(project(points, camera))
    seen = ((pixels >= 0) & (pixels < target.depth.shape[::-1])).all(axis=-1)
    columns, rows = pixels[seen].astype(int).T
    # A point lands between pixels, so it is held to the range of its neighbours there.
    neighbours = np.ones((3, 3), np.uint8)
    nearest = cv2.erode(target.depth, neighbours)[rows, columns] * (1 - _DEPTH_TOLERANCE)
    farthest = cv2.dilate(target.depth, neighbours)[rows, columns] * (1 + _DEPTH_TOLERANCE)
    lands = (nearest < points[seen, 2]) & (points[seen, 2] < farthest)
    return float(lands.sum() / max(len(lands), 1))


def unseen_share(left: Shot, right: Shot, camera: Intrinsics) -> float:
    """The share of a stereo pair's matches that lie clearly nearer than depth says.

    Only nearer ones count, since reflections lie behind the surface that shows them.
    """
    matcher = cv2.StereoBM.create(_DISPARITIES, _BLOCK)
    matcher.setUniquenessRatio(25)  # rows of windows match in many places
    matcher.setDisp12MaxDiff(1)
    matcher.setSpeckleWindowSize(100)
    matcher.setSpeckleRange(16)
    greys = [cv2.cvtColor(shot.rgb, cv2.COLOR_RGB2GRAY) for shot in (left, right)]
    matched = matcher.compute(greys[0], greys[1]) / 16  # fixed point; negative where unsure
    baseline = np.linalg.norm(np.subtract(left.view.position, right.view.position))
    nearest = cv2.erode(left.depth, np.ones((_BLOCK, _BLOCK), np.uint8))
    predicted = camera.fx * baseline / np.maximum(nearest, 1e-3)
    # A handful of matches in thick fog prove nothing.
    matches = max(float((matched >= 0).sum()), matched.size / 4)
    return float((matched > predicted + _DISPARITY_TOLERANCE).sum() / matches)
