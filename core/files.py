"""Local files that survive a kill, and that have one writer."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .errors import DepthcueError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path to write to, which takes the place of `path` only once it is whole."""
    scratch = path.with_name(path.name + ".partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, data: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(data, indent=2) + "\n", encoding="utf-8")


@contextmanager
def sole_writer(lock_file: Path, of: object) -> Iterator[None]:
    """Hold an OS lock. It dies with its process, so a kill leaves nothing to clean up."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file, blocking=False)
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
