"""This machine's CPU: its name, its cores and its instructions."""

import os
import platform
import re
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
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


def cpu_name() -> str:
    return _cpu_info("model name") or platform.machine()


def has_bf16() -> bool:
    """Whether this is an x86-64 CPU that multiplies in bf16. Elsewhere OpenVINO emulates it, 50 times slower."""
    return "avx512_bf16" in _cpu_info("flags").split()


def _cpu_info(field: str) -> str:
    try:
        found = re.search(rf"^{field}\s*: (.*)", CPU_INFO.read_text("utf-8", errors="replace"), re.MULTILINE)
    except OSError:  # not Linux
        return ""
    return found[1] if found else ""
