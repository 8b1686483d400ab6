"""Keeping freed memory for the next array."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's names for its settings


@cache
def keep_freed_memory() -> None:
    """glibc hands each large array back to the system, which must zero it again for the next.

    That costs a network on a CPU a fifth of its time, and under dask's settings a cue over a third.
    Afterwards this process stays at its peak size, so only the command line and workers call this.
    """
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_MAX, 0)
        library.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
