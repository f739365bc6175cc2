"""The model as its folder holds it now, which the served step follows a moment later."""

from contextlib import suppress

from cil.runtime.answers.verdict import ADVISED_GOOD_IMAGES, LEAST_GOOD_IMAGES
from cil.runtime.errors import CilError
from cil.runtime.model import history
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.model.manifest import Task
from cil.runtime.sinks.findings import Document


class StoredModel:
    def __init__(self, folder: ModelFolder) -> None:
        self._folder = folder
        self._stamp: tuple[int, ...] = ()
        self.snapshot: Snapshot | None = None
        self._choices = history.choices(folder)
        self.refresh()

    @property
    def hash(self) -> str | None:
        return self.snapshot.hash if self.snapshot else None

    @property
    def task(self) -> Task | None:
        return self.snapshot.manifest.settings.task if self.snapshot else None

    @property
    def is_quick_to_teach(self) -> bool:
        """The other methods train for long, and write checkpoints."""
        return self.snapshot is None or self.snapshot.manifest.settings.method == "mixture"

    def describe(self) -> Document:
        steps = self.snapshot.manifest.steps if self.snapshot else ()
        return {
            **self._choices._asdict(),
            "good_parts": sum(step.good for step in steps),
            "least_good_parts": LEAST_GOOD_IMAGES,
            "advised_good_parts": ADVISED_GOOD_IMAGES,
        }

    def refresh(self) -> dict[str, str]:
        """Gives the new name of each class that was renamed since the last call, by its old one."""
        if (stamp := self._read_stamp()) == self._stamp:
            return {}
        old = self._names()
        with suppress(CilError):  # the page shows the server's own word on a damaged model
            self.snapshot = self._folder.current()
            self._stamp = stamp
        self._choices = history.choices(self._folder)
        return {old[key]: name for key, name in self._names().items() if old.get(key, name) != name}

    def _names(self) -> dict[str, str]:
        return {record.id: record.name for record in self.snapshot.manifest.classes} if self.snapshot else {}

    def _read_stamp(self) -> tuple[int, ...]:
        """A commit replaces files of the folder."""
        with suppress(OSError):
            return tuple(entry.stat().st_mtime_ns ^ entry.stat().st_ino for entry in self._folder.path.iterdir())
        return ()
