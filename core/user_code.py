"""A user's own code, from a Python file. Only naming it loads it: a run or data set never does."""

import hashlib
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import DepthcueError
from .text import read_text


@dataclass(frozen=True)
class UserCode:
    """A class or function, with the source of its file, so that it can be sent to a worker."""

    path: str
    source: str
    name: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.name}:{self.source}".encode()).hexdigest()[:12]

    @property
    def value(self) -> Any:
        if not callable(found := vars(_executed(self)).get(self.name)):
            raise DepthcueError(
                f"{self.path} has no class or function {self.name}.", "Check its spelling."
            )
        return found


def is_code_reference(text: str) -> bool:
    return ".py:" in text.lower() or text.lower().endswith(".py")


def read_user_code(name: str) -> UserCode:
    """From `mine.py:Name`. It runs when its `value` is first asked for."""
    path, _, attribute = name.strip().rpartition(":")
    if not path.lower().endswith(".py"):
        raise DepthcueError(f"{name!r} names no class or function.", "Write it as FILE.py:Name.")
    return UserCode(path, read_text(Path(path).expanduser()), attribute)


@cache
def _executed(code: UserCode) -> ModuleType:
    module = sys.modules[f"user_{code.digest}"] = ModuleType(f"user_{code.digest}")
    module.__file__ = code.path
    folder = str(Path(code.path).expanduser().resolve().parent)
    sys.path.insert(0, folder)  # as for a script, so that it can import the files beside it
    try:
        exec(compile(code.source, code.path, "exec"), vars(module))
    except Exception as error:
        raise DepthcueError(
            f"{code.path} cannot be loaded: {error!r}", f"`python {code.path}` shows where."
        ) from error
    finally:
        sys.path.remove(folder)
    return module
