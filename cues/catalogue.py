"""The registry of cues, and their conversion to and from JSON. Add a new cue to `CUES`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.settings import build_settings, restore_settings
from ..datasets.leaks import UsedFrames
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
    """Return the built-in cue classes, followed by any loaded plugins."""
    return [*CUES, *(PLUGINS[letter] for letter in sorted(PLUGINS))]


def cue_class(name: str) -> type[Cue]:
    """Look up a cue by its letter or its name."""
    for cls in known_cues():
        if name.lower() in (cls.letter.lower(), cls.name):
            return cls
    choices = ", ".join(f"{cls.letter} ({cls.name})" for cls in known_cues())
    raise DepthcueError(
        f"There is no cue {name!r}.",
        f"Choose from: {choices}. If it is your own, add --plugin FILE.py:Class.",
    )


def cue_classes(letters: str) -> list[type[Cue]]:
    """Look up cues by letter, in the order of `CUES`. "RLB", "blr" and "R,L,B" are the same."""
    named = {cue_class(letter) for letter in letters if letter not in ", +"}
    return [cls for cls in known_cues() if cls in named]


def input_letters(text: str) -> str:
    """Normalise the letters of a network's inputs, such as "r,i" to "IR"."""
    cues = cue_classes(text.upper().replace("I", ""))
    return "I" * ("I" in text.upper()) + "".join(cls.letter for cls in cues)


def configure_cues(letters: str, changes: Mapping[str, Any] | None = None) -> list[Cue]:
    """Create the cues with these letters, with `changes` such as `{"R.patches": 500}`.

    A setting without a letter applies to every cue that has it. The exception is `segmenter`, which
    does not apply to S, because S needs a semantic segmenter.
    """
    settings: dict[type[Cue], dict[str, Any]] = {cls: {} for cls in cue_classes(letters)}
    if not settings:
        raise DepthcueError("No cue was named.", "Name the cues by letter, as in --cues RLB.")
    for key, value in sorted((changes or {}).items(), key=lambda change: "." in change[0]):
        classes = [cls for cls in settings if has_setting(cls, key)]
        if not classes:
            raise DepthcueError(
                f"{key!r} is not a setting of the cues {letters}.",
                "Write it with the cue's letter, as in R.patches=500. `depthcue cues list` shows "
                "all settings.",
            )
        for cls in classes:
            settings[cls][key.rpartition(".")[2]] = value
    return [build_settings(cls, values) for cls, values in settings.items()]


def has_setting(cls: type[Cue], key: str) -> bool:
    """Whether a key such as "patches" or "R.patches" applies to this cue class."""
    letter, _, name = key.rpartition(".")
    if letter:
        return cue_class(letter) is cls
    return name in cls().settings and (cls, name) != (SceneLabels, "segmenter")


def describe_cue(cue: Cue) -> dict[str, Any]:
    """Return a cue as JSON data, without its fitted arrays."""
    stored = cue.stored_as.get(cue.identity)
    hashed = stored.settings if stored and stored.settings is not None else cue.identity_settings
    settings = {name: value for name, value in cue.settings.items() if name in hashed}
    return {
        "letter": cue.letter,
        "version": cue.version,
        "settings": settings,
        "stand_ins": {k: hashed[k] for k in cue.stand_ins() if settings.get(k) != hashed.get(k)},
        "fingerprint": cue.fingerprint,
        "stages": [stage.fingerprint for stage in cue.stages],
        "oracle": cue.is_oracle,
        "fit": cue.fit and cue.fit.seen.to_plain() | {"weights": cue.fit.weights},
    }


def restore_cue(description: Mapping[str, Any], arrays: dict[str, Array]) -> Cue:
    """Rebuild a cue from `describe_cue` and its fitted arrays, and verify its fingerprint."""
    cls = cue_class(description["letter"])
    if description["version"] != cls.version:
        raise DepthcueError(
            f"Cue {cls.letter} was stored by version {description['version']} of its code, but "
            f"the loaded code has version {cls.version}.",
            "Restore the cue's file as it was, or extract the cue and train again."
            if cls.letter in PLUGINS
            else "Upgrade depthcue.",
        )
    cue = unchecked_cue(cls, description, arrays)
    stages = description["stages"]
    names = {s.identity: StoredAs(name) for s, name in zip(cue.stages, stages, strict=False)}
    hashed = description["settings"] | description.get("stand_ins", {})
    names[cue.identity] = StoredAs(description["fingerprint"], hashed)
    cue = replace(cue, stored_as=names)
    digest = cue.digest(hashed, cue.source.fingerprint if cue.source else None)
    if digest != cue.fingerprint or stages != [stage.fingerprint for stage in cue.stages]:
        raise DepthcueError(
            f"The stored cue {cls.letter} is damaged: it does not match its fingerprint.",
            "Restore the run or data set from a backup.",
        )
    return cue


def unchecked_cue(cls: type[Cue], description: Mapping[str, Any], arrays: dict[str, Array]) -> Cue:
    """Rebuild a cue without verifying it or restoring its stored fingerprint."""
    stored = description["fit"]
    fit = stored and Fit(arrays, UsedFrames.from_plain(stored), stored["weights"])
    return replace(restore_settings(cls, description["settings"]), fit=fit)
