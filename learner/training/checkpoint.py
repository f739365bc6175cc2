"""The state of training after an epoch: one safetensors file of `weights/` and `optimiser/` tensors."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from cil.learner.training.session import Session
from cil.runtime.errors import CilError, remedy_for
from cil.runtime.files import write_atomically
from cil.runtime.model.manifest import canonical_json
from cil.runtime.model.store import METADATA_KEY

_LOSS_SCALE = "optimiser/loss_scale"


@dataclass(frozen=True)
class Checkpoint:
    session: Session
    network: nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler

    def save(self, epochs_done: int) -> None:
        path = self.session.step.checkpoint
        if path is None or self.session.group.rank:
            return
        tensors = {f"weights/{name}": tensor for name, tensor in self.network.state_dict().items()}
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in state.items()}
        tensors[_LOSS_SCALE] = torch.tensor(self.scaler.get_scale())
        tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        about = {"kind": "checkpoint", "run": self.session.fingerprint, "epoch": epochs_done, "checksum": _sum(tensors)}
        try:
            write_atomically(path, safetensors.torch.save(tensors, {METADATA_KEY: canonical_json(about).decode()}))
        except OSError as error:
            raise CilError(
                f"Cannot write {path}: {error.strerror}. The model is unchanged. {remedy_for(error)}"
            ) from error

    def restore(self) -> int:
        """The number of epochs already done."""
        path, notes, group = self.session.step.checkpoint, self.session.notes, self.session.group
        data = group.first_bytes(path.read_bytes() if path and group.rank == 0 and path.is_file() else b"")
        if not data:
            return 0
        try:
            tensors = safetensors.torch.load(data)
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            about = json.loads(header["__metadata__"][METADATA_KEY])
            run, epochs_done, intact = about["run"], int(about["epoch"]), about["checksum"] == _sum(tensors)
        except (SafetensorError, ValueError, LookupError, TypeError):
            intact = False
        if not intact or run != self.session.fingerprint:
            cause = "was made with other images, flags or model" if intact else "was damaged"
            notes.append(f"{path} {cause}, so training started from the first epoch.")
            return 0
        self._load(tensors)
        notes.append(f"Resumed after epoch {epochs_done} of {self.session.epochs}.")
        return epochs_done

    def _load(self, tensors: dict[str, Tensor]) -> None:
        self.scaler.load_state_dict(self.scaler.state_dict() | {"scale": float(tensors.pop(_LOSS_SCALE))})
        weights: dict[str, Tensor] = {}
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            part, *index, name = key.split("/")
            (weights if part == "weights" else state.setdefault(int(index[0]), {}))[name] = tensor
        self.network.load_state_dict(weights)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})


def _sum(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].numpy().data)
    return digest.hexdigest()
