"""Choosing which variant of a cue to extract, and fitting it on training frames."""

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
    """Return the cues with these letters and changed settings.

    A cue without changes keeps the data set's default variant, unless that was fitted on frames
    that are held out from `fit_on`.
    """
    others = {sibling_split(fit_on, "val"), sibling_split(fit_on, "test")}.intersection(
        dataset.splits
    )
    held_out = Frames.union(dataset.frames(name) for name in others)
    cues = []
    for cue in configure_cues(letters, changes):
        cls = type(cue)
        is_changed = any(has_setting(cls, key) for key in changes)
        stored = None if is_changed else storage.find_default(dataset, cls)
        cues.append(cue if stored is None or stored.seen.find_overlap(held_out) else stored)
    return cues


def prepare_cues(dataset: Dataset, cues: list[Cue], fit_on: str, report: Report) -> list[Cue]:
    """Prepare the cues, and fit those that need it. A stored fit on the same scenes is reused."""
    ready = []
    for cue in (cue.prepared() for cue in cues):
        if cue.awaits_fit:
            can_go_without = not cue.needs_frames and fit_on == "train"
            is_missing = fit_on not in dataset.splits or not dataset.frames(fit_on)
            training = (
                Frames({}) if can_go_without and is_missing else dataset.training_frames(fit_on)
            )
            cue = earlier_fit(dataset, cue, training) or cue.fitted_on(training, report)
        ready.append(storage.with_stored_names(dataset, cue))
    return ready


def earlier_fit(dataset: Dataset, cue: Cue, training: Frames) -> Cue | None:
    """Return the cue with a matching fit from the data set, if there is one."""
    fits = (e for e in storage.variants(dataset, type(cue)) if e.was_fitted_on(training))
    return next(filter(None, map(cue.with_fit_of, fits)), None)
