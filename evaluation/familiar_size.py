"""Scoring in metres after each frame has been scaled by the sizes of its objects."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import Depth, Estimate
from ..core.cluster import Cluster
from ..core.errors import DepthcueError
from ..core.files import fingerprint
from ..core.images import resize
from ..core.progress import Report, Status
from ..cues.metres import ScaleEstimator, estimate_scale
from ..cues.metres.estimation import refuse_disparity
from ..cues.metres.masks import stored_objects
from ..datasets import Dataset, Frame, Frames
from .metrics import valid_pixels
from .predictors import Predictor
from .protocols import Protocol


def scaled_by_size(
    predictor: Predictor,
    store: Dataset,
    frames: Frames,
    protocol: Protocol,
    estimator: ScaleEstimator,
    report: Report,
) -> Predictor:
    """Return a predictor of metres for those frames whose objects give a scale.

    The truth takes no part in the scale. It is read only for the scores in `size_scores`.
    """
    cluster = Cluster(device=estimator.masks.device)
    objects_of = stored_objects(store, estimator.masks, frames, cluster, report)
    factors, rows, scorable = dict[Frame, float](), [], 0
    estimates = predictor.estimates(frames)
    for done, (frame, (depth, _)) in enumerate(zip(frames, estimates, strict=True), start=1):
        predicted, true = valid_pixels(depth, frame.depth, protocol, frame.id)
        whole = _over_frame(depth, frame, protocol)
        scale = estimate_scale(objects_of(frame), whole, frame.focal, estimator.tables)
        scorable += bool(len(true))
        if len(true) and scale.factor and scale.interval:
            factors[frame], median = scale.factor, float(np.median(true))
            true_factor = median / max(float(np.median(predicted)), 1e-9)
            is_inside = scale.interval[0] <= true_factor <= scale.interval[1]
            error = abs(np.log(scale.factor / true_factor))
            rows.append((error, scale.expected_error, is_inside, scale.is_focal_guessed, median))
        report(Status("Measuring objects", done, len(frames)))
    if not factors:
        raise DepthcueError(
            "None of these frames has both true depth and objects that give a scale.",
            "Learn sizes for your scenes with `depthcue cues fit sizes`, and pass them as --sizes. "
            "Or leave out --metres-from-size to score the shape of the depth alone.",
        )
    errors, expected, inside, guessed, medians = np.array(rows).T
    scores = {
        "frames_covered": len(factors),
        "share_covered": len(factors) / scorable,
        "share_focal_guessed": guessed.mean(),
        "scale_error": errors.mean(),
        "scale_error_expected": expected.mean(),
        "scale_error_of_best_constant": np.abs(np.log(medians) - np.median(np.log(medians))).mean(),
        "share_in_90%_interval": inside.mean(),
    }

    def in_metres(asked: Sequence[Frame]) -> Iterator[Estimate]:
        for frame, (depth, peak) in zip(asked, predictor.estimates(asked), strict=True):
            yield Estimate(depth * np.float32(factors[frame]), peak * factors[frame])

    return replace(
        predictor,
        name=f"{predictor.name} with metres from size",
        estimates=in_metres,
        inputs=predictor.inputs + " (oracle)" * estimator.masks.is_oracle,
        alignment="none",
        is_depth=True,
        # Or `compare` would take it for another seed of the run at its own scale.
        recipe=predictor.recipe and fingerprint([predictor.recipe, repr(estimator.tables)]),
        covered=Frames(Frames.from_frames(factors).rows, frames.missing),
        size_scores={name: np.asarray(value).item() for name, value in scores.items()},
    )


def check_scalable(predictor: Predictor, protocol: Protocol, align: str | None) -> None:
    """Raise an error if scaling by size cannot be scored here. Call it before any slow work."""
    if predictor.alignment == "disparity":
        refuse_disparity(predictor.name)
    if not protocol.is_metric:
        raise DepthcueError(
            "The true depth of these frames has no unit, so metres cannot be scored on it.",
            "Leave out --metres-from-size, or choose a data set with depth in metres.",
        )
    if align and align.lower() != "none":
        raise DepthcueError(
            f"--align {align} takes the scale from the truth, and --metres-from-size from objects.",
            "Pass only one of them.",
        )


def _over_frame(depth: Depth, frame: Frame, protocol: Protocol) -> Depth:
    """A prediction for the protocol's window is placed in the frame, with 0 around it."""
    size = frame.sequence.info.size
    if depth.shape == size:
        return depth
    whole, window = np.zeros(size, np.float32), protocol.window(size)
    window.extract(whole)[:] = resize(depth, window[2:])
    return whole
