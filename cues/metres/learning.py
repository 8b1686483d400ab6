"""Learning a table of sizes from frames with depth.

Depth in metres gives sizes directly. Depth in an unknown unit gives them up to one factor, because
objects that share a picture share its scale. A known length then sets that factor.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ...core.arrays import Array
from ...core.cluster import AUTOMATIC, Cluster
from ...core.errors import DepthcueError
from ...core.geometry import median_depth
from ...core.progress import Report, Status, silent
from ...datasets import Frames, open_dataset
from ...datasets.leaks import UsedFrames
from ...datasets.store import Location
from ..objects.class_tables import spellings
from .estimation import (
    LOG_DEPTHS,
    Summary,
    class_evidence,
    log_density,
    log_prior,
    pooled_spread,
    summarise,
)
from .masks import masks_cue, stored_objects
from .measuring import measure
from .tables import CAMERA, Length, Side, SizeTable

_ROUNDS = 12
_VAGUE_SPREAD = 0.8
_FEWEST_PICTURES = 5  # of a class, and at least this share of all:
_LEAST_SHARE = 0.015  # what is rarer is mostly the detector's mistakes
_SPREADS = np.geomspace(0.02, 1.5, 60)
_SHIFTS = np.linspace(-0.2, 0.2, 41)
# A class that was seen a few times may look uniform by chance, so its spread is drawn to this.
_USUAL_SPREAD, _SPREAD_OF_SPREADS = 0.3, 0.35


def learn_sizes(
    location: Location,
    known_heights: Mapping[str, float] | None = None,
    split: str = "train",
    most_frames: int = 1000,
    segmenter: str | None = None,
    cluster: Cluster = AUTOMATIC,
    report: Report = silent,
) -> SizeTable:
    """Learn how large each class of object is in a data set's training frames.

    Args:
        location: The data set's folder or URL. Masks that it lacks are extracted and stored.
        known_heights: Metres by class name, or under `CAMERA` for the camera's height above the
            floor. They set the table's scale, and are needed if no depth is in metres.
        split: The training split.
        most_frames: At most so many frames are used, evenly spaced.
        segmenter: A name that `--segmenter` takes. By default, that of the cue F.
        cluster: Where the masks are extracted.
        report: A callback that receives progress.
    """
    dataset, known = open_dataset(location), dict(known_heights or {})
    training = dataset.training_frames(split)
    frames = training.with_depth().group_by(lambda info: bool(info.intrinsics)).get(True)
    if not frames:
        raise DepthcueError(
            f"The split {split!r} has no frames with both depth and a known focal length.",
            "Import frames with depth, and give their camera with --intrinsics or --fov.",
        )
    frames = frames.subsample(most_frames)
    _check_known(known, frames)
    objects_of = stored_objects(dataset, masks_cue(segmenter, None), frames, cluster, report)
    summaries, medians = [], []
    for done, frame in enumerate(frames, start=1):
        if math.isfinite(median := median_depth(depth := frame.valid_depth)) and frame.focal:
            summaries.append(summarise(measure(objects_of(frame), depth, frame.focal)))
            medians.append(median if frame.sequence.info.is_metric else None)
        report(Status("Measuring objects", done, len(frames)))
    seen = UsedFrames(frozenset(training.scenes), UsedFrames.from_frames(frames).pictures)
    return replace(
        fit_table(summaries, medians, known),
        about=f"Learned by `depthcue cues fit sizes` from {len(summaries)} frames.",
        learned_from=seen.to_plain(),
    )


def fit_table(
    summaries: Sequence[Summary], medians: Sequence[float | None], known: Mapping[str, float]
) -> SizeTable:
    """Fit sizes and spreads to measured pictures.

    Args:
        summaries: Each picture's objects, in units of its median depth.
        medians: Each picture's median depth in metres, or None if its unit is unknown.
        known: Heights in metres, by class name.
    """
    rows = defaultdict[tuple[str, Side], list[tuple[int, float, int]]](list)
    for picture, summary in enumerate(summaries):
        for name, sides in summary.items():
            for side, (log_length, count) in sides.items():
                rows[name, side].append((picture, log_length, count))
    fewest = max(_FEWEST_PICTURES, _LEAST_SHARE * len(summaries))
    common = {key: np.array(found).T for key, found in sorted(rows.items()) if len(found) >= fewest}
    if not {name for name, _ in common} - {CAMERA}:
        raise DepthcueError(
            f"No class of object was found in at least {math.ceil(fewest)} of these frames.",
            "Use more frames, or a --segmenter that knows the objects in them.",
        )
    # What is known of each picture's median depth beforehand. A prior as narrow as the true one
    # would inflate the classes of small rooms, such as toilets, instead of shrinking those rooms.
    usual = float(np.median([each for each in medians if each] or [3]))
    vague = log_density(LOG_DEPTHS - math.log(usual), _VAGUE_SPREAD)
    given = np.array([_exactly(each) if each else 0 * vague for each in medians])
    table = SizeTable(Length(usual, _VAGUE_SPREAD), {})
    for _ in range(_ROUNDS):
        evidence = [
            {name: each for name, (_, each) in class_evidence(summary, table).items()}
            for summary in summaries
        ]
        totals = given + np.array([sum(each.values(), 0 * vague) for each in evidence])
        sizes = defaultdict[str, dict[Side, Length]](dict)
        for (name, side), (pictures, log_lengths, counts) in common.items():
            # Each class is judged by the scale that the rest of the picture gives.
            others = np.array([totals[k] - evidence[k].get(name, 0) for k in pictures.astype(int)])
            posteriors = softmax(others + vague, axis=1)
            means = posteriors @ LOG_DEPTHS
            variances = posteriors @ LOG_DEPTHS**2 - means**2
            sizes[name][side] = _fit_length(log_lengths + means, variances, counts)
        table = replace(table, sizes=dict(sizes))
    for _ in range(_ROUNDS):
        pooled = softmax(totals + log_prior(table), axis=1).mean(axis=0)
        centre = float(pooled @ LOG_DEPTHS)
        spread = max(float(pooled @ np.abs(LOG_DEPTHS - centre)), _SPREADS[0])
        table = replace(table, median_depth=Length(math.exp(centre), spread))
    return _anchored(table, known)


def _exactly(metres: float) -> Array:
    """The log likelihood of a median depth that was measured."""
    return -1e4 * np.abs(LOG_DEPTHS - math.log(metres))


def _fit_length(logs: Array, variances: Array, counts: Array) -> Length:
    """The likeliest length and spread, given log lengths that each have an error of their own."""
    centres = np.median(logs) + _SHIFTS
    spreads = np.sqrt(pooled_spread(_SPREADS[:, None], counts) ** 2 + variances / 2)
    scores = np.array([log_density(logs - each, spreads).sum(axis=1) for each in centres])
    scores -= (np.log(_SPREADS / _USUAL_SPREAD) / _SPREAD_OF_SPREADS) ** 2 / 2
    centre, spread = np.unravel_index(scores.argmax(), scores.shape)
    return Length(math.exp(centres[centre]), float(_SPREADS[spread]))


def _anchored(table: SizeTable, known: Mapping[str, float]) -> SizeTable:
    """Scale the whole table so that it agrees with the known heights on average, and round it."""
    heights = {name: sides["height"] for name, sides in table.sizes.items() if "height" in sides}
    log_ratios = []
    for name, metres in known.items():
        if not (learned := heights.get(next(iter(spellings(name)), ""))):
            raise DepthcueError(
                f"The height of {name!r} was not measured in enough frames to set the scale.",
                f"Give the height of one of these instead: {', '.join(heights)}.",
            )
        log_ratios.append(math.log(metres / learned.metres))
    factor = math.exp(np.mean(log_ratios or [0]))

    def scaled(length: Length) -> Length:
        return Length(float(f"{length.metres * factor:.3g}"), round(length.spread, 2))

    sizes = {
        name: {side: scaled(length) for side, length in sides.items()}
        for name, sides in table.sizes.items()
    }
    return SizeTable(scaled(table.median_depth), sizes)


def _check_known(known: Mapping[str, float], frames: Frames) -> None:
    if not known and not any(sequence.info.is_metric for sequence in frames.sequences):
        raise DepthcueError(
            "The depth of these frames has no unit, so it gives sizes only up to one factor.",
            "Give a known length in metres: --camera-height 1.5, or --known CLASS=HEIGHT.",
        )
    for name, metres in known.items():
        if not 0.01 <= metres <= 200:
            raise DepthcueError(
                f"The height of {name!r} cannot be {metres:g} metres.",
                "Give it in metres, from 0.01 to 200.",
            )
