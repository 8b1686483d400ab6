"""A user's own cue, from a Python file. Only its user loads it, never a run or a data set."""

import copyreg
from dataclasses import fields
from functools import cache
from typing import Any

from ..core.errors import DepthcueError
from ..core.user_code import UserCode, read_user_code
from .base import Cue
from .catalogue import CUES, PLUGINS


def load_plugin(name: str) -> type[Cue]:
    """Make the class of `my_cue.py:Class` known by its letter. Its source is its version."""
    return _register(read_user_code(name))


def _register(code: UserCode) -> type[Cue]:
    kind = _checked(code)
    PLUGINS[kind.letter] = kind
    return kind


@cache
def _checked(code: UserCode) -> type[Cue]:
    kind, path, class_name = code.value, code.path, code.name
    if not (isinstance(kind, type) and issubclass(kind, Cue)) or kind.__abstractmethods__:
        raise DepthcueError(
            f"{path} has no whole cue {class_name}.",
            "Subclass depthcue.cues.Cue, with letter, name, channels, encode and decode.",
        )
    taken = {"I", *(each.letter for each in CUES)}
    if getattr(kind, "letter", "") not in set("ABCDEFGHIJKLMNOPQRSTUVWXYZ") - taken:
        raise DepthcueError(
            f"{class_name} needs a `letter` of its own.",
            f"Choose a capital that is none of {''.join(sorted(taken))}.",
        )
    kind.name, kind.version = getattr(kind, "name", class_name.lower()), code.digest
    # Workers may not see the file, so a cue travels with its source.
    copyreg.pickle(kind, lambda cue: (_rebuild, (code, cue.settings, _state(cue))))
    return kind


def _rebuild(code: UserCode, settings: dict[str, Any], state: dict[str, Any]) -> Cue:
    return _register(code)(**settings, **state)


def _state(cue: Cue) -> dict[str, Any]:
    return {each.name: getattr(cue, each.name) for each in fields(cue) if each.kw_only}
