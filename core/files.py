"""Local files that survive a kill, and that have one writer."""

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
    """A scratch path to write to, which takes the place of `path` only once it is whole."""
    scratch = path.with_name(path.name + ".partial" + path.suffix * keep_suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str) -> None:
    """Whole or not at all. Text becomes UTF-8."""
    with atomic_write(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def require_file(path: Path) -> None:
    if not path.is_file():
        raise DepthcueError(f"There is no file {path}.", "Check the path.")


def refuse_existing(*paths: Path, overwrite: bool) -> None:
    if not overwrite and (taken := next((path for path in paths if path.exists()), None)):
        raise DepthcueError(f"{taken} exists already.", "Choose another name, or add --overwrite.")


def files_under(root: Path, skipping: Set[str] = frozenset()) -> list[Path]:
    """All but hidden files, by absolute paths. It follows links, which big data sets often use."""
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
    """A sort key by which 9.png comes before 10.png."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(text)))]


def write_json(path: Path, data: Any) -> None:
    write_file(path, json.dumps(data, indent=2) + "\n")


@contextmanager
def claim_folder(folder: Path, marker: str, what: str) -> Iterator[None]:
    """Be the only writer of a folder that is new, empty, or known for ours by the file `marker`."""
    ours = {"lock", f"{marker}.partial"}  # what a kill can leave before the marker is there
    is_unmarked = folder.exists() and not (folder / marker).exists()
    if is_unmarked and (folder.is_file() or {path.name for path in folder.iterdir()} - ours):
        raise DepthcueError(f"{folder} exists, and is not {what}.", "Choose another --out.")
    with exclusive_lock(folder / "lock", of=folder):
        yield


@contextmanager
def exclusive_lock(lock_file: Path, of: object, wait: bool = False) -> Iterator[None]:
    """Hold an OS lock. It dies with its process, so a kill leaves nothing to clean up."""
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
    """A short name for plain data, the same on every machine."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]
