"""Scoring a model on a split that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.progress import Report, Status, silent
from ..cues.extraction import ensure_cues
from ..cues.storage import CueReader
from ..datasets import Frame, Frames, open_dataset
from ..datasets.store import Location
from ..models import Model, load_model
from .metrics import error_sums, summarise
from .protocols import Protocol, named_protocol, usual_protocol


@dataclass(frozen=True)
class Evaluation:
    """Scores, with all that it takes to know what they may be compared with."""

    metrics: dict[str, float]
    inputs: str
    split: str
    protocol: str
    averaging: str
    ground_truth: str
    frames_scored: int
    frames_skipped: int  # they have no depth that the protocol counts
    frames_missing: int  # the split names them, but they are not stored
    seen_in: str | None  # "training" or "validation", where the model has met these scenes

    @property
    def caption(self) -> str:
        notes = {
            f", {self.frames_skipped} skipped": self.frames_skipped,
            f", {self.frames_missing} NOT STORED": self.frames_missing,
            f", scenes SEEN in {self.seen_in}": self.seen_in,
        }
        return (
            f"Split {self.split}: {self.frames_scored} frames"
            f"{''.join(note for note, applies in notes.items() if applies)}; "
            f"protocol {self.protocol}, {self.averaging}, {self.ground_truth} depth"
        )


def evaluate(
    run: str | PathLike[str],
    dataset: Location,
    split: str = "test",
    protocol: str | None = None,
    pooled: bool | None = None,
    device: str | None = None,
    report: Report = silent,
) -> Evaluation:
    """Score a run. Its own variants of the cues are extracted where the data set lacks them."""
    store = open_dataset(dataset)
    frames = store.frames(split)
    rules = named_protocol(protocol or usual_protocol(frames), pooled)
    model = load_model(run, device)
    seen_in = _refuse_leaks(model, frames, split)
    ensure_cues(store, model.inputs.cues, frames, report)
    sums = frame_errors(model, frames, CueReader(store, model.inputs.cues, frames), rules, report)
    scored = sum(bool(each[0]) for each in sums)
    return Evaluation(
        metrics=summarise(sums, rules),
        inputs=model.inputs.letters,
        split=split,
        protocol=rules.name,
        averaging="pooled" if rules.pooled else "per image",
        ground_truth=", ".join(sorted({each.info.ground_truth for each in frames.sequences})),
        frames_scored=scored,
        frames_skipped=len(frames) - scored,
        frames_missing=frames.missing,
        seen_in=seen_in,
    )


def frame_errors(
    model: Model, frames: Sequence[Frame], cues: CueReader, protocol: Protocol, report: Report
) -> list[Array]:
    sums = []
    for frame in frames:
        prediction = model.predict_with(frame.rgb, cues(frame))
        sums.append(error_sums(prediction, frame.depth, protocol, frame.id))
        report(Status("Scoring", len(sums), len(frames)))
    return sums


def _refuse_leaks(model: Model, frames: Frames, split: str) -> str | None:
    """Asking for the training or validation split is taken to be on purpose, and is labelled."""
    for stage, scenes, on_purpose in [
        ("training", model.learned_from, ["train"]),
        ("validation", model.chosen_on, ["train", "val"]),
    ]:
        if shared := sorted(frames.scenes.intersection(scenes)):
            if split in on_purpose:
                return stage
            raise DepthcueError(
                f"Split {split!r} holds scenes that this run saw in {stage}: {', '.join(shared)}.",
                "Score it on a split without them, or train again with them held out.",
            )
    return None
