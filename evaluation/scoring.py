"""Scoring depth on a split that it has not seen."""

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
from ..cues.storage import CueReader
from ..datasets import Dataset, Frame, Frames, open_dataset
from ..datasets.splitting.leaks import UsedFrames
from ..datasets.splitting.splits import split_role
from ..datasets.splitting.standards import split_kind, standard_list
from ..datasets.store import Location
from ..models import open_model
from ..models.formats import SETTINGS_FILE
from . import predictors
from .alignment import ALIGNMENTS
from .baseline import mean_depth_map
from .measures.structure import dense_boundary_f1, posed_maps
from .measures.temporal import TemporalError
from .metrics import MetricAccumulator, crop_to_protocol, error_sums, require_scored, valid_pixels
from .predictors import Predictor
from .protocols import Protocol, protocol_for
from .result import Evaluation

_WORST = 8
_MOST_THREADS = 8
_WAITING = 8  # predictions that may wait to be scored
# Keys of run.json that two runs of one recipe may differ in. Its "frames" identifies the data.
_NOT_RECIPE = "seed", "versions", "dataset", "datasets"
_BAND_EDGES = (0, 2, 5, 10, 20, 40, 80, np.inf)  # metres


@dataclass(frozen=True)
class ScoringOptions:
    """How to score. What is left open follows from the data set."""

    split: str = "test"
    protocol: str | None = None
    pooled: bool | None = None
    flip: bool = False  # average with the prediction for the mirrored frame
    align: str | None = None  # one of ALIGNMENTS; by default none, or median if depth is unscaled


DEFAULT_OPTIONS = ScoringOptions()


def evaluate(
    run: str | PathLike[str],
    dataset: Location,
    options: ScoringOptions = DEFAULT_OPTIONS,
    device: str | None = None,
    report: Report = silent,
) -> Evaluation:
    """Score a run, an ONNX file or a transformers depth model on a split of a data set.

    A run's own variants of the cues are extracted where the data set lacks them.
    """
    store, frames, protocol = open_split(dataset, options)
    predictor = load_predictor(run, store, frames, options, device, report)
    return evaluate_predictor(predictor, store, frames, protocol, options, report)


