"""Reusing cues that were fitted on another data set, or that a run has stored."""

from pathlib import Path

from ..core.errors import DepthcueError
from ..cues import Cue, load_cue
from ..cues.objects.overlap import Overlap
from ..cues.storage import find_default
from ..datasets import open_dataset
from ..models import load_model
from ..models.saving import SETTINGS_FILE


def reuse_fitted_cues(origin: str, cues: list[Cue]) -> list[Cue]:
    """Give each cue that learns from frames the fit that `origin`, a data set or run, has.

    O keeps its own masks and takes only the learned order. If `origin` has none, O stays as it is.
    """
    if (Path(origin) / SETTINGS_FILE).exists():
        fitted = {cue.letter: cue for cue in load_model(origin, "cpu").inputs.cues}
        if lacking := [c.letter for c in cues if c.needs_frames and c.letter not in fitted]:
            raise DepthcueError(
                f"The run {origin} has no cue {lacking[0]}.",
                "Pass --fit-from a run or a data set that has this cue.",
            )
        overlap = fitted.get(Overlap.letter)
    else:
        fitted = {cue.letter: load_cue(cue.letter, origin) for cue in cues if cue.needs_frames}
        overlap = find_default(open_dataset(origin), Overlap)

    def reused(cue: Cue) -> Cue:
        if isinstance(cue, Overlap) and isinstance(overlap, Overlap) and overlap.has_probe:
            is_other_method_asked = cue.method != "learned" and not cue.stored_as
            return cue if is_other_method_asked else cue.with_probe_of(overlap)
        return fitted[cue.letter] if cue.needs_frames else cue

    return [reused(cue) for cue in cues]
