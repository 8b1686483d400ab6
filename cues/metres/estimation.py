"""Combining what a picture's objects say of its scale.

Each class gives a likelihood for the picture's median depth, and the table gives its prior. They
have heavy tails, so one toy car or poster is outvoted. The posterior is computed on a grid.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import NoReturn

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ...core.arrays import Array, Depth, Rgb
from ...core.errors import DepthcueError
from ...core.geometry import Intrinsics, median_depth
from ..base import CueInput
from ..segmenters import Objects
from .masks import masks_cue
from .measuring import Measurement, measure
from .tables import CAMERA, Side, SizeTable, read_size_table, shipped_tables

_STEP = 0.01
LOG_DEPTHS = np.arange(math.log(0.02), math.log(2000), _STEP)  # the grid of median depths
# Standard deviations, in log units, of errors that all of a picture's objects share.
_SHARED_ERROR = 0.15  # the model's shape of depth, and the table's own scale
_FOCAL_ERROR = 0.25  # a guessed focal length
_USUAL_FOV = 65  # degrees across the longer side
_UNLISTED_CLASS = 0.01  # the likelihood of a class in a kind of scene whose table lacks it
_MUST_BEAT = 0.8  # the expected error, as a share of that of the table's constant depth

# By class and side: the median log length of those objects, and their number.
Summary = dict[str, dict[Side, tuple[float, int]]]


@dataclass(frozen=True)
class UsedObject:
    """An object that a scale rests on, or the camera's height above the floor."""

    name: str
    box: list[int] | None  # left, top, right and bottom, in pixels
    side: Side  # what was measured
    usual_metres: float  # that side's length in the table
    factor: float  # the scale that this object alone would give


@dataclass(frozen=True)
class Scale:
    """What turns one depth map into metres. If `factor` is None, `problem` says why."""

    factor: float | None = None  # metres per unit of the depth map
    interval: list[float] | None = None  # the factor lies between these with a chance of 90%
    expected_error: float | None = None  # the mean absolute log ratio to the true factor
    objects: list[UsedObject] = field(default_factory=list)
    is_focal_guessed: bool = False
    problem: str | None = None


class ScaleEstimator:
    """Finds an image's objects, and from their sizes the scale of its depth map.

    Args:
        sizes: A table from `cues fit sizes`. By default, the shipped ones for rooms and streets.
        segmenter: A name that `--segmenter` takes. By default, that of the cue F.
        device: A torch device for the segmenter. By default, the best one available.
    """

    def __init__(
        self,
        sizes: str | PathLike[str] | None = None,
        segmenter: str | None = None,
        device: str | None = None,
    ) -> None:
        self.tables = [read_size_table(Path(sizes))] if sizes else shipped_tables()
        self.masks = masks_cue(segmenter, device)

    def __call__(
        self, rgb: Rgb, depth: Depth, focal: float | None = None, is_focal_guessed: bool = False
    ) -> Scale:
        """Estimate the scale of `depth` (H x W) for a uint8 image (H x W x 3).

        `focal` is in pixels. Without it, a usual lens is guessed. A guess, also one of your own,
        widens the interval.
        """
        (objects,) = self.masks.source.load()([CueInput(rgb)])
        return estimate_scale(objects, depth, focal, self.tables, is_focal_guessed)


