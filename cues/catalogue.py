"""The cues by letter, and as plain data. A new cue needs one line in `CUES`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.settings import build_settings, restore_settings
from ..datasets.splitting.leaks import UsedFrames
from .base import Cue, Fit, StoredAs
from .blank import Blank
from .blur import Blur
from .objects.class_labels import InstanceLabels, SceneLabels
from .objects.object_sizes import ApparentSize, FamiliarSize
from .objects.overlap import Overlap
from .perspective import Perspective
from .relative_size import RelativeSize

CUES: tuple[type[Cue], ...] = (
    Blank,
    RelativeSize,
    FamiliarSize,
    Overlap,
    Perspective,
    Blur,
    SceneLabels,
    InstanceLabels,
    ApparentSize,
)
PLUGINS: dict[str, type[Cue]] = {}  # by letter


def known_cues() -> list[type[Cue]]:
    return [*CUES, *(PLUGINS[letter] for letter in sorted(PLUGINS))]


def cue_class(name: str) -> type[Cue]:
    """By letter or by name."""
    for kind in known_cues():
        if name.lower() in (kind.letter.lower(), kind.name):
            return kind
    choices = ", ".join(f"{kind.letter} ({kind.name})" for kind in known_cues())
    raise DepthcueError(
        f"There is no cue {name!r}.",
        f"Choose from: {choices}. If it is your own, add --plugin FILE.py:Class.",
    )


def cue_classes(letters: str) -> list[type[Cue]]:
    """Each once and in the order of `CUES`, so that "RLB", "blr" and "R,L,B" mean the same."""
    named = {cue_class(letter) for letter in letters if letter not in ", +"}
    return [kind for kind in known_cues() if kind in named]


def input_letters(text: str) -> str:
    """Inputs in their one spelling: "r,i" is "IR"."""
    cues = cue_classes(text.upper().replace("I", ""))
    return "I" * ("I" in text.upper()) + "".join(kind.letter for kind in cues)


def configure_cues(letters: str, changes: Mapping[str, Any] | None = None) -> list[Cue]:
    """The cues of those letters, with settings changed as in `{"R.patches": 500}`.

    A setting without a letter goes to each of them that has it; `segmenter` leaves S alone.
    """
    settings: dict[type[Cue], dict[str, Any]] = {kind: {} for kind in cue_classes(letters)}
    if not settings:
        raise DepthcueError("No cue is named.", "Name them by letter, as in --cues RLB.")
    for key, value in sorted((changes or {}).items(), key=lambda change: "." in change[0]):
        kinds = [kind for kind in settings if has_setting(kind, key)]
        if not kinds:
            raise DepthcueError(
                f"{key!r} is no setting of the cues {letters}.",
                "Begin it with the cue's letter, as in R.patches=500.",
            )
        for kind in kinds:
            settings[kind][key.rpartition(".")[2]] = value
    return [build_settings(kind, values) for kind, values in settings.items()]


def has_setting(kind: type[Cue], key: str) -> bool:
    letter, _, name = key.rpartition(".")
    if letter:
        return cue_class(letter) is kind
    return name in kind().settings and (kind, name) != (SceneLabels, "segmenter")


def describe_cue(cue: Cue) -> dict[str, Any]:
    """All of a cue but its fitted arrays, as plain data."""
    stored = cue.stored_as.get(cue.identity)
    deciding = stored.settings if stored and stored.settings is not None else cue.identity_settings
    settings = {name: value for name, value in cue.settings.items() if name in deciding}
    return {
        "letter": cue.letter,
        "version": cue.version,
        "settings": settings,
        "stand_ins": {
            k: deciding[k] for k in cue.stand_ins() if settings.get(k) != deciding.get(k)
        },
        "fingerprint": cue.fingerprint,
        "stages": [stage.fingerprint for stage in cue.stages],
        "oracle": cue.is_oracle,
        "fit": cue.fit and cue.fit.seen.to_plain() | {"weights": cue.fit.weights},
    }


def restore_cue(description: Mapping[str, Any], arrays: dict[str, Array]) -> Cue:
    """It is checked against the settings that it was stored with, and computes as it did then."""
    kind = cue_class(description["letter"])
    if description["version"] != kind.version:
        raise DepthcueError(
            f"Cue {kind.letter} was stored by version {description['version']} of its method; "
            f"the one here has version {kind.version}.",
            "Use its file as it was, or extract it and train again."
            if kind.letter in PLUGINS
            else "Upgrade depthcue.",
        )
    cue = unchecked_cue(kind, description, arrays)
    stages = description["stages"]
    names = {s.identity: StoredAs(name) for s, name in zip(cue.stages, stages, strict=False)}
    deciding = description["settings"] | description.get("stand_ins", {})
    names[cue.identity] = StoredAs(description["fingerprint"], deciding)
    cue = replace(cue, stored_as=names)
    digest = cue.digest(deciding, cue.source.fingerprint if cue.source else None)
    if digest != cue.fingerprint or stages != [stage.fingerprint for stage in cue.stages]:
        raise DepthcueError(
            f"The stored cue {kind.letter} does not match its fingerprint: it is damaged.",
            "Restore the run or data set from a copy.",
        )
    return cue


def unchecked_cue(kind: type[Cue], description: Mapping[str, Any], arrays: dict[str, Array]) -> Cue:
    """Unchecked, and without the name that it was stored under."""
    stored = description["fit"]
    fit = stored and Fit(arrays, UsedFrames.from_plain(stored), stored["weights"])
    return replace(restore_settings(kind, description["settings"]), fit=fit)
