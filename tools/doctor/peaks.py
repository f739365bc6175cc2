"""The most memory that a child process takes, sampled while it runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cil.runtime.engines.gpu import free_gpu_bytes

MIB = 2**20
SECONDS_BETWEEN_SAMPLES = 0.05


@dataclass
class Peaks:
    """In MiB. None where it cannot be known: without Linux's /proc, or without a GPU."""

    memory: int | None = None  # resident in the process
    gpu: int | None = None  # the fall in the GPU's free memory, which other programs also move


def proc_mib(path: Path, field: str) -> int | None:
    """From a file of /proc whose lines are like `MemTotal: 7990000 kB`."""
    try:
        lines = path.read_text("utf-8", errors="replace").splitlines()
    except OSError:
        return None
    return next((int(line.split()[1]) // 1024 for line in lines if line.startswith(f"{field}:")), None)


@contextmanager
def watching(pid: int) -> Iterator[Peaks]:
    """`getrusage` would not do: a child's peak there starts at its parent's."""
    peaks, done, free_at_start = Peaks(), threading.Event(), free_gpu_bytes()

    def sample() -> None:
        peaks.memory = proc_mib(Path(f"/proc/{pid}/status"), "VmHWM") or peaks.memory
        if free_at_start is not None and (free := free_gpu_bytes()) is not None:
            peaks.gpu = max(peaks.gpu or 0, (free_at_start - free) // MIB)

    def keep_sampling() -> None:
        while not done.wait(SECONDS_BETWEEN_SAMPLES):
            sample()

    sampler = threading.Thread(target=keep_sampling, daemon=True)
    sampler.start()
    try:
        yield peaks
    finally:
        done.set()
        sampler.join()
