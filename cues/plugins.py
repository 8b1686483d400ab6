"""A user's own cue, from a Python file. Only its user loads it, never a run or a data set."""

import copyreg
import hashlib
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from ..core.errors import DepthcueError
from ..core.text import read_text
from .base import Cue, Fit
from .catalogue import CUES, PLUGINS


def load_plugin(name: str) -> type[Cue]:
    """Make the class of `my_cue.py:Class` known by its letter. Its source is its version."""
    path, _, class_name = name.rpartition(":")
    if not path.endswith(".py"):
        raise DepthcueError(f"{name!r} names no cue's class.", "Write it as FILE.py:Class.")
    return _register(path, read_text(Path(path)), class_name)


def _register(path: str, source: str, class_name: str) -> type[Cue]:
    kind = _compile(path, source, class_name)
    PLUGINS[kind.letter] = kind
    return kind


@cache
def _compile(path: str, source: str, class_name: str) -> type[Cue]:
    digest = hashlib.sha256(f"{class_name}:{source}".encode()).hexdigest()[:12]
    module = sys.modules[f"cue_{digest}"] = ModuleType(f"cue_{digest}")
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise DepthcueError(
            f"{path} cannot be loaded: {error!r}", f"`python {path}` shows where."
        ) from error
    kind: Any = vars(module).get(class_name)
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
    kind.name, kind.version = getattr(kind, "name", class_name.lower()), digest
    # Workers may not see the file, so a cue travels with its source.
    copyreg.pickle(kind, lambda cue: (_rebuild, (path, source, class_name, cue.settings, cue.fit)))
    return kind


def _rebuild(path: str, source: str, name: str, settings: dict[str, Any], fit: Fit | None) -> Cue:
    return _register(path, source, name)(**settings, fit=fit)
