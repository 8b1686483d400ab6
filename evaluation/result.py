"""The scores of one model on one split."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Evaluation:
    """The scores of one model on one split, and how they were computed.

    `metrics` maps each of `METRICS` to its value. The fields are saved as JSON under these names.
    """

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
    frames_skipped: int  # frames without a pixel that the protocol scores
    frames_missing: int  # frames that the split lists but the data set lacks
    frames: str  # a fingerprint of the scored frames
    seen_in: str | None  # "training" or "validation" if the model has seen these scenes
    # Metrics by distance, sequence and condition.
    by: dict[str, dict[str, dict[str, float]]] = field(repr=False)
    worst: dict[str, float] = field(repr=False)  # the AbsRel of the worst frames, by frame id
    scene_totals: dict[str, list[float]] = field(repr=False)  # for the bootstrap over scenes
    boundary_f1: float | None = None  # only for dense ground truth
    temporal_error: float | None = None  # only for consecutive frames with poses
    baseline: dict[str, float] = field(default_factory=dict)  # the metrics of a trivial predictor
    baseline_name: str = ""
    # The published frame list that was scored, if it matches exactly.
    standard_list: str | None = None
    split_kind: str | None = None  # set if the split could be mistaken for a published one
    in_metres: bool = True  # otherwise lengths are in units of each frame's median true depth
    recipe: str | None = None  # a fingerprint shared by runs that differ only in their seed
    seed: int | None = None
    allow_alike: bool = False  # the duplicate check was relaxed when the frames were imported
    size_scores: dict[str, float] | None = None  # of the scale, if familiar sizes gave it

    @property
    def method(self) -> dict[str, Any]:
        """The options that must be equal for two evaluations to be comparable."""
        keys = "protocol", "averaging", "ground_truth", "flip", "alignment", "frames"
        return {key: getattr(self, key) for key in keys}

    @property
    def caption(self) -> str:
        """One line that describes how the scores were computed, with any caveats in capitals."""
        notes = {
            f", {self.frames_missing} MISSING from the data set": self.frames_missing,
            f", scenes SEEN in {self.seen_in}": self.seen_in,
            ", copies of training frames NOT ruled out (--allow-alike)": self.allow_alike,
            ", ORACLE masks": "oracle" in self.inputs,
        }
        if self.size_scores:
            share = self.size_scores["share_covered"]
            notes[f", ONLY the {share:.0%} of frames whose objects give a scale"] = share < 1
        name = f"{self.split} ({self.split_kind})" if self.split_kind else self.split
        standard = self.standard_list and f"the standard list {self.standard_list}"
        return (
            f"Split {name}: {self.frames_scored} frames scored, {self.frames_skipped} skipped"
            f"{''.join(note for note, applies in notes.items() if applies)}; "
            f"{standard or 'NOT a standard list'}; "
            f"protocol {self.protocol}, {self.averaging}, {self.ground_truth} depth, "
            f"{'flip averaging' if self.flip else 'no flip'}, "
            f"{'no scaling' if self.alignment == 'none' else f'{self.alignment} ALIGNED to truth'}"
        )
