"""The cues by letter, and as plain data. A new cue needs one line in `CUES`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.settings import build
from .base import Cue, Fit
from .blank import Blank
from .blur import Blur
from .perspective import Perspective
from .relative_size import RelativeSize

CUES: tuple[type[Cue], ...] = (
    Blank,
    RelativeSize,
    Perspective,
    Blur,
)


def cue_kind(name: str) -> type[Cue]:
    """By letter or by name."""
    for kind in CUES:
        if name.lower() in (kind.letter.lower(), kind.name):
            return kind
    choices = ", ".join(f"{kind.letter} ({kind.name})" for kind in CUES)
    raise DepthcueError(f"There is no cue {name!r}.", f"Choose from: {choices}.")


def cue_kinds(letters: str) -> list[type[Cue]]:
    """Each once and in the order of `CUES`, so that "RLB", "blr" and "R,L,B" mean the same."""
    named = {cue_kind(letter) for letter in letters if letter not in ", +"}
    return [kind for kind in CUES if kind in named]


def configure_cues(letters: str, changes: Mapping[str, Any] | None = None) -> list[Cue]:
    """The cues of those letters, with settings changed as in `{"R.patches": 500}`."""
    settings: dict[type[Cue], dict[str, Any]] = {kind: {} for kind in cue_kinds(letters)}
    if not settings:
        raise DepthcueError("No cue is named.", "Name them by letter, as in --cues RLB.")
    for key, value in (changes or {}).items():
        letter, dot, name = key.partition(".")
        if not dot or cue_kind(letter) not in settings:
            raise DepthcueError(
                f"{key!r} is no setting of the cues {letters}.",
                "Begin it with the cue's letter, as in R.patches=500.",
            )
        settings[cue_kind(letter)][name] = value
    return [build(kind, values) for kind, values in settings.items()]


def describe_cue(cue: Cue) -> dict[str, Any]:
    """All of a cue but its fitted arrays, as plain data."""
    return {
        "letter": cue.letter,
        "version": cue.version,
        "settings": cue.settings,
        "fingerprint": cue.fingerprint,
        "fit": cue.fit and {"scenes": cue.fit.scenes, "weights": cue.fit.weights},
    }


def restore_cue(description: Mapping[str, Any], arrays: dict[str, Array]) -> Cue:
    kind = cue_kind(description["letter"])
    if description["version"] != kind.version:
        raise DepthcueError(
            f"Cue {kind.letter} was stored by version {description['version']} of its method; "
            f"this depthcue has version {kind.version}.",
            "Upgrade depthcue.",
        )
    fit = description["fit"] and Fit(arrays, **description["fit"])
    cue = replace(build(kind, description["settings"]), fit=fit)
    if cue.fingerprint != description["fingerprint"]:
        raise DepthcueError(
            f"The stored cue {kind.letter} does not match its fingerprint: it is damaged.",
            "Restore the run or data set from a copy.",
        )
    return cue