def open_split(dataset: Location, options: ScoringOptions) -> tuple[Dataset, Frames, Protocol]:
    store = open_dataset(dataset)
    frames = store.frames(options.split)
    if not frames:
        raise DepthcueError(
            f"None of the frames of the split {options.split!r} is stored.",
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
    model, path = open_model(name, device), Path(name)
    _seen_in(*model.seen_frames(), frames, options.split)  # before any long work
    ensure_cues(store, model.cues, frames, report, Cluster(device=device))
    protocol, cues = protocol_for(frames, options.protocol), CueReader(store, model.cues, frames)
    title = path.resolve().name if path.exists() else os.fspath(name)
    predictor = predictors.from_model(title, model, cues, protocol, options.flip)
    if model.card.unfinished_at is not None or not (path / SETTINGS_FILE).is_file():
        return predictor
    settings = json.loads(read_text(path / SETTINGS_FILE))
    recipe = fingerprint({key: each for key, each in settings.items() if key not in _NOT_RECIPE})
    return replace(predictor, recipe=recipe, seed=settings.get("seed"))


def evaluate_predictor(
    predictor: Predictor,
    store: Dataset,
    frames: Frames,
    protocol: Protocol,
    options: ScoringOptions,
    report: Report = silent,
) -> Evaluation:
    alignment = choose_alignment(predictor, protocol, options.align)
    seen_in = _seen_in(predictor.learned_from, predictor.chosen_on, frames, options.split)
    sheet = _ScoreSheet(protocol, alignment, mean_depth_map(store, options.split, frames))
    estimates = predictor.for_alignment(alignment).estimates(frames)
    # Both work while the network does. Frames are measured in any order, but added in theirs.
    threads = min(_MOST_THREADS, max(1, (os.process_cpu_count() or 1) // 2))
    with ThreadPoolExecutor(threads) as measurers, ThreadPoolExecutor(1) as adder:
        scores = measurers.map(sheet.measure, frames, estimates, buffersize=_WAITING)
        for done, _ in enumerate(adder.map(sheet.add, scores, buffersize=_WAITING), start=1):
            report(Status("Scoring", done, len(frames)))
    whole, parts = require_scored(sheet.whole, protocol), sheet.parts
    return Evaluation(
        name=predictor.name,
        inputs=predictor.inputs,
        metrics=whole.metrics,
        max=sheet.peaks / whole.frames,
        split=options.split,
        protocol=protocol.name,
        averaging="pooled" if protocol.pooled else "per image",
        ground_truth=", ".join(sorted({each.info.ground_truth for each in frames.sequences})),
        flip=predictor.flip,
        alignment=alignment,
        frames_scored=whole.frames,
        frames_skipped=len(frames) - whole.frames,
        frames_missing=frames.missing,
        frames=sheet.fingerprint,
        seen_in=seen_in,
        scene_totals={name: each.totals.tolist() for name, each in parts.pop("scene").items()},
        by={
            kind: {
                name: {"frames": t.frames, **t.metrics} for name, t in tallies.items() if t.frames
            }
            for kind, tallies in sorted(parts.items())
        },
        worst={id_: float(error) for error, id_ in sheet.worst},
        boundary_f1=fmean(sheet.boundary_scores) if sheet.boundary_scores else None,
        temporal_error=sheet.temporal.result(),
        baseline=sheet.of_baseline.metrics,
        baseline_name=sheet.baseline.name,
        standard_list=standard_list(sheet.counted),
        split_kind=split_kind(store, options.split),
        in_metres=protocol.is_metric,
        recipe=predictor.recipe,
        seed=predictor.seed,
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


class _ScoreSheet:
    """All that is added up over the frames."""

    def __init__(self, protocol: Protocol, alignment: str, baseline: Predictor) -> None:
        self.protocol, self.alignment, self.baseline = protocol, alignment, baseline
        self.whole, self.of_baseline = (
            MetricAccumulator(protocol.pooled),
            MetricAccumulator(protocol.pooled),
        )
        self.parts: dict[str, dict[str, MetricAccumulator]] = defaultdict(
            lambda: defaultdict(lambda: MetricAccumulator(protocol.pooled))
        )
        self.boundary_scores, self.temporal = list[float](), TemporalError(ALIGNMENTS[alignment])
        self.worst: list[tuple[float, str]] = []
        self.counted: list[Frame] = []
        self.peaks, self.fingerprint = 0.0, ""

    def measure(self, frame: Frame, estimate: Estimate) -> _FrameScore | None:
        """It changes nothing, so several threads can call it. None if no pixel counts."""
        protocol = self.protocol
        truth = true_depth(frame, protocol)
        predicted, true = _aligned_pixels(frame, estimate, truth, protocol, self.alignment)
        if not len(true):
            return None
        # The baseline's values are depth, whatever form the model's have.
        alignment = "none" if self.alignment == "none" else "median"
        guessed = _aligned_pixels(frame, self.baseline.estimate(frame), truth, protocol, alignment)
        bands = {}
        for near, far in pairwise(_BAND_EDGES if protocol.is_metric else ()):
            band = (true >= near) & (true < far)
            name = f"{near} to {far} m" if far < np.inf else f"over {near} m"
            bands[name] = error_sums(predicted[band], true[band], protocol)
        maps = crop_to_protocol(estimate.depth, truth, protocol, frame.id)
        return _FrameScore(
            frame,
            error_sums(predicted, true, protocol),
            error_sums(*guessed, protocol),
            bands,
            estimate.peak,
            dense_boundary_f1(predicted, maps[1], protocol),
            posed_maps(frame, *maps, protocol),
        )

    def add(self, score: _FrameScore | None) -> None:
        """Frames must come in their order."""
        if not score:
            return
        frame, sums, info = score.frame, score.sums, score.frame.sequence.info
        self.of_baseline.add(score.baseline_sums)
        groups = {"scene": info.scene, "sequence": info.name, "condition": info.condition}
        for tally in self.whole, *(self.parts[kind][name] for kind, name in groups.items() if name):
            tally.add(sums)
        for name, of_band in score.band_sums.items():
            self.parts["distance"][name].add(of_band)
        if score.boundary_f1 is not None:
            self.boundary_scores.append(score.boundary_f1)
        if score.posed_maps:
            self.temporal.add(frame, *score.posed_maps)
        self.counted.append(frame)
        self.worst = heapq.nlargest(_WORST, [*self.worst, (sums[1] / sums[0], frame.id)])
        self.peaks += score.peak
        self.fingerprint = fingerprint([self.fingerprint, frame.scene, frame.id, sums[0]])


def accumulate_metrics(
    predictor: Predictor, frames: Sequence[Frame], protocol: Protocol
) -> MetricAccumulator:
    """The metrics alone, for snapshots during training."""
    tally, alignment = (
        MetricAccumulator(protocol.pooled),
        choose_alignment(predictor, protocol, None),
    )
    estimates = predictor.for_alignment(alignment).estimates(frames)
    for frame, estimate in zip(frames, estimates, strict=True):
        truth = true_depth(frame, protocol)
        tally.add(
            error_sums(*_aligned_pixels(frame, estimate, truth, protocol, alignment), protocol)
        )
    return tally


def choose_alignment(predictor: Predictor, protocol: Protocol, asked: str | None) -> str:
    """Where the prediction or the truth is not in metres, scores are always aligned."""
    needed = predictor.alignment
    needed = "median" if needed == "none" and not protocol.is_metric else needed
    alignment = (asked or needed).lower()
    look_up(ALIGNMENTS, alignment, "alignment")
    if alignment == "none" != needed:
        what = predictor.name if protocol.is_metric else "The true depth of these frames"
        raise DepthcueError(
            f"{what} is not in metres, so it cannot be scored without alignment.",
            f"Leave out --align, or give --align {needed}.",
        )
    return alignment


def true_depth(frame: Frame, protocol: Protocol) -> Depth:
    return frame.depth if protocol.is_metric else scale_to_median(frame.depth, 1)


def _aligned_pixels(
    frame: Frame, estimate: Estimate, truth: Depth, protocol: Protocol, alignment: str
) -> tuple[Array, Array]:
    """The aligned and the true values that count. There may be none."""
    predicted, true = valid_pixels(estimate.depth, truth, protocol, frame.id)
    return ALIGNMENTS[alignment](predicted, true) if len(true) else predicted, true


def _seen_in(
    learned_from: UsedFrames, chosen_on: UsedFrames, frames: Frames, split: str
) -> str | None:
    """Asking for the training or validation split is taken to be on purpose, and is labelled."""
    for stage, seen, on_purpose in [
        ("training", learned_from, ["train"]),
        ("validation", chosen_on, ["train", "val"]),
    ]:
        if shared := seen.find_overlap(frames):
            if split_role(split) in on_purpose:
                return stage
            raise DepthcueError(
                f"Split {split!r} holds scenes that this run saw in {stage}: {shared}.",
                "Score it on a split without them, or train again with them held out.",
            )
    return None
