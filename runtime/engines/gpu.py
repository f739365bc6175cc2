"""Asking NVIDIA's driver for the GPU, without loading any framework."""

import ctypes
import sys
from dataclasses import dataclass
from functools import cache

from cil.runtime.engines.backend import EngineRefused

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str
    cuda: str  # the newest CUDA that the driver supports

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability}, driver for CUDA {self.cuda})"


@cache
def find_gpu() -> Gpu | None:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves."""
    if not (opened := _open_driver()):
        return None
    driver, device = opened
    major, minor, version = (ctypes.c_int() for _ in range(3))
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    driver.cuDriverGetVersion(ctypes.byref(version))
    cuda = f"{version.value // 1000}.{version.value % 1000 // 10}"
    return Gpu(name.value.decode(), f"{major.value}.{minor.value}", cuda)


def free_gpu_bytes() -> int | None:
    """Of that GPU, whichever programs hold the rest. On a Jetson it is the memory that the CPU shares."""
    if not (opened := _open_driver()):
        return None
    driver, _ = opened
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    if driver.cuCtxSetCurrent(_context(*opened)) or driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)):
        return None
    return free.value


@cache
def _open_driver() -> tuple[ctypes.CDLL, int] | None:
    """NVIDIA's driver, and its first device. Each of its functions returns 0 if it succeeds."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    device = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0)
    return None if failed else (driver, device.value)


@cache
def _context(driver: ctypes.CDLL, device: int) -> ctypes.c_void_p:
    """The one that torch and the engines use too."""
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    return context


def require_gpu(engine: str) -> Gpu:
    if gpu := find_gpu():
        return gpu
    raise EngineRefused(
        f"The engine {engine} needs an NVIDIA GPU, and no driver here reports one. "
        "Check the driver with nvidia-smi, or use --engine cpu."
    )
