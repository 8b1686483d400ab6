"""Finding a cue's network after its folder has moved, or on another machine."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath

from ..core.errors import DepthcueError


def is_local(name: str) -> bool:
    """Whether this is an absolute path on any operating system, as opposed to a Hub name."""
    return name.startswith("/") or PureWindowsPath(name).is_absolute()


def base_name(name: str) -> str:
    """Return the last part of a local path. A Hub name is returned unchanged."""
    return PureWindowsPath(name).name if is_local(name) else name  # accepts both separators


def candidate_paths(name: str) -> list[str]:
    """List the stored path, then the same name in DEPTHCUE_MODELS and the working directory."""
    if not is_local(name):
        return [name]
    folders = [*filter(None, [os.environ.get("DEPTHCUE_MODELS")]), "."]
    paths = [Path(name), *(Path(folder).expanduser() / base_name(name) for folder in folders)]
    return list(dict.fromkeys(str(path.resolve()) for path in paths if path.exists()))


def load_matching[Loaded](
    name: str,
    candidates: Iterable[str],
    load: Callable[[str], Loaded],
    matches: Callable[[Loaded], bool],
) -> Loaded:
    """Load the first candidate that `matches` the weights which were stored under `name`."""
    parts = [base_name(part) for part in name.split("+") if is_local(part)]
    problems = []
    for candidate in candidates:
        try:
            if matches(loaded := load(candidate)):
                return loaded
            problems.append(f"The weights of {candidate} are not those that the cue was made with.")
        except DepthcueError as error:
            if not parts:
                raise
            problems.append(error.problem)
    raise DepthcueError(
        " ".join(problems) or f"The cue was made with {name}, which does not exist here.",
        f"Put the original {' and '.join(parts)} into the working directory, or into the folder "
        "that the environment variable DEPTHCUE_MODELS names. Keep its name."
        if parts
        else "Restore the original weights, or extract the cue with another network and train "
        "again.",
    )
