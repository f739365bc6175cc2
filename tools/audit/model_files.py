"""The files of a model folder, checked against what its store names."""

from contextlib import suppress
from pathlib import Path

from cil.runtime.errors import CilError, DamagedModel
from cil.runtime.model.folder import LOCK_NAME, OBJECT_NAME, ModelFolder, Snapshot
from cil.runtime.model.signatures import file_hash, is_temporary, picture_kind, starts_like_an_object
from cil.runtime.model.store import MAX_STORE_BYTES, RESTORE, Fault
from cil.tools.audit.checkpoint import check_checkpoint
from cil.tools.audit.inventory import Inventory
from cil.tools.audit.report import FileRole

CLEAN = "The next command that changes the model removes it, and so does: cil audit --clean"
LOSES_UNDO = "The current step does not need it. Restore it from a copy, or else undo stops short of it."


class ModelFiles:
    """`current` is None if the store is damaged or missing, or the model is empty."""

    def __init__(self, folder: ModelFolder, current: Snapshot | None) -> None:
        self.folder, self.current = folder, current
        self.inventory = Inventory(folder.path)
        self.roles: dict[str, FileRole] = {}
        # Whether an object that no store names might yet be named by one that does not open.
        self.uncertain = current is None and not folder.is_empty()
        if not self.uncertain:
            self._name_objects(current)

    def check(self) -> Inventory:
        self.inventory.take(self._identify, self.folder.objects_path)
        for name, role in self.roles.items():
            if not (path := self.folder.objects_path / name).is_file():
                self.inventory.report("missing", path, f"{path} ({role}) is missing. {_remedy(role)}")
        if self.current is None and self.uncertain:
            self._suggest_an_earlier_store()
        return self.inventory

    def _name_objects(self, current: Snapshot | None) -> None:
        live, certain = self.folder.live_objects(current)
        self.roles, self.uncertain = dict.fromkeys(live, "undo"), not certain
        if current:
            self.roles |= {name: role for role, name in current.manifest.objects.items() if role != "previous"}
        with suppress(DamagedModel):  # which `_history` reports
            timeline = self.folder.timeline(current)
            for states in (timeline.undo, timeline.redo):
                if name := next((state for state in states if state and state not in live), None):
                    self._name_unopened_step(self.folder.objects_path / name)

    def _name_unopened_step(self, path: Path) -> None:
        if path.is_file():
            self.roles[path.name] = "undo"
            try:
                self.folder.kept_step(path.name)
            except CilError as error:
                if file_hash(path) == path.name:  # or else `_object` reports it
                    self.inventory.report("damaged", path, str(error))

    def _history(self, path: Path) -> FileRole:
        try:
            self.folder.timelines()
        except DamagedModel as error:
            if picture_kind(path):
                return self.inventory.foreign(path)
            self.inventory.report("damaged", path, str(error))
        return "undo"

    def _identify(self, path: Path) -> FileRole:
        folder, inventory = self.folder, self.inventory
        if path == folder.store_path:
            return "store"
        if path == folder.history_path:
            return self._history(path)
        if path == folder.checkpoint_path:
            return self._checkpoint(path)
        if path == folder.path / LOCK_NAME:
            return inventory.foreign(path, "cil's lock file is empty") if path.stat().st_size else "lock"
        if path.parent in (folder.path, folder.objects_path) and is_temporary(path):
            return inventory.leftover(path, "a temporary file", CLEAN)
        if path.parent == folder.objects_path and OBJECT_NAME.fullmatch(path.name):
            return self._object(path)
        return inventory.foreign(path)

    def _object(self, path: Path) -> FileRole:
        intact = file_hash(path) == path.name
        if role := self.roles.get(path.name):
            if not intact:
                message = f"{path} ({role}) is damaged: its checksum does not match its name. {_remedy(role)}"
                self.inventory.report("damaged", path, message)
            return role
        if not intact:
            return self.inventory.foreign(path, "no store names it, and its checksum does not match its name")
        if not starts_like_an_object(path):
            return self.inventory.foreign(path, "no store names it, and it is no graph, weights or store")
        if self.uncertain:
            return "unverified"
        return self.inventory.leftover(path, "an object that no store names", CLEAN)

    def _checkpoint(self, path: Path) -> FileRole:
        if self.current and "weights" not in self.current.manifest.objects:
            return self.inventory.foreign(path, f"{self.current.manifest.settings.method} writes no checkpoint")
        try:
            check_checkpoint(path)
        except Fault as fault:
            return self.inventory.foreign(path, f"it is a damaged checkpoint, or none ({fault})")
        self.inventory.notes.append(
            f"{path} holds the training state of an unfinished step. "
            "Run the same cil learn again to finish the step, or delete the file."
        )
        return "checkpoint"

    def _suggest_an_earlier_store(self) -> None:
        stores = []
        for path in self.folder.objects():
            with suppress(CilError, OSError):
                if path.stat().st_size <= MAX_STORE_BYTES:
                    step = self.folder.snapshot(self.folder.read_object(path.name), path)
                    stores.append((len(step.manifest.steps), path))
        if stores:
            number, path = max(stores)
            self.inventory.notes.append(
                f"{path} is an intact store of step {number}. If you have no copy of the model, copy that file to "
                f"{self.folder.store_path}: only what came after step {number} is lost."
            )


def _remedy(role: FileRole) -> str:
    return LOSES_UNDO if role == "undo" else RESTORE
