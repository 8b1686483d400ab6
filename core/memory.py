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
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_MAX, 0)
        library.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
