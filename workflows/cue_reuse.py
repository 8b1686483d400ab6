"""Reusing cues that were fitted on another data set, or that a run has stored."""

from pathlib import Path

from ..core.errors import DepthcueError
from ..cues import Cue, load_cue
from ..models import load_model
from ..models.saving import SETTINGS_FILE


def reuse_fitted_cues(origin: str, cues: list[Cue]) -> list[Cue]:
    """Replace each cue that needs fitting with the fitted one in `origin`, a data set or run."""
    if not (Path(origin) / SETTINGS_FILE).exists():
        return [load_cue(cue.letter, origin) if cue.needs_frames else cue for cue in cues]
    fitted = {cue.letter: cue for cue in load_model(origin, "cpu").inputs.cues}
    if lacking := [cue.letter for cue in cues if cue.needs_frames and cue.letter not in fitted]:
        raise DepthcueError(
            f"The run {origin} has no cue {lacking[0]}.",
            "Pass --fit-from a run or a data set that has this cue.",
        )
    return [fitted[cue.letter] if cue.needs_frames else cue for cue in cues]
