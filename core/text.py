"""Text files that users write: lists, tables and TOML."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import DepthcueError
from .files import require_file

_MAX_BYTES = 200_000_000  # enough for a list of a million frames
_MAX_TOML_BYTES = 2_000_000
_MAX_TITLE_LINES = 5


def read_text(path: Path, max_bytes: int = _MAX_BYTES) -> str:
    """Read a UTF-8 file, with or without a byte-order mark, of at most `max_bytes`."""
    require_file(path)
    if path.stat().st_size > max_bytes:
        raise DepthcueError(
            f"{path} is too large: the limit is {max_bytes:,} bytes.",
            "Check that this is the file you meant.",
        )
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DepthcueError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file that the user wrote. An empty one is refused."""
    try:
        data = tomllib.loads(read_text(path, _MAX_TOML_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise DepthcueError(
            f"{path} is not valid TOML: {error}.",
            'Correct that line. Put text in "straight quotes", and write decimals with a point.',
        ) from None
    if not data:
        raise DepthcueError(
            f"{path} contains no settings.", "Check that the file was saved completely."
        )
    return data


def read_entries[Entry](
    path: Path, parse: Callable[[str], Entry | None], format_help: str, text: str | None = None
) -> list[Entry]:
    """Read a file with one entry per line, skipping empty rows, # comments and a few title lines.

    Args:
        path: The text file.
        parse: Turns a line into an entry, or returns None if the line is not one.
        format_help: Tells the user what a line should look like, in error messages.
        text: The file's contents, if they have been read already.
    """
    entries: list[Entry] = []
    titles = 0
    for number, line in enumerate((text or read_text(path)).splitlines(), start=1):
        content = line.strip().strip(',;"').strip()
        if not content or content.startswith("#"):
            continue
        if (entry := parse(line.strip())) is not None:
            entries.append(entry)
        elif entries or (titles := titles + 1) > _MAX_TITLE_LINES:
            raise DepthcueError(
                f"Line {number} of {path} cannot be read: {line[:100]!r}.", format_help
            )
    if not entries:
        raise DepthcueError(f"{path} has no entries.", format_help)
    return entries
