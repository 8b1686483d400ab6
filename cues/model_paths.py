"""Finding a fitted cue's network again, after its folder has moved or on another machine."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath

from ..core.errors import DepthcueError


def is_local(name: str) -> bool:
    """Whether it is an absolute path, of any system, and so no name on the hub."""
    return name.startswith("/") or PureWindowsPath(name).is_absolute()


def base_name(name: str) -> str:
    """A local folder's or file's own name. A hub name stays whole."""
    return PureWindowsPath(name).name if is_local(name) else name  # it takes both separators


def candidate_paths(name: str) -> list[str]:
    """The stored path, then its namesakes in DEPTHCUE_MODELS and the working directory."""
    if not is_local(name):
        return [name]
    folders = [*filter(None, [os.environ.get("DEPTHCUE_MODELS")]), "."]
    paths = [Path(name), *(Path(folder).expanduser() / base_name(name) for folder in folders)]
    return list(dict.fromkeys(str(path.resolve()) for path in paths if path.exists()))


def load_matching[Loaded](
    name: str,
    candidates: Iterable[str],
    load: Callable[[str], Loaded],
    is_right: Callable[[Loaded], bool],
) -> Loaded:
    """The first candidate that has the weights which were stored under `name`."""
    parts = [base_name(part) for part in name.split("+") if is_local(part)]
    problems = []
    for place in candidates:
        try:
            if is_right(loaded := load(place)):
                return loaded
            problems.append(f"The weights of {place} are not those that the cue was made with.")
        except DepthcueError as error:
            if not parts:
                raise
            problems.append(error.problem)
    raise DepthcueError(
        " ".join(problems) or f"The cue was made with {name}, which is not there.",
        f"Put the original {' and '.join(parts)}, under that name, into the working directory, "
        "or into a folder that the variable DEPTHCUE_MODELS names."
        if parts
        else "Restore them, or extract the cue with another network and train again.",
    )
