"""Measuring how well two shots of a static scene agree, by reprojection and by stereo."""

import math
from dataclasses import replace

import cv2
import numpy as np

from ...core.arrays import Array
from ...core.geometry import Intrinsics, project, transform, unproject
from ...core.images import resize, resize_nearest
from ..shots import Shot, Viewpoint

_DEPTH_TOLERANCE = 0.02
_STEREO_WIDTH = 320
_BLOCK = 9  # the side of the stereo matching block, in pixels
_DISPARITIES = 48


def reprojecting_share(source: Shot, target: Shot, camera: Intrinsics) -> float:
    """Return the fraction of `source`'s points in view that land on `target`'s depth."""
    to_target = np.linalg.inv(target.view.pose) @ source.view.pose
    points = transform(unproject(source.depth, camera), to_target)
    points = points[points[..., 2] > 0]
    pixels = np.rint(project(points, camera))
    in_view = ((pixels >= 0) & (pixels < target.depth.shape[::-1])).all(axis=-1)
    columns, rows = pixels[in_view].astype(int).T
    # A point lands between pixels, so compare it with the range of the depths around it.
    neighbours = np.ones((3, 3), np.uint8)
    nearest = cv2.erode(target.depth, neighbours)[rows, columns] * (1 - _DEPTH_TOLERANCE)
    farthest = cv2.dilate(target.depth, neighbours)[rows, columns] * (1 + _DEPTH_TOLERANCE)
    agrees = (nearest < points[in_view, 2]) & (points[in_view, 2] < farthest)
    return float(agrees.sum() / max(len(agrees), 1))


def stereo_partner(view: Viewpoint, camera: Intrinsics) -> Viewpoint:
    """Return the view to the right: 0.8 m at a 90-degree field of view, and less if narrower."""
    baseline = 0.8 * (camera.cx + 0.5) / camera.fx
    x, y, z = (view.position + baseline * view.axes[:, 0]).tolist()
    return replace(view, position=(x, y, z))


def missing_depth_share(left: Shot, right: Shot, camera: Intrinsics) -> float:
    """Return the fraction of the left image that stereo finds clearly nearer than its depth.

    Only nearer matches count, because a reflection appears behind the surface that shows it.
    """
    height, width = left.depth.shape
    size = max(2 * _BLOCK, round(height * _STEREO_WIDTH / width)), _STEREO_WIDTH
    matcher = cv2.StereoBM.create(_DISPARITIES, _BLOCK)
    matcher.setUniquenessRatio(25)
    matcher.setDisp12MaxDiff(1)
    matcher.setSpeckleWindowSize(100)
    matcher.setSpeckleRange(16)
    greys = [resize(cv2.cvtColor(shot.rgb, cv2.COLOR_RGB2GRAY), size) for shot in (left, right)]
    # The matcher skips as many columns as it tries disparities, so give it blank ones to skip.
    padded = [np.pad(grey, ((0, 0), (_DISPARITIES, 0)), "edge") for grey in greys]
    matched = matcher.compute(padded[0], padded[1])[:, _DISPARITIES:] / np.float32(16)
    matched[matched > np.arange(_STEREO_WIDTH)] = -1  # the matcher's own value for no match
    baseline = math.dist(left.view.position, right.view.position)
    depth = np.maximum(resize_nearest(left.depth, size), 1e-3)
    predicted = np.float32(camera.fx * _STEREO_WIDTH / width * baseline) / depth
    nearest = cv2.dilate(predicted, np.ones((_BLOCK, _BLOCK), np.uint8))
    is_nearer = matched > nearest + max(1, _STEREO_WIDTH / width / 2)  # pixels
    # Rows of windows match in many places, so a match must also fit better than the depth does.
    by_depth, by_match = (
        _photometric_error(greys[0], greys[1], each) for each in (predicted, matched)
    )
    is_nearer &= by_depth > 2 * by_match + 1
    return float(is_nearer.mean())


def _photometric_error(left: Array, right: Array, disparity: Array) -> Array:
    """The local mean difference in grey levels, after warping `right` by these disparities."""
    height, width = left.shape
    rows, columns = np.indices((height, width), np.float32)
    warped = cv2.remap(right, columns - disparity, rows, cv2.INTER_LINEAR)
    difference = left.astype(np.float32) - warped
    block = _BLOCK, _BLOCK
    return cv2.blur(np.abs(difference - cv2.blur(difference, block)), block)
