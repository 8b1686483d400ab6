"""Loading a class or function from the user's own Python file.

Code is loaded only when the user names it. Opening a run or a data set never loads any.
"""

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
    """A class or function, with the source of its file so that it can be sent to a worker."""

    path: str
    source: str
    name: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.name}:{self.source}".encode()).hexdigest()[:12]

    @property
    def value(self) -> Any:
        """The class or function itself. The first access runs the file."""
        if not callable(found := vars(_run_as_module(self)).get(self.name)):
            raise DepthcueError(
                f"{self.path} has no class or function {self.name}.", "Check its spelling."
            )
        return found


def is_code_reference(text: str) -> bool:
    """Whether `text` points to a Python file, as `mine.py:Name` does."""
    return ".py:" in text.lower() or text.lower().endswith(".py")


def read_user_code(name: str) -> UserCode:
    """Read the file of a reference such as `mine.py:Name`, without running it yet."""
    path, _, attribute = name.strip().rpartition(":")
    if not path.lower().endswith(".py"):
        raise DepthcueError(f"{name!r} names no class or function.", "Write it as FILE.py:Name.")
    return UserCode(path, read_text(Path(path).expanduser()), attribute)


@cache
def _run_as_module(code: UserCode) -> ModuleType:
    module = sys.modules[f"user_{code.digest}"] = ModuleType(f"user_{code.digest}")
    module.__file__ = code.path
    folder = str(Path(code.path).expanduser().resolve().parent)
    sys.path.insert(0, folder)  # as for a script, so that it can import the files beside it
    try:
        exec(compile(code.source, code.path, "exec"), vars(module))
    except Exception as error:
        raise DepthcueError(
            f"{code.path} cannot be loaded: {error!r}",
            f"Run `python {code.path}` to see the traceback.",
        ) from error
    finally:
        sys.path.remove(folder)
    return module