def estimate_scale(
    objects: Objects,
    depth: Depth,
    focal: float | None,
    tables: Sequence[SizeTable],
    is_focal_guessed: bool = False,
) -> Scale:
    """Estimate the factor that turns a depth map into metres.

    Args:
        objects: The image's masks.
        depth: Height x width, right up to a scale. Pixels of 0 or infinity are left out.
        focal: The focal length in pixels, or None to guess that of a usual lens.
        tables: One for each kind of scene that the image may show.
        is_focal_guessed: Whether `focal` is itself only a guess.
    """
    if depth.shape != objects.labels.shape:
        raise DepthcueError(
            f"The depth map has the shape {depth.shape}, but the image has {objects.labels.shape}.",
            "Resize the depth map to the image's height and width.",
        )
    is_guessed = is_focal_guessed or not focal
    focal = focal or Intrinsics.from_fov((1, max(depth.shape)), _USUAL_FOV).fx
    listed = {name for table in tables for name in table.sizes}
    measurements = [each for each in measure(objects, depth, focal) if each.name in listed]
    summary = summarise(measurements)
    shared_error = math.hypot(_SHARED_ERROR, _FOCAL_ERROR * is_guessed)
    posteriors = np.array([_posterior(summary, table, shared_error) for table in tables])
    table, unit = tables[int(posteriors.sum(axis=1).argmax())], median_depth(depth)
    sides = {name: side for name, (side, _) in class_evidence(summary, table).items()}
    used = [
        UsedObject(each.name, each.box, side, metres, metres / each.sides[side] / unit)
        for each in measurements
        if (side := sides.get(each.name)) and side in each.sides
        for metres in [table.sizes[each.name][side].metres]
    ]
    # The floor alone would give every robot and drone the height of a hand-held camera.
    if not sides.keys() - {CAMERA}:
        return Scale(is_focal_guessed=is_guessed, problem="it shows no object of known size")
    posterior = posteriors.sum(axis=0) / posteriors.sum()
    low, middle, high = np.interp([0.05, 0.5, 0.95], posterior.cumsum(), LOG_DEPTHS + _STEP / 2)
    error = float(posterior @ np.abs(LOG_DEPTHS - middle))
    if error > _MUST_BEAT * table.median_depth.spread:
        problem = "its objects tell the scale hardly better than a constant depth would"
        return Scale(None, None, error, used, is_guessed, problem)
    interval = [math.exp(low) / unit, math.exp(high) / unit]
    return Scale(math.exp(middle) / unit, interval, error, used, is_guessed)


def refuse_disparity(model: object) -> NoReturn:
    """Raise the error for a model whose output needs more than a factor to become metres."""
    raise DepthcueError(
        f"{model} predicts disparity with an unknown shift, so no single factor gives metres.",
        "Use a model that predicts depth up to a scale. To make one from this model, fine-tune it "
        "with `depthcue train --from`; the depth that it learns from needs no unit.",
    )


def summarise(measurements: Iterable[Measurement]) -> Summary:
    """Pool the objects of each class, since a room's six chairs are all of one make."""
    lengths: dict[str, dict[Side, list[float]]] = defaultdict(lambda: defaultdict(list))
    for each in measurements:
        for side, length in each.sides.items():
            lengths[each.name][side].append(math.log(length))
    return {
        name: {side: (float(np.median(logs)), len(logs)) for side, logs in sides.items()}
        for name, sides in lengths.items()
    }


def class_evidence(summary: Summary, table: SizeTable) -> dict[str, tuple[Side, Array]]:
    """For each listed class, its most telling side and that side's log likelihood on the grid."""
    evidence = {}
    for name, sides in summary.items():
        usual = table.sizes.get(name, {})
        spreads = {
            side: pooled_spread(usual[side].spread, count)
            for side, (_, count) in sides.items()
            if side in usual
        }
        if spreads:
            side = min(spreads, key=spreads.__getitem__)
            residuals = LOG_DEPTHS + sides[side][0] - math.log(usual[side].metres)
            evidence[name] = side, log_density(residuals, spreads[side])
    return evidence


def pooled_spread[Number: (float, Array)](spread: Number, count: Number) -> Number:
    """The spread of the median of so many objects of one class, which are far from independent."""
    return spread / count**0.25


def log_density(residuals: Array, spread: float | Array) -> Array:
    """Student's t with four degrees of freedom, whose mean absolute value is `spread`."""
    return np.log(0.375 / spread) - 2.5 * np.log1p((residuals / spread) ** 2 / 4)


def log_prior(table: SizeTable) -> Array:
    """The log density of a picture's median depth on the grid, before any object is seen."""
    return log_density(LOG_DEPTHS - math.log(table.median_depth.metres), table.median_depth.spread)


def _posterior(summary: Summary, table: SizeTable, shared_error: float) -> Array:
    """Not normalised: its sum says how well this kind of scene explains the picture."""
    evidence = class_evidence(summary, table)
    unlisted = np.full_like(LOG_DEPTHS, math.log(_UNLISTED_CLASS) * (len(summary) - len(evidence)))
    likelihood = np.exp(sum((each for _, each in evidence.values()), unlisted))
    return gaussian_filter1d(likelihood, shared_error / _STEP) * np.exp(log_prior(table))
