"""Scoring depth on a split that it has not seen."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array, Depth, Estimate
from ..core.cluster import Cluster
from ..core.errors import DepthcueError
from ..core.files import fingerprint
from ..core.geometry import with_median
from ..core.progress import Report, Status, silent
from ..core.settings import look_up
from ..cues.extraction import ensure_cues
from ..cues.storage import CueReader
from ..datasets import Dataset, Frame, Frames, open_dataset
from ..datasets.splits import role_of
from ..datasets.store import Location
from . import predictors
from .alignment import ALIGNMENTS
from .baseline import mean_depth_map
from .metrics import Tally, counted_pixels, error_sums, require_scored
from .predictors import Predictor
from .protocols import Protocol, protocol_for
from .structure import Structure

_WORST = 8
_BAND_EDGES = (0, 2, 5, 10, 20, 40, 80, np.inf)  # metres


@dataclass(frozen=True)
class Rules:
    """How to score. What is left open follows from the data set."""

    split: str = "test"
    protocol: str | None = None
    pooled: bool | None = None
    flip: bool = False  # average with the prediction for the mirrored frame
    align: str | None = None  # one of ALIGNMENTS; by default none, or median if depth is unscaled


USUAL = Rules()


@dataclass(frozen=True)
class Evaluation:
    """Scores, with all that it takes to know what they may be compared with."""

    name: str
    inputs: str
    metrics: dict[str, float]
    max: float  # the mean of each frame's farthest prediction
    split: str
    protocol: str
    averaging: str
    ground_truth: str
    flip: bool
    alignment: str
    frames_scored: int
    frames_skipped: int  # they have no depth that the protocol counts
    frames_missing: int  # the split names them, but they are not stored
    frames: str  # a fingerprint of those scored
    seen_in: str | None  # "training" or "validation", where the model has met these scenes
    by: dict[str, dict[str, dict[str, float]]] = field(repr=False)  # distance, sequence, condition
    worst: dict[str, float] = field(repr=False)  # abs_rel, by frame
    scene_totals: dict[str, list[float]] = field(repr=False)  # for resampling
    boundary_f1: float | None = None  # where the truth is dense
    temporal_error: float | None = None  # where consecutive frames have poses
    baseline: dict[str, float] = field(default_factory=dict)  # the metrics of a trivial predictor
    baseline_name: str = ""

    @property
    def method(self) -> dict[str, Any]:
        """Two scores can be compared if this is the same."""
        keys = "protocol", "averaging", "ground_truth", "flip", "alignment", "frames"
        return {key: getattr(self, key) for key in keys}

    @property
    def caption(self) -> str:
        notes = {
            f", {self.frames_missing} MISSING from the data set": self.frames_missing,
            f", scenes SEEN in {self.seen_in}": self.seen_in,
            ", ORACLE masks": "oracle" in self.inputs,
        }
        return (
            f"Split {self.split}: {self.frames_scored} frames scored, {self.frames_skipped} skipped"
            f"{''.join(note for note, applies in notes.items() if applies)}; "
            f"protocol {self.protocol}, {self.averaging}, {self.ground_truth} depth, "
            f"{'flip averaging' if self.flip else 'no flip'}, "
            f"{'no scaling' if self.alignment == 'none' else f'{self.alignment} ALIGNED to truth'}"
        )


def evaluate(
    run: str | PathLike[str],
    dataset: Location,
    rules: Rules = USUAL,
    device: str | None = None,
    report: Report = silent,
) -> Evaluation:
    """Score a run. Its own variants of the cues are extracted where the data set lacks them."""
    store, frames, protocol = choose_frames(dataset, rules)
    predictor = run_predictor(run, store, frames, rules, device, report)
    return evaluate_predictor(predictor, store, frames, protocol, rules, report)


def choose_frames(dataset: Location, rules: Rules) -> tuple[Dataset, Frames, Protocol]:
    store = open_dataset(dataset)
    frames = store.frames(rules.split)
    if not frames:
        raise DepthcueError(
            f"None of the frames of the split {rules.split!r} is stored.",
            "Finish the import or capture, or choose another --split.",
        )
    return store, frames, protocol_for(frames, rules.protocol, rules.pooled)


def run_predictor(
    run: str | PathLike[str],
    store: Dataset,
    frames: Frames,
    rules: Rules,
    device: str | None,
    report: Report,
) -> Predictor:
    from ..models import load_model

    model = load_model(run, device)
    _seen_in(model.learned_from, model.chosen_on, frames, rules.split)  # before any long work
    ensure_cues(store, model.inputs.cues, frames, report, Cluster(device=device))
    protocol = protocol_for(frames, rules.protocol)
    cues = CueReader(store, model.inputs.cues, frames)
    return predictors.of_model(Path(run).resolve().name, model, cues, protocol, rules.flip)


def evaluate_predictor(
    predictor: Predictor,
    store: Dataset,
    frames: Frames,
    protocol: Protocol,
    rules: Rules,
    report: Report = silent,
) -> Evaluation:
    alignment = choose_alignment(predictor, protocol, rules.align)
    seen_in = _seen_in(predictor.learned_from, predictor.chosen_on, frames, rules.split)
    parts: dict[str, dict[str, Tally]] = defaultdict(
        lambda: defaultdict(lambda: Tally(protocol.pooled))
    )
    whole, peaks, scored = Tally(protocol.pooled), 0.0, ""
    worst: list[tuple[float, str]] = []
    trivial, of_trivial = mean_depth_map(store, rules.split, frames), Tally(protocol.pooled)
    structure = Structure(protocol, ALIGNMENTS[alignment])
    for done, frame in enumerate(frames, start=1):
        if scored_frame := _score_frame(predictor, frame, protocol, alignment):
            (predicted, true, truth, (depth, peak)), info = scored_frame, frame.sequence.info
            guessed = counted_pixels(trivial.estimate(frame).depth, truth, protocol, frame.id)[0]
            # Its values are depth, whatever form the model's have.
            guessed = ALIGNMENTS["none" if alignment == "none" else "median"](guessed, true)
            of_trivial.add(error_sums(guessed, true, protocol))
            structure.add(frame, depth, truth, predicted)
            sums = error_sums(predicted, true, protocol)
            groups = {"scene": info.scene, "sequence": info.name, "condition": info.condition}
            for tally in [whole, *(parts[kind][name] for kind, name in groups.items() if name)]:
                tally.add(sums)
            for near, far in pairwise(_BAND_EDGES if protocol.is_metric else ()):
                band = (true >= near) & (true < far)
                name = f"{near} to {far} m" if far < np.inf else f"over {near} m"
                parts["distance"][name].add(error_sums(predicted[band], true[band], protocol))
            worst = heapq.nlargest(_WORST, [*worst, (sums[1] / sums[0], frame.id)])
            peaks, scored = peaks + peak, fingerprint([scored, frame.scene, frame.id, sums[0]])
        report(Status("Scoring", done, len(frames)))
    return Evaluation(
        name=predictor.name,
        inputs=predictor.inputs,
        metrics=require_scored(whole, protocol).metrics,
        max=peaks / whole.frames,
        split=rules.split,
        protocol=protocol.name,
        averaging="pooled" if protocol.pooled else "per image",
        ground_truth=", ".join(sorted({each.info.ground_truth for each in frames.sequences})),
        flip=predictor.flip,
        alignment=alignment,
        frames_scored=whole.frames,
        frames_skipped=len(frames) - whole.frames,
        frames_missing=frames.missing,
        frames=scored,
        seen_in=seen_in,
        scene_totals={name: each.totals.tolist() for name, each in parts.pop("scene").items()},
        by={
            kind: {
                name: {"frames": t.frames, **t.metrics} for name, t in tallies.items() if t.frames
            }
            for kind, tallies in sorted(parts.items())
        },
        worst={id_: float(error) for error, id_ in worst},
        boundary_f1=structure.boundary_f1(),
        temporal_error=structure.temporal.result(),
        baseline=of_trivial.metrics,
        baseline_name=trivial.name,
    )


def tally_frames(predictor: Predictor, frames: Iterable[Frame], protocol: Protocol) -> Tally:
    """The metrics alone, for snapshots during training."""
    tally, alignment = Tally(protocol.pooled), choose_alignment(predictor, protocol, None)
    for frame in frames:
        if scored := _score_frame(predictor, frame, protocol, alignment):
            tally.add(error_sums(*scored[:2], protocol))
    return tally


def choose_alignment(predictor: Predictor, protocol: Protocol, asked: str | None) -> str:
    """Where the prediction or the truth is not in metres, scores are always aligned."""
    if predictor.is_relative and not (asked or predictor.alignment):
        raise DepthcueError(
            f"{predictor.name} gives relative depth, not metres.",
            "Say how to fit it to the truth: --align disparity for Depth Anything and MiDaS.",
        )
    is_metric = protocol.is_metric and not predictor.is_relative
    alignment = (asked or ("none" if is_metric else "median")).lower()
    look_up(ALIGNMENTS, alignment, "alignment")
    if alignment == "none" and not is_metric:
        what = predictor.name if protocol.is_metric else "The true depth of these frames"
        raise DepthcueError(
            f"{what} is not in metres, so it cannot be scored without alignment.",
            "Leave out --align, or give --align median.",
        )
    return alignment


def counted_truth(frame: Frame, protocol: Protocol) -> Depth:
    return frame.depth if protocol.is_metric else with_median(frame.depth, 1)


def _score_frame(
    predictor: Predictor, frame: Frame, protocol: Protocol, alignment: str
) -> tuple[Array, Array, Depth, Estimate] | None:
    """The aligned and the true values that count, if there are any, and the maps they are from."""
    if not (truth := counted_truth(frame, protocol)).any():
        return None
    estimate = predictor.estimate(frame)
    predicted, true = counted_pixels(estimate.depth, truth, protocol, frame.id)
    return (ALIGNMENTS[alignment](predicted, true), true, truth, estimate) if len(true) else None


def _seen_in(
    learned_from: list[str], chosen_on: list[str], frames: Frames, split: str
) -> str | None:
    """Asking for the training or validation split is taken to be on purpose, and is labelled."""
    for stage, scenes, on_purpose in [
        ("training", learned_from, ["train"]),
        ("validation", chosen_on, ["train", "val"]),
    ]:
        if shared := sorted(frames.scenes.intersection(scenes)):
            if role_of(split) in on_purpose:
                return stage
            raise DepthcueError(
                f"Split {split!r} holds scenes that this run saw in {stage}: {', '.join(shared)}.",
                "Score it on a split without them, or train again with them held out.",
            )
    return None
