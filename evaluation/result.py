"""The scores of one model on one split."""

from dataclasses import dataclass, field
from typing import Any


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
    standard_list: str | None = None  # the published list that the scored frames are, exactly
    split_kind: str | None = None  # names a split of ours that could be taken for a published one
    in_metres: bool = True  # otherwise lengths are in units of each frame's median true depth
    recipe: str | None = None  # runs with the same one differ only in their seed
    seed: int | None = None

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
