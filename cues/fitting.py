"""Choosing which variant of a cue to extract, and fitting it on training frames."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ..core.progress import Report
from ..datasets import Dataset, Frames
from ..datasets.splitting.splits import sibling_split
from . import segmenters, storage
from .base import Cue
from .catalogue import configure_cues, has_setting
from .segmentation import ObjectCue


def choose_cues(
    dataset: Dataset,
    letters: str,
    changes: Mapping[str, Any],
    fit_on: str,
    preferred: Collection[str] = (),
) -> list[Cue]:
    """Return the cues with these letters and changed settings.

    A cue without changes keeps the data set's default variant, unless that was fitted on frames
    that are held out from `fit_on`. O learns from depth, so it is also fitted again for a subset
    such as `train-10`, and for the whole split after such a subset. A variant whose fingerprint is
    in `preferred` is always taken, so that a run resumes with the cues that it started with.
    """
    others = {sibling_split(fit_on, "val"), sibling_split(fit_on, "test")}.intersection(
        dataset.splits
    )
    held_out = Frames.union(dataset.frames(name) for name in others)

    def knows_other_depth(cue: Cue) -> bool:
        if not (isinstance(cue, ObjectCue) and cue.scenes):
            return False
        if fit_on != sibling_split(fit_on, "train"):
            return not cue.was_fitted_on(dataset.training_frames(fit_on))
        # The whole split keeps a fit from another data set, or from before more frames were added.
        subsets = (name for name in dataset.splits if name.startswith(f"{fit_on}-"))
        return any(cue.was_fitted_on(dataset.frames(name)) for name in subsets)

    def choose(cue: Cue) -> Cue:
        if started_with := storage.find_variant(dataset, type(cue), preferred):
            return started_with
        changed = {key.rpartition(".")[2] for key in changes if has_setting(type(cue), key)}
        stored = None if changed else storage.find_default(dataset, type(cue))
        if stored and not (stored.seen.find_overlap(held_out) or knows_other_depth(stored)):
            return stored
        if isinstance(stored, ObjectCue):  # it is fitted again, and keeps its masks
            return replace(stored, fit=None)
        if isinstance(cue, ObjectCue) and "segmenter" not in changed:
            return _with_stored_segmenter(dataset, cue)
        return cue

    return [choose(cue) for cue in configure_cues(letters, changes)]


def _with_stored_segmenter(dataset: Dataset, cue: ObjectCue) -> ObjectCue:
    """Stay with `detr-sam` in a data set that uses it, so that all its cues share their masks."""
    names: dict[bool, set[str]] = {True: set(), False: set()}  # by whether it is a default variant
    for variant in storage.stored_variants(dataset):
        name = variant.description["settings"].get("segmenter")
        if name in (segmenters.DEFAULT, segmenters.FULL):
            names[variant.is_default].add(name)
    if cue.segmenter == segmenters.DEFAULT and (names[True] or names[False]) == {segmenters.FULL}:
        return replace(cue, segmenter=segmenters.FULL)
    return cue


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
