"""Text files that users write: lists, tables and TOML."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import DepthcueError
from .files import require_file

_LARGEST_FILE = 200_000_000  # a list of a million frames
_LARGEST_TOML = 2_000_000
_TITLE_LINES = 5


def read_text(path: Path, largest: int = _LARGEST_FILE) -> str:
    require_file(path)
    if path.stat().st_size > largest:
        raise DepthcueError(
            f"{path} is too large: the limit is {largest:,} bytes.", "Check the path."
        )
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DepthcueError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        data = tomllib.loads(read_text(path, _LARGEST_TOML))
    except tomllib.TOMLDecodeError as error:
        raise DepthcueError(
            f"{path} is not valid TOML: {error}.",
            'Mend that line. Text stands in "straight quotes", and decimals take a point.',
        ) from None
    if not data:
        raise DepthcueError(f"{path} sets nothing.", "Check that it was saved whole.")
    return data


def read_entries[Entry](path: Path, parse: Callable[[str], Entry | None], form: str) -> list[Entry]:
    """One entry a line. Empty rows, # comments and a few title lines are passed over.

    `parse` gives None for a line that is no entry. `form` says what an entry looks like.
    """
    entries: list[Entry] = []
    titles = 0
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        content = line.strip().strip(',;"').strip()
        if not content or content.startswith("#"):
            continue
        if (entry := parse(line.strip())) is not None:
            entries.append(entry)
        elif entries or (titles := titles + 1) > _TITLE_LINES:
            raise DepthcueError(f"Line {number} of {path} cannot be read: {line[:100]!r}.", form)
    if not entries:
        raise DepthcueError(f"{path} has no entries.", form)
    return entries
