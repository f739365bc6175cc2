"""What all of one learner's steps share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cil.learner.resident import Resident
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.progress import Listener

if TYPE_CHECKING:
    from cil.learner.device import Device


@dataclass(frozen=True)
class Workshop:
    folder: ModelFolder
    device: str
    weights: Path | None
    progress: bool | Listener
    resident: Resident = field(default_factory=Resident)

    def current(self) -> Snapshot | None:
        return self.folder.current()

    def choose_device(self) -> "Device":
        from cil.learner.device import choose_device  # it imports torch

        return choose_device(self.device)
