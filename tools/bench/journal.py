"""What a benchmark has finished, kept on disk so that it can resume."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from cil.learner.training.process_group import ProcessGroup
from cil.runtime.files import write_atomically
from cil.runtime.model.folder import CHECKPOINT_NAME
from cil.runtime.model.manifest import canonical_json
from cil.runtime.version import __version__

Value = TypeVar("Value")
_SEAL_BYTES = 32


@dataclass
class Journal:
    """A file is a seal and then MessagePack. The seal covers the value, and the `inputs` that decided it.

    So an entry that is damaged, or was made from other inputs, is as good as absent.
    Under torchrun the first process alone uses the disk, and every process must make the same calls.
    """

    folder: Path
    group: ProcessGroup
    keeps_epochs: bool = True  # False resumes at whole steps, and spares the writing
    resumed: bool = False

    def checkpoint(self) -> Path | None:
        """Where a method may keep the epochs of its step."""
        if not self.keeps_epochs or self.group.rank:
            return None
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / CHECKPOINT_NAME

    def load(self, name: str, inputs: object, kind: type[Value]) -> Value | None:
        path = self.folder / name
        data = self.group.first_bytes(path.read_bytes() if self.group.rank == 0 and path.is_file() else b"")
        seal, payload = data[:_SEAL_BYTES], data[_SEAL_BYTES:]
        if seal != _seal(inputs, payload):
            return None
        self.resumed = True
        return msgspec.msgpack.decode(payload, type=kind)

    def save(self, name: str, inputs: object, value: object) -> None:
        """It also drops the checkpoint, whose step is now finished."""
        if self.group.rank == 0:
            payload = msgspec.msgpack.encode(value)
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self.folder / name, _seal(inputs, payload) + payload)
            (self.folder / CHECKPOINT_NAME).unlink(missing_ok=True)

    def remove(self) -> None:
        if self.group.rank == 0:
            shutil.rmtree(self.folder, ignore_errors=True)


def _seal(inputs: object, payload: bytes) -> bytes:
    digest = hashlib.sha256(canonical_json([__version__, inputs]))
    digest.update(payload)
    return digest.digest()
