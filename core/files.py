"""Atomic writes, locks and other helpers for local files."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .errors import DepthcueError


@contextmanager
def atomic_write(path: Path, *, keep_suffix: bool = False) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` when the block finishes without an error.

    Set `keep_suffix` for libraries that choose the file format by the suffix.
    """
    scratch = path.with_name(path.name + ".partial" + path.suffix * keep_suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str) -> None:
    """Write a file atomically. Text is encoded as UTF-8."""
    with atomic_write(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def require_file(path: Path) -> None:
    if not path.is_file():
        raise DepthcueError(f"There is no file {path}.", "Check the path.")


def refuse_existing(*paths: Path, overwrite: bool) -> None:
    """Raise if one of the paths exists, unless `overwrite` is set."""
    if not overwrite and (taken := next((path for path in paths if path.exists()), None)):
        raise DepthcueError(f"{taken} exists already.", "Choose another name, or add --overwrite.")


def files_under(root: Path, skipping: Set[str] = frozenset()) -> list[Path]:
    """List the absolute paths of all files under `root`, in no particular order.

    Hidden files and the folders named in `skipping` are left out. Symbolic links are followed,
    because large data sets often use them.
    """
    if not root.is_dir():
        raise DepthcueError(f"There is no folder {root}.", "Check the path.")
    files, seen = [], set()
    for folder, subfolders, names in os.walk(os.path.abspath(root), followlinks=True):  # noqa: PTH100
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(
            name
            for name in subfolders
            if name not in skipping and not name.startswith((".", "__MACOSX"))
        )
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    return files


def natural_order(text: object) -> list[str | int]:
    """A sort key that puts 9.png before 10.png."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(text)))]


def write_json(path: Path, data: Any) -> None:
    write_file(path, json.dumps(data, indent=2) + "\n")


@contextmanager
def claim_folder(folder: Path, marker: str, what: str) -> Iterator[None]:
    """Lock an output folder, and refuse it if it holds files that are not ours.

    Args:
        folder: It must be new, empty, or contain `marker`.
        marker: The name of the file that identifies this kind of output. The caller writes it.
        what: Describes the output in the error message, as in "an export".
    """
    ours = {"lock", f"{marker}.partial"}  # a killed job can leave these without the marker
    is_unmarked = folder.exists() and not (folder / marker).exists()
    if is_unmarked and (folder.is_file() or {path.name for path in folder.iterdir()} - ours):
        raise DepthcueError(
            f"{folder} exists, and is not {what}.", "Pass a new or empty folder to --out."
        )
    with exclusive_lock(folder / "lock", of=folder):
        yield


@contextmanager
def exclusive_lock(lock_file: Path, of: object, wait: bool = False) -> Iterator[None]:
    """Hold an operating-system lock, which is released even if the process is killed.

    If another process holds it, wait for it with `wait`, or else raise an error that names `of`.
    """
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file, blocking=wait)
    try:
        lock.acquire()
    except Timeout:
        raise DepthcueError(
            f"Another process is writing {of}.", "Wait for it to finish, or stop it."
        ) from None
    try:
        yield
    finally:
        lock.release()


def fingerprint(data: Any) -> str:
    """Hash JSON-compatible data to 12 hexadecimal digits, identically on every machine."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]
