"""Scoring a model on a held-out split of a data set."""

import heapq
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from statistics import fmean

import numpy as np

from ..core.arrays import Array, Depth, Estimate
from ..core.cluster import Cluster
from ..core.errors import DepthcueError
from ..core.files import fingerprint
from ..core.geometry import scale_to_median
from ..core.progress import Report, Status, silent
from ..core.settings import look_up
from ..core.text import read_text
from ..cues.extraction import ensure_cues
from ..cues.metres import ScaleEstimator
from ..cues.storage import CueReader
from ..datasets import Dataset, Frame, Frames, open_dataset
from ..datasets.leaks import UsedFrames
from ..datasets.splitting.splits import split_role
from ..datasets.splitting.standards import split_kind, standard_list
from ..datasets.store import Location
from ..models import open_model
from ..models.formats import SETTINGS_FILE
from . import predictors
from .alignment import ALIGNMENTS
from .baseline import mean_depth_map
from .familiar_size import check_scalable, scaled_by_size
from .measures.structure import dense_boundary_f1, posed_maps
from .measures.temporal import TemporalError
from .metrics import MetricAccumulator, crop_to_protocol, error_sums, require_scored, valid_pixels
from .predictors import Predictor
from .protocols import Protocol, protocol_for
from .result import Evaluation

_WORST = 8
_MOST_THREADS = 8
_QUEUED = 8  # predictions that may be queued for scoring
# Keys of run.json that may differ between runs of one recipe. The key "frames" identifies the data.
_NOT_RECIPE = "seed", "versions", "dataset", "datasets"
_BAND_EDGES = (0, 2, 5, 10, 20, 40, 80, np.inf)  # metres


@dataclass(frozen=True)
class ScoringOptions:
    """How to score. Options that are None are taken from the data set or its protocol."""

    split: str = "test"
    protocol: str | None = None
    pooled: bool | None = None
    flip: bool = False  # average with the prediction for the mirrored frame
    align: str | None = None  # one of ALIGNMENTS; by default none, or median if depth is unscaled
    metres_from_size: bool = False  # take each frame's scale from the sizes of its objects
    sizes: str | None = None  # a table from `cues fit sizes` to use for that
    segmenter: str | None = None  # what finds those objects


DEFAULT_OPTIONS = ScoringOptions()


def evaluate(
    run: str | PathLike[str],
    dataset: Location,
    options: ScoringOptions = DEFAULT_OPTIONS,
    device: str | None = None,
    report: Report = silent,
) -> Evaluation:
    """Score a model on a split of a data set.

    Cues that the model needs are extracted first if the data set lacks them. A test split that
    overlaps the model's training or validation frames raises an error.

    Args:
        run: A run folder, an ONNX file, or a transformers depth model's name or folder.
        dataset: The data set's folder or fsspec URL.
        options: The split, protocol, averaging, flip averaging and alignment.
        device: A torch device such as "cuda:1". The default is the best one available.
        report: A callback that receives progress.
    """
    store, frames, protocol = open_split(dataset, options)
    predictor = load_predictor(run, store, frames, options, device, report)
    predictor = apply_sizes(predictor, store, frames, protocol, options, device, report)
    return evaluate_predictor(predictor, store, frames, protocol, options, report)


def open_split(dataset: Location, options: ScoringOptions) -> tuple[Dataset, Frames, Protocol]:
    """Open a data set, and return it with the frames to score and their protocol."""
    store = open_dataset(dataset)
    frames = store.frames(options.split)
    if not frames:
        raise DepthcueError(
            f"The data set does not contain any frame of the split {options.split!r} yet.",
            "Finish the import or capture, or choose another --split.",
        )
    return store, frames, protocol_for(frames, options.protocol, options.pooled)


def load_predictor(
    name: str | PathLike[str],
    store: Dataset,
    frames: Frames,
    options: ScoringOptions,
    device: str | None,
    report: Report,
) -> Predictor:
    """Open a model, check it for leaks into `frames`, and extract any cues that it needs."""
    model, path = open_model(name, device), Path(name)
    _check_for_leaks(*model.seen_frames(), frames, options.split)  # before any long work
    ensure_cues(store, model.cues, frames, report, Cluster(device=device))
    protocol, cues = protocol_for(frames, options.protocol), CueReader(store, model.cues, frames)
    title = path.resolve().name if path.exists() else os.fspath(name)
    predictor = predictors.from_model(title, model, cues, protocol, options.flip)
    if model.card.unfinished_at is not None or not (path / SETTINGS_FILE).is_file():
        return predictor
    settings = json.loads(read_text(path / SETTINGS_FILE))
    recipe = fingerprint({key: each for key, each in settings.items() if key not in _NOT_RECIPE})
    return replace(predictor, recipe=recipe, seed=settings.get("seed"))


