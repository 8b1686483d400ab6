"""Taking fitted cues from another data set, or from a run."""

from pathlib import Path

from ..core.errors import DepthcueError
from ..cues import Cue, load_cue
from ..models import load_model
from ..models.saving import SETTINGS_FILE


def reuse_fitted_cues(origin: str, cues: list[Cue]) -> list[Cue]:
    """Each cue that is fitted on frames, replaced by the one that `origin` has."""
    if not (Path(origin) / SETTINGS_FILE).exists():
        return [load_cue(cue.letter, origin) if cue.needs_frames else cue for cue in cues]
    fitted = {cue.letter: cue for cue in load_model(origin, "cpu").inputs.cues}
    if lacking := [cue.letter for cue in cues if cue.needs_frames and cue.letter not in fitted]:
        raise DepthcueError(f"The run {origin} has no cue {lacking[0]}.", "Name one that has.")
    return [fitted[cue.letter] if cue.needs_frames else cue for cue in cues]
