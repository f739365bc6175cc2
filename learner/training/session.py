"""What surrounds a step that trains a backbone: its processes, its random numbers, and running out of memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from msgspec import Struct
from msgspec.structs import asdict

from cil.learner.device import Device, is_out_of_memory
from cil.learner.method import Step
from cil.learner.training.process_group import ProcessGroup, join_group
from cil.runtime.errors import CilError
from cil.runtime.model.folder import sha256
from cil.runtime.model.manifest import canonical_json

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Session:
    step: Step
    device: Device  # the step's, in the precision that was chosen
    group: ProcessGroup
    epochs: int
    fingerprint: str  # of all that decides the result
    notes: list[str] = field(default_factory=list)

    def entropy(self, *purpose: int) -> list[int]:
        return [self.step.seed, len(self.step.manifest.steps), *purpose]

    def reseed(self, *purpose: int) -> None:
        torch.manual_seed(int(np.random.SeedSequence(self.entropy(*purpose)).generate_state(1)[0]))


def with_precision(device: Device, precision: str) -> Device:
    """`auto` keeps the device's own."""
    dtype = DTYPES.get(precision, device.dtype)
    if dtype == torch.bfloat16 and device.dtype == torch.float16:
        raise CilError(f"{device.where} has no bf16. Give --set precision=fp16 or fp32.")
    return replace(device, dtype=dtype)


@contextmanager
def open_session(step: Step, options: Struct, epochs: int) -> Iterator[Session]:
    where = step.device.where
    chosen = {name: value for name, value in asdict(options).items() if name != "workers"}
    parent = step.previous.hash if step.previous else None
    fingerprint = sha256(canonical_json([step.data.digest, parent, step.seed, step.manifest.settings, chosen, epochs]))
    group = join_group(where)
    if group.first_bytes(fingerprint.encode()) != fingerprint.encode():
        raise CilError(
            f"Process {group.rank} has other images, flags or model than process 0. "
            "Give every machine the same command, and copies of the same folders."
        )
    session = Session(step, with_precision(step.device, chosen["precision"]), group, epochs, fingerprint)
    try:
        with torch.random.fork_rng([where] if where.type == "cuda" else []):
            session.reseed()
            yield session
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        batch = chosen["batch"]
        raise CilError(
            f"{where} ran out of memory with {batch} images a batch. The model is unchanged. "
            f"Try --set batch={max(2, batch // 2)}, or start a model with a smaller --size or --backbone."
        ) from error
