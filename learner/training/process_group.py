"""The processes that train together: one, or those that torchrun started."""

import atexit
import os
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, distributed


@dataclass(frozen=True)
class ProcessGroup:
    where: torch.device
    rank: int = 0
    size: int = 1

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over all processes, in place."""
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def copy_first(self, tensors: Iterable[Tensor]) -> None:
        """Give every process the first one's values."""
        if self.size > 1:
            for tensor in tensors:
                distributed.broadcast(tensor, 0)

    def first_bytes(self, data: bytes) -> bytes:
        """The first process's bytes. They travel as a tensor, because torch's object collectives use pickle."""
        if self.size == 1:
            return data
        length = torch.tensor(len(data), device=self.where)
        self.copy_first([length])
        if not length:
            return b""
        buffer = bytearray(data) if self.rank == 0 else bytearray(int(length))
        tensor = torch.frombuffer(buffer, dtype=torch.uint8).to(self.where)
        self.copy_first([tensor])
        return tensor.cpu().numpy().tobytes()


def join_group(where: torch.device) -> ProcessGroup:
    if not distributed.is_available():
        return ProcessGroup(where)
    if not distributed.is_initialized():
        if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return ProcessGroup(where)
        if where.type == "cuda":
            torch.cuda.set_device(where)
        distributed.init_process_group("nccl" if where.type == "cuda" else "gloo")
        atexit.register(_leave)  # the group serves every later step of this process
    return ProcessGroup(where, distributed.get_rank(), distributed.get_world_size())


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
