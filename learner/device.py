"""Choosing where, and in which precision, to compute."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from cil.runtime.errors import CilError

# A Jetson's allocator fails an assertion about NVML when memory is full, and CUDA's libraries have errors of their own.
_SIGNS_OF_FULL_MEMORY = ("NVML_SUCCESS", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED")
_SIGNS_OF_FULL_MAIN_MEMORY = ("DefaultCPUAllocator", "std::bad_alloc", "Failed to allocate memory")
_PRECISION_NAMES = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}


@dataclass(frozen=True)
class Device:
    where: torch.device
    dtype: torch.dtype  # on a GPU, the lowest precision that it computes natively

    def autocast(self) -> torch.autocast:
        low_precision = self.dtype != torch.float32
        dtype = self.dtype if low_precision else torch.bfloat16  # autocast warns of fp32 even when it is off
        return torch.autocast(self.where.type, dtype=dtype, enabled=low_precision)

    @contextmanager
    def explaining_full_memory(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors have no common base
            if isinstance(error, MemoryError) or any(sign in str(error) for sign in _SIGNS_OF_FULL_MAIN_MEMORY):
                raise CilError(
                    "This machine ran out of memory. The model is unchanged. Stop other programs, or learn fewer "
                    "classes in a step with --classes."
                ) from error
            if not is_out_of_memory(error):
                raise
            raise CilError(f"{self} ran out of memory. Stop its other programs, or use --device cpu.") from error

    def __str__(self) -> str:
        name = f"{self.where} {torch.cuda.get_device_name(self.where)}" if self.where.type == "cuda" else "cpu"
        return f"{name} ({_PRECISION_NAMES[self.dtype]})"


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.cuda.OutOfMemoryError) or any(sign in str(error) for sign in _SIGNS_OF_FULL_MEMORY)


def choose_device(name: str) -> Device:
    """`auto` takes CUDA if there is one. A device asked for by name is used or refused."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return Device(torch.device("cpu"), torch.float32)  # what bf16 costs in accuracy on a CPU is not known
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise CilError(f"There is no device {name!r}. Give --device one of: auto, cpu, cuda, cuda:N.")
    index = int(match[1] or os.environ.get("LOCAL_RANK", 0))  # torchrun gives each process its own GPU
    if index >= torch.cuda.device_count():
        raise CilError(
            f"--device {name} was asked for, but torch {torch.__version__} finds {torch.cuda.device_count()} CUDA "
            "devices. Run `cil doctor` to see why, or use --device cpu."
        )
    has_bf16 = torch.cuda.get_device_capability(index) >= (8, 0)
    return Device(torch.device("cuda", index), torch.bfloat16 if has_bf16 else torch.float16)
