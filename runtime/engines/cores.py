"""The CPU's cores: how many to use, and which are switched off."""

import os
from pathlib import Path

CPU_LISTS = Path("/sys/devices/system/cpu")


def cpu_threads() -> int:
    """OMP_NUM_THREADS, or else the cores that this process may use."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdecimal() and int(wanted):
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cores_switched_off() -> str | None:
    """A sentence that says so, if some are, as in a Jetson's power-saving modes."""
    try:
        online, present = ((CPU_LISTS / name).read_text("ascii").strip() for name in ("online", "present"))
    except OSError:  # not Linux, or a sandbox that hides them
        return None
    return None if online == present else f"Of the CPU cores {present}, only {online} are on."
