"""Loading a user's own cue from a Python file. A run or data set never triggers this."""

import copyreg
from dataclasses import fields
from functools import cache
from typing import Any

from ..core.errors import DepthcueError
from ..core.user_code import UserCode, read_user_code
from .base import Cue
from .catalogue import CUES, PLUGINS


def load_plugin(name: str) -> type[Cue]:
    """Register the cue class given as `FILE.py:Class` under its letter, and return it.

    A hash of the file is the cue's version, so editing the file makes a new variant.
    """
    return _register(read_user_code(name))


def _register(code: UserCode) -> type[Cue]:
    cls = _checked(code)
    PLUGINS[cls.letter] = cls
    return cls


@cache
def _checked(code: UserCode) -> type[Cue]:
    cls, path, class_name = code.value, code.path, code.name
    if not (isinstance(cls, type) and issubclass(cls, Cue)) or cls.__abstractmethods__:
        raise DepthcueError(
            f"{class_name} in {path} is not a complete cue.",
            "Subclass depthcue.cues.Cue, and define letter, name, channels, encode and decode.",
        )
    taken = {"I", *(each.letter for each in CUES)}
    if getattr(cls, "letter", "") not in set("ABCDEFGHIJKLMNOPQRSTUVWXYZ") - taken:
        raise DepthcueError(
            f"{class_name} needs a `letter` that no built-in input uses.",
            f"Set it to a capital letter other than {', '.join(sorted(taken))}.",
        )
    cls.name, cls.version = getattr(cls, "name", class_name.lower()), code.digest
    # Workers may not have the file, so a cue is pickled with its source code.
    copyreg.pickle(cls, lambda cue: (_rebuild, (code, cue.settings, _state(cue))))
    return cls


def _rebuild(code: UserCode, settings: dict[str, Any], state: dict[str, Any]) -> Cue:
    return _register(code)(**settings, **state)


def _state(cue: Cue) -> dict[str, Any]:
    return {each.name: getattr(cue, each.name) for each in fields(cue) if each.kw_only}