def apply_sizes(
    predictor: Predictor,
    store: Dataset,
    frames: Frames,
    protocol: Protocol,
    options: ScoringOptions,
    device: str | None,
    report: Report,
) -> Predictor:
    """Scale a predictor by the sizes of each frame's objects, if the options ask for that."""
    if not (options.metres_from_size or options.sizes or options.segmenter):
        return predictor
    check_scalable(predictor, protocol, options.align)
    estimator = ScaleEstimator(options.sizes, options.segmenter, device)
    learned_from = predictor.learned_from.union(*(table.seen for table in estimator.tables))
    _check_for_leaks(learned_from, predictor.chosen_on, frames, options.split)
    predictor = replace(predictor, learned_from=learned_from)
    return scaled_by_size(predictor, store, frames, protocol, estimator, report)


def evaluate_predictor(
    predictor: Predictor,
    store: Dataset,
    frames: Frames,
    protocol: Protocol,
    options: ScoringOptions,
    report: Report = silent,
) -> Evaluation:
    """Score a predictor on the frames that `open_split` returned."""
    frames = predictor.covered or frames
    alignment = choose_alignment(predictor, protocol, options.align)
    seen_in = _check_for_leaks(predictor.learned_from, predictor.chosen_on, frames, options.split)
    totals = _SplitScores(protocol, alignment, mean_depth_map(store, options.split, frames))
    estimates = predictor.for_alignment(alignment).estimates(frames)
    # Scoring overlaps with inference. Frames are measured in parallel and accumulated in order.
    threads = min(_MOST_THREADS, max(1, (os.process_cpu_count() or 1) // 2))
    with ThreadPoolExecutor(threads) as measurers, ThreadPoolExecutor(1) as adder:
        scores = measurers.map(totals.measure, frames, estimates, buffersize=_QUEUED)
        for done, _ in enumerate(adder.map(totals.add, scores, buffersize=_QUEUED), start=1):
            report(Status("Scoring", done, len(frames)))
    overall, breakdown = require_scored(totals.overall, protocol), totals.breakdown
    return Evaluation(
        name=predictor.name,
        inputs=predictor.inputs,
        metrics=overall.metrics,
        max=totals.peaks / overall.frames,
        split=options.split,
        protocol=protocol.name,
        averaging="pooled" if protocol.pooled else "per image",
        ground_truth=", ".join(sorted({each.info.ground_truth for each in frames.sequences})),
        flip=predictor.flip,
        alignment=alignment,
        frames_scored=overall.frames,
        frames_skipped=len(frames) - overall.frames,
        frames_missing=frames.missing,
        frames=totals.fingerprint,
        seen_in=seen_in,
        scene_totals={name: each.totals.tolist() for name, each in breakdown.pop("scene").items()},
        by={
            kind: {
                name: {"frames": t.frames, **t.metrics}
                for name, t in accumulators.items()
                if t.frames
            }
            for kind, accumulators in sorted(breakdown.items())
        },
        worst={id_: float(error) for error, id_ in totals.worst},
        boundary_f1=fmean(totals.boundary_scores) if totals.boundary_scores else None,
        temporal_error=totals.temporal.result(),
        baseline=totals.baseline_overall.metrics,
        baseline_name=totals.baseline.name,
        standard_list=standard_list(totals.scored_frames),
        split_kind=split_kind(store, options.split),
        in_metres=protocol.is_metric,
        recipe=predictor.recipe,
        seed=predictor.seed,
        size_scores=predictor.size_scores,
        allow_alike=any(each.info.may_look_alike for each in frames.sequences),
    )


@dataclass(frozen=True)
class _FrameScore:
    frame: Frame
    sums: Array
    baseline_sums: Array
    band_sums: dict[str, Array]
    peak: float
    boundary_f1: float | None
    posed_maps: tuple[Depth, Depth] | None


class _SplitScores:
    """Everything that is accumulated over the frames of a split."""

    def __init__(self, protocol: Protocol, alignment: str, baseline: Predictor) -> None:
        self.protocol, self.alignment, self.baseline = protocol, alignment, baseline
        self.overall, self.baseline_overall = (
            MetricAccumulator(protocol.pooled),
            MetricAccumulator(protocol.pooled),
        )
        self.breakdown: dict[str, dict[str, MetricAccumulator]] = defaultdict(
            lambda: defaultdict(lambda: MetricAccumulator(protocol.pooled))
        )
        self.boundary_scores, self.temporal = list[float](), TemporalError(ALIGNMENTS[alignment])
        self.worst: list[tuple[float, str]] = []
        self.scored_frames: list[Frame] = []
        self.peaks, self.fingerprint = 0.0, ""

    def measure(self, frame: Frame, estimate: Estimate) -> _FrameScore | None:
        """Score one frame, or return None if it has no valid pixel. This is thread-safe."""
        protocol = self.protocol
        truth = true_depth(frame, protocol)
        predicted, true = _aligned_pixels(frame, estimate, truth, protocol, self.alignment)
        if not len(true):
            return None
        # The baseline always outputs depth, even if the model outputs disparity.
        alignment = "none" if self.alignment == "none" else "median"
        of_baseline = _aligned_pixels(
            frame, self.baseline.estimate(frame), truth, protocol, alignment
        )
        bands = {}
        for near, far in pairwise(_BAND_EDGES if protocol.is_metric else ()):
            band = (true >= near) & (true < far)
            name = f"{near} to {far} m" if far < np.inf else f"over {near} m"
            bands[name] = error_sums(predicted[band], true[band], protocol)
        maps = crop_to_protocol(estimate.depth, truth, protocol, frame.id)
        return _FrameScore(
            frame,
            error_sums(predicted, true, protocol),
            error_sums(*of_baseline, protocol),
            bands,
            estimate.peak,
            dense_boundary_f1(predicted, maps[1], protocol),
            posed_maps(frame, *maps, protocol),
        )

    def add(self, score: _FrameScore | None) -> None:
        """Accumulate one frame's score. Frames must be added in order."""
        if not score:
            return
        frame, sums, info = score.frame, score.sums, score.frame.sequence.info
        self.baseline_overall.add(score.baseline_sums)
        groups = {"scene": info.scene, "sequence": info.name, "condition": info.condition}
        for accumulator in (
            self.overall,
            *(self.breakdown[kind][name] for kind, name in groups.items() if name),
        ):
            accumulator.add(sums)
        for name, of_band in score.band_sums.items():
            self.breakdown["distance"][name].add(of_band)
        if score.boundary_f1 is not None:
            self.boundary_scores.append(score.boundary_f1)
        if score.posed_maps:
            self.temporal.add(frame, *score.posed_maps)
        self.scored_frames.append(frame)
        self.worst = heapq.nlargest(_WORST, [*self.worst, (sums[1] / sums[0], frame.id)])
        self.peaks += score.peak
        self.fingerprint = fingerprint([self.fingerprint, frame.scene, frame.id, sums[0]])


def accumulate_metrics(
    predictor: Predictor, frames: Sequence[Frame], protocol: Protocol
) -> MetricAccumulator:
    """Compute only the standard metrics, as validation during training needs."""
    accumulator, alignment = (
        MetricAccumulator(protocol.pooled),
        choose_alignment(predictor, protocol, None),
    )
    estimates = predictor.for_alignment(alignment).estimates(frames)
    for frame, estimate in zip(frames, estimates, strict=True):
        truth = true_depth(frame, protocol)
        accumulator.add(
            error_sums(*_aligned_pixels(frame, estimate, truth, protocol, alignment), protocol)
        )
    return accumulator


def choose_alignment(predictor: Predictor, protocol: Protocol, asked: str | None) -> str:
    """Return the alignment to use. One is required unless both maps are in metres."""
    needed = predictor.alignment
    needed = "median" if needed == "none" and not protocol.is_metric else needed
    alignment = (asked or needed).lower()
    look_up(ALIGNMENTS, alignment, "alignment")
    if alignment == "none" != needed:
        what = predictor.name if protocol.is_metric else "The true depth of these frames"
        raise DepthcueError(
            f"{what} is not in metres, so it cannot be scored without alignment.",
            f"Leave out --align, or pass --align {needed}.",
        )
    return alignment


def true_depth(frame: Frame, protocol: Protocol) -> Depth:
    """Return a frame's H x W ground truth: in metres, or with a median of 1 if it has no scale."""
    return frame.depth if protocol.is_metric else scale_to_median(frame.depth, 1)


def _aligned_pixels(
    frame: Frame, estimate: Estimate, truth: Depth, protocol: Protocol, alignment: str
) -> tuple[Array, Array]:
    """Return the aligned prediction and the truth at the valid pixels. Both may be empty."""
    predicted, true = valid_pixels(estimate.depth, truth, protocol, frame.id)
    return ALIGNMENTS[alignment](predicted, true) if len(true) else predicted, true


def _check_for_leaks(
    learned_from: UsedFrames, chosen_on: UsedFrames, frames: Frames, split: str
) -> str | None:
    """Return "training" or "validation" if the model saw these frames there, or else None.

    An overlap is an error unless the user asked for a training or validation split.
    """
    for stage, seen, intended in [
        ("training", learned_from, ["train"]),
        ("validation", chosen_on, ["train", "val"]),
    ]:
        if shared := seen.find_overlap(frames):
            if split_role(split) in intended:
                return stage
            raise DepthcueError(
                f"The split {split!r} contains scenes that this run saw in {stage}: {shared}.",
                "Scores on them would be too optimistic. Choose a split without these scenes, or "
                "train again with them held out.",
            )
    return None
