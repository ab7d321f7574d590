"""Whether glibc keeps the memory that a process frees. On other systems, nothing is changed."""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # from malloc.h


def keep_freed_memory() -> None:
    """Keep freed arrays for the next tile. By default each goes back to the system, and is paid for again.

    One arena lets what one thread has freed serve the others.
    """
    _set({_MMAP_THRESHOLD: 1 << 25, _TRIM_THRESHOLD: 1 << 27, _TOP_PAD: 1 << 26, _ARENA_MAX: 1})


def return_freed_memory() -> None:
    """Hand freed arrays back to the system again, as a server should."""
    _set(dict.fromkeys((_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD), 1 << 20))


def _set(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for setting, value in settings.items():
            ctypes.CDLL(None).mallopt(setting, value)
