"""Handing freed memory back to the system. glibc keeps it, so the server would grow with every swap."""

import ctypes
import platform
import threading

TRIM_SECONDS = 2.0
_M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_one_heap() -> None:
    """Call it before threads start. Each would get a heap of its own, whose end cannot be trimmed."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def trim_memory(stop: threading.Event) -> None:
    while _GLIBC and not stop.wait(TRIM_SECONDS):
        _GLIBC.malloc_trim(0)
