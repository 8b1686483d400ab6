"""Which variant of a cue a data set gets, and fitting it on training frames."""

from collections.abc import Mapping
from typing import Any

from ..core.progress import Report
from ..datasets import Dataset, Frames
from ..datasets.splitting.splits import sibling_split
from . import storage
from .base import Cue
from .catalogue import configure_cues, has_setting


def choose_cues(
    dataset: Dataset, letters: str, changes: Mapping[str, Any], fit_on: str
) -> list[Cue]:
    """A cue of which `changes` say nothing stays as the data set has it, unless that would leak."""
    others = {sibling_split(fit_on, "val"), sibling_split(fit_on, "test")}.intersection(
        dataset.splits
    )
    held_out = Frames.union(dataset.frames(name) for name in others)
    cues = []
    for cue in configure_cues(letters, changes):
        kind = type(cue)
        is_changed = any(has_setting(kind, key) for key in changes)
        own = None if is_changed else storage.find_default(dataset, kind)
        cues.append(cue if own is None or own.seen.find_overlap(held_out) else own)
    return cues


def prepare_cues(dataset: Dataset, cues: list[Cue], fit_on: str, report: Report) -> list[Cue]:
    """Each prepared and fitted. An earlier fit on the same scenes serves again."""
    ready = []
    for cue in (cue.prepared() for cue in cues):
        if cue.needs_frames and not cue.fit:
            training = dataset.training_frames(fit_on)
            cue = earlier_fit(dataset, cue, training) or cue.fitted_on(training, report)
        ready.append(storage.with_stored_names(dataset, cue))
    return ready


def earlier_fit(dataset: Dataset, cue: Cue, training: Frames) -> Cue | None:
    fits = (e for e in storage.variants(dataset, type(cue)) if e.scenes == training.scenes)
    return next(filter(None, map(cue.with_fit_of, fits)), None)
