"""A linear probe from a frozen ViT's patch features to log depth, by which O orders objects."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Array, Rgb
from ...core.images import mean_log_depth, resize
from ...core.progress import Report, Status
from ...datasets import Frame
from ..relative_size import patch_grid
from ..segmenters import Objects

if TYPE_CHECKING:
    from ..backbone import Backbone

_RIDGE = 0.1  # as a share of the features' mean variance


def fit_probe(backbone: Backbone, frames: Sequence[Frame], patches: int, report: Report) -> Array:
    """The float32 weights, one for each feature, of a ridge regression to a patch's log depth.

    Only differences within a frame are fitted, so its depth may be in any unit, and sparse.
    """
    products, moments = np.zeros((backbone.width, backbone.width)), np.zeros(backbone.width)
    for done, frame in enumerate(frames, start=1):
        features = _features(backbone, frame.rgb, patches)
        log_depth = mean_log_depth(frame.valid_depth, features.shape[:2])
        if (is_measured := np.isfinite(log_depth)).any():
            centred = features[is_measured] - features[is_measured].mean(axis=0)
            products += centred.T @ centred
            moments += centred.T @ log_depth[is_measured].astype(np.float32)
        report(Status("Fitting O", done, len(frames)))
    ridge = (_RIDGE * products.diagonal().mean() or 1) * np.eye(backbone.width)
    return np.linalg.solve(products + ridge, moments).astype(np.float32)


def object_log_depths(
    backbone: Backbone, weights: Array, patches: int, rgb: Rgb, objects: Objects
) -> Array:
    """The probe's mean on each object's mask: its log depth, up to one constant for the image."""
    log_depth = resize(_features(backbone, rgb, patches) @ weights, objects.labels.shape)
    sums = np.bincount(objects.labels.ravel(), log_depth.ravel(), len(objects.names) + 1)
    return sums[1:] / objects.areas


def _features(backbone: Backbone, rgb: Rgb, patches: int) -> Array:
    """Rows x columns x features. A small image is not enlarged, which would show nothing new."""
    size = rgb.shape[0], rgb.shape[1]
    grid = patch_grid(size, min(patches, math.ceil(math.prod(size) / backbone.patch_size**2)))
    return next(backbone.features([rgb], grid)).cpu().numpy()
