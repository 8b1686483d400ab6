"""Tuning the memory allocator for programs that allocate many large arrays."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # mallopt's M_TRIM_THRESHOLD and M_MMAP_MAX


@cache
def keep_freed_memory() -> None:
    """Make glibc reuse freed memory instead of returning it to the operating system.

    By default, every large array is unmapped when it is freed, and the system must zero its pages
    again for the next one. That takes a fifth of a network's time on a CPU, and over a third of a
    cue's under dask's settings. After this call the process stays at its peak size, so only the
    command line and the workers call it.
    """
    if library := _glibc():
        library.mallopt(_MMAP_MAX, 0)
        library.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def release_freed_memory() -> None:
    """Give the pages of freed memory back to the operating system.

    A network whose inputs change shape leaves small, lasting allocations between its large, freed
    ones. The gaps fit no later array, so without this a segmenter grows by gigabytes.
    """
    if library := _glibc():
        library.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
