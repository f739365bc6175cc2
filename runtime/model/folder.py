"""The model folder: one store that names immutable objects. Replacing the store is the only commit."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec.structs import replace

from cil.runtime.arrays import Array
from cil.runtime.errors import CilError, DamagedModel, remedy_for
from cil.runtime.files import (
    TEMPORARY_PREFIX,
    make_folder,
    refuse_dangling_link,
    sync_folder,
    write_atomically,
    write_through,
)
from cil.runtime.inputs import is_clutter
from cil.runtime.model.manifest import Manifest, Role
from cil.runtime.model.store import MAX_STORE_BYTES, RESTORE, Store, decode_store, encode_store

STORE_NAME = "prototypes.safetensors"
OBJECTS_NAME = "objects"
LOCK_NAME = ".lock"
CHECKPOINT_NAME = "checkpoint.safetensors"
DRIVE_FOLDERS = ("lost+found", "System Volume Information")  # found at the top of a stick that holds a model
OBJECT_NAME = re.compile(r"[0-9a-f]{64}")
UNDO_STEPS = 10
UNDO_STEPS_WITH_OWN_BACKBONE = 1  # each such step keeps a whole network


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Snapshot:
    """One committed step. Later commits do not change it, though they may delete the objects that it names."""

    folder: "ModelFolder"
    data: bytes  # the store file
    manifest: Manifest
    tensors: dict[str, Array]

    @property
    def hash(self) -> str:
        return sha256(self.data)

    def read(self, role: Role) -> bytes:
        return self.folder.read_object(self.manifest.objects[role])


class ModelFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.store_path = self.path / STORE_NAME
        self.objects_path = self.path / OBJECTS_NAME
        self.checkpoint_path = self.path / CHECKPOINT_NAME
        # Marks a first commit while it writes its objects, and is then renamed to the store.
        self.first_store_path = self.path / f"{TEMPORARY_PREFIX}first-store"

    def exists(self) -> bool:
        return self.store_path.exists()

    def load(self) -> Snapshot:
        if not self.store_path.is_file():
            refuse_dangling_link(self.store_path)
            if self.has_lost_its_store():
                raise DamagedModel(
                    f"{self.store_path} is missing, though {self.objects_path} holds a model's other files. "
                    f"{RESTORE} To start afresh, delete the folder."
                )
            raise CilError(
                f"{self.path} holds no model: {STORE_NAME} is missing. "
                "Name the model folder with --model, or create one with: cil learn --new-classes DIR"
            )
        with self.store_path.open("rb") as file:
            return self.snapshot(file.read(MAX_STORE_BYTES + 1), self.store_path)

    def snapshot(self, data: bytes, where: object) -> Snapshot:
        store = decode_store(data, where)
        return Snapshot(self, data, store.manifest, store.tensors)

    def read_object(self, name: str) -> bytes:
        path = self.objects_path / name
        if not path.is_file():
            raise DamagedModel(f"{path} is missing, and the model needs it. {RESTORE}")
        try:
            data = path.read_bytes()
        except FileNotFoundError as error:  # a commit swept it away just now
            raise DamagedModel(f"{path} is missing, and the model needs it. {RESTORE}") from error
        if sha256(data) != name:
            raise DamagedModel(f"{path} is damaged: its checksum does not match its name. {RESTORE}")
        return data

    def earlier(self, snapshot: Snapshot) -> Iterator[Snapshot]:
        """The steps that are kept for undo, newest first. Raises CilError on reaching one that does not open."""
        for _ in range(UNDO_STEPS_WITH_OWN_BACKBONE if "weights" in snapshot.manifest.objects else UNDO_STEPS):
            name = snapshot.manifest.objects.get("previous")
            if name is None or not (self.objects_path / name).exists():
                return
            snapshot = self.snapshot(self.read_object(name), self.objects_path / name)
            yield snapshot

    def history(self, snapshot: Snapshot) -> list[Snapshot]:
        """The earlier steps that undo can reach, newest first. It ends at a damaged one."""
        steps: list[Snapshot] = []
        with suppress(CilError):
            steps.extend(self.earlier(snapshot))
        return steps

    def live_objects(self, snapshot: Snapshot) -> set[str]:
        history = self.history(snapshot)
        named = (item for step in (snapshot, *history) for item in step.manifest.objects.items())
        return {name for role, name in named if role != "previous"} | {step.hash for step in history}

    def objects(self) -> list[Path]:
        """The files that are named like objects, whether or not a store names them."""
        return sorted(path for path in self.objects_path.glob("*") if OBJECT_NAME.fullmatch(path.name))

    def has_lost_its_store(self) -> bool:
        """Objects without a store are all that is left of a model, unless a first commit was writing them."""
        return bool(self.objects()) and not self.first_store_path.exists() and not self.exists()

    @contextmanager
    def writing(self, *, repair: bool = False) -> Iterator["Writer"]:
        """Hold the folder's lock. What an interrupted writer left behind is removed, before and after.

        A folder whose store is damaged or lost is refused, unless the caller means to `repair` it with a whole model.
        """
        self._refuse_foreign_folder()
        with self._locked() as writer:
            if not repair and (self.exists() or self.has_lost_its_store()):
                self.load()
            writer.sweep()
            try:
                yield writer
            finally:
                # The outcome is settled, so a failure here must not be told as the command's. The next one retries.
                with suppress(CilError):
                    writer.sweep()

    @contextmanager
    def _locked(self) -> Iterator["Writer"]:
        """Without a commit, the folders and the lock file that this call made are taken away again."""
        lock_path, writer = self.path / LOCK_NAME, Writer(self)
        lock = FileLock(lock_path, timeout=0)
        made = [path for path in (self.objects_path, self.path, *self.path.parents) if not path.exists()]
        had_lock = lock_path.exists()
        try:
            with _explained(self.path):
                make_folder(self.path)
                lock.acquire()
            try:
                yield writer
            finally:
                if not (had_lock or writer.committed):
                    with suppress(OSError):
                        lock_path.unlink()
                lock.release()
        finally:
            for path in () if writer.committed or lock_path.exists() else made:
                with suppress(OSError):
                    path.rmdir()

    def _refuse_foreign_folder(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise CilError(f"{self.path} is a file, and a model is a folder. Give --model a folder.")
        if not self.path.is_dir():
            return
        names = {path.name for path in self.path.iterdir() if not is_clutter(path.name)}
        if STORE_NAME not in names and (other := names - {OBJECTS_NAME, CHECKPOINT_NAME, *DRIVE_FOLDERS}):
            raise CilError(f"{self.path} holds {min(other)!r} and no model. Give --model a new or empty folder.")


class Writer:
    """The only way to change a model folder. Get one from `ModelFolder.writing`."""

    def __init__(self, folder: ModelFolder) -> None:
        self.folder = folder
        self.committed = False
        self.written: set[str] = set()  # the objects that were missing or damaged
        self._added: set[str] = set()

    def commit(self, store: Store, objects: Mapping[Role, bytes], *, keep_history: bool = True) -> Snapshot:
        """Commit `store` with `objects` in place of those that it names. The step before it is kept for undo."""
        names: dict[Role, str] = {role: name for role, name in store.manifest.objects.items() if role != "previous"}
        added: dict[Role, bytes] = dict(objects)
        if keep_history and self.folder.exists():
            added["previous"] = self.folder.load().data
        for role, data in added.items():
            names[role] = self.add_object(data)
        return self.replace_store(encode_store(Store(replace(store.manifest, objects=names), store.tensors)))

    def add_object(self, data: bytes) -> str:
        """Write an object, or mend a damaged copy of it."""
        folder = self.folder
        path = folder.objects_path / sha256(data)
        with _explained(folder.path):
            if not folder.exists() and not folder.objects():
                folder.first_store_path.touch()
                sync_folder(folder.path)
            make_folder(folder.objects_path)
            if not path.exists():
                self._added.add(path.name)
            if not path.is_file() or path.read_bytes() != data:
                write_atomically(path, data)
                self.written.add(path.name)
        return path.name

    def replace_store(self, data: bytes) -> Snapshot:
        """Make these exact bytes the model. The objects that they name must be there already."""
        folder = self.folder
        try:
            snapshot = folder.snapshot(data, "The new store")
        except DamagedModel as error:
            raise CilError(
                f"The step made a store that would not open: {error.__cause__}. {folder.path} is unchanged."
            ) from error
        for role, name in snapshot.manifest.objects.items():
            if role != "previous" and not (folder.objects_path / name).is_file():
                raise DamagedModel(f"{folder.objects_path / name} is missing, and the step needs it. {RESTORE}")
        with _explained(folder.path):
            if folder.first_store_path.exists():
                write_through(folder.first_store_path, folder.store_path, data)
            else:
                write_atomically(folder.store_path, data)
        self.committed = True
        return snapshot

    def sweep(self) -> None:
        """Remove temporary files, and the objects that are known to be of no use."""
        folder = self.folder
        with _explained(folder.path):
            temporary = [
                path for place in (folder.objects_path, folder.path) for path in place.glob(f"{TEMPORARY_PREFIX}*")
            ]
            # Objects go first: the mark of an unfinished first commit must outlast them.
            for path in (*self._unused_objects(), *temporary):
                if not path.is_dir():
                    path.unlink(missing_ok=True)

    def _unused_objects(self) -> list[Path]:
        folder = self.folder
        if not folder.exists() and folder.first_store_path.exists():
            return folder.objects()
        live: set[str] = set()
        try:
            current = folder.load()
            live = folder.live_objects(current)
            if not self.committed:
                list(folder.earlier(current))
        except CilError:
            # A copy of the damaged store would make its objects useful again, so only this writer's own may go.
            return [path for path in folder.objects() if path.name in self._added - live]
        return [path for path in folder.objects() if path.name not in live]


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except Timeout as error:
        raise CilError(f"Another cil process is changing {folder}. Try again when it has finished.") from error
    except OSError as error:
        raise CilError(
            f"Cannot write to {folder}: {error.strerror}. The model is unchanged. {remedy_for(error)}"
        ) from error
