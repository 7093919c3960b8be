"""Giving memory back between the stages of a run."""

import ctypes
import platform


def release_freed_memory() -> None:
    """glibc keeps what small arrays leave free, and the large ones of the next stage come on top of that."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
