"""The model folder: one store that names immutable objects. Replacing the store is the only commit."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec.structs import replace

from cil.runtime.arrays import Array
from cil.runtime.errors import CilError, DamagedModel, remedy_for
from cil.runtime.files import make_folder, refuse_dangling_link, sync_folder, write_atomically
from cil.runtime.inputs import is_clutter
from cil.runtime.model.manifest import Manifest, Role
from cil.runtime.model.signatures import is_object, is_temporary
from cil.runtime.model.store import MAX_STORE_BYTES, RESTORE, Store, decode_store, encode_store
from cil.runtime.model.timeline import (
    EMPTY,
    MAX_HISTORY_BYTES,
    Timeline,
    decode_timelines,
    encode_timelines,
    undo_depth,
    worth_keeping,
)

STORE_NAME = "prototypes.safetensors"
OBJECTS_NAME = "objects"
HISTORY_NAME = "cil-history.json"
LOCK_NAME = ".lock"
CHECKPOINT_NAME = "checkpoint.safetensors"
DRIVE_FOLDERS = ("lost+found", "System Volume Information")  # found at the top of a stick that holds a model
OBJECT_NAME = re.compile(r"[0-9a-f]{64}")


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
        self.history_path = self.path / HISTORY_NAME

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
            if any(timeline.at == EMPTY and len(timeline.states) > 1 for timeline in self._readable_timelines()):
                raise CilError(
                    f"{self.path} holds no model, because it was emptied. "
                    "cil log says how to bring it back. Or start again with: cil learn --new-classes DIR"
                )
            raise CilError(
                f"{self.path} holds no model: {STORE_NAME} is missing. "
                "Name the model folder with --model, or create one with: cil learn --new-classes DIR"
            )
        with self.store_path.open("rb") as file:
            return self.snapshot(file.read(MAX_STORE_BYTES + 1), self.store_path)

    def current(self) -> Snapshot | None:
        """None for an empty model."""
        return None if self.is_empty() else self.load()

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

    def kept_step(self, name: str) -> Snapshot:
        return self.snapshot(self.read_object(name), self.objects_path / name)

    def timelines(self) -> tuple[Timeline, ...]:
        """One, or while a change is under way the one before it and the one after."""
        try:
            with self.history_path.open("rb") as file:
                timelines = decode_timelines(file.read(MAX_HISTORY_BYTES))
        except (FileNotFoundError, NotADirectoryError):
            return ()
        if timelines is None:
            raise DamagedModel(
                f"{self.history_path} is damaged. The current step does not need it. "
                "Restore it from a copy, or delete it and lose what undo and redo could reach."
            )
        return timelines

    def _readable_timelines(self) -> tuple[Timeline, ...]:
        with suppress(DamagedModel):
            return self.timelines()
        return ()

    def timeline(self, current: Snapshot | None) -> Timeline:
        timelines, at = self.timelines(), current.hash if current else EMPTY
        exact = (item for item in timelines if item.at == at)
        restored = (replace(item, at=at) for item in timelines if at in item.states)  # an earlier store, by hand
        return next(exact, None) or next(restored, None) or self.implied_timeline(current)

    def implied_timeline(self, current: Snapshot | None) -> Timeline:
        """Without a history file. A first step leads back to the empty model, and formats 1 and 2 name a `previous`."""
        if (step := current) is None:
            return Timeline((EMPTY,), EMPTY)
        states = [step.hash]
        with suppress(CilError):
            for _ in range(undo_depth(step.manifest)):
                name = step.manifest.objects.get("previous")
                if name is None or not (self.objects_path / name).exists():
                    break
                states.insert(0, name)
                step = self.kept_step(name)
        return Timeline((EMPTY, *states) if len(step.manifest.steps) == 1 else tuple(states), states[-1])

    def reachable(self, states: Iterable[str]) -> Iterator[Snapshot | None]:
        """The steps of `Timeline.undo` or `.redo`, up to a deleted one. Raises CilError on one that does not open."""
        for name in states:
            if name != EMPTY and not (self.objects_path / name).exists():
                return
            yield None if name == EMPTY else self.kept_step(name)

    def history(self, current: Snapshot | None) -> list[Snapshot | None]:
        """The earlier steps that undo can reach, newest first, with None for the empty model. Damage ends it."""
        steps: list[Snapshot | None] = []
        with suppress(CilError):
            steps.extend(self.reachable(self.timeline(current).undo))
        return steps

    def live_objects(self, current: Snapshot | None) -> tuple[set[str], bool]:
        """The objects that are of use, and whether that is certain: a step that does not open may name others."""
        kept: list[Snapshot] = []
        certain = True
        for direction in ("undo", "redo"):
            try:
                kept.extend(filter(None, self.reachable(getattr(self.timeline(current), direction))))
            except CilError:
                certain = False
        named = (item for step in filter(None, (current, *kept)) for item in step.manifest.objects.items())
        return {name for role, name in named if role != "previous"} | {step.hash for step in kept}, certain

    def objects(self) -> list[Path]:
        """The files that are named like objects, whether or not a store names them."""
        return sorted(path for path in self.objects_path.glob("*") if OBJECT_NAME.fullmatch(path.name))

    def has_lost_its_store(self) -> bool:
        """Objects without a store are all that is left of a model, unless its history says that it is empty."""
        if self.exists() or any(item.at == EMPTY for item in self._readable_timelines()):
            return False
        return bool(self.objects()) and not self.exists()  # a first commit may have ended meanwhile

    def is_empty(self) -> bool:
        """Whether it rightly has no store: before its first step, or after that was undone."""
        return not self.exists() and not self.has_lost_its_store()

    @contextmanager
    def writing(self, *, repair: bool = False) -> Iterator["Writer"]:
        """Hold the folder's lock. What an interrupted writer left behind is removed, before and after.

        A folder whose store is damaged or lost is refused, unless the caller means to `repair` it with a whole model.
        """
        self._refuse_foreign_folder()
        with self._locked() as writer:
            if not repair:
                self.current()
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
        if STORE_NAME not in names and (other := names - {OBJECTS_NAME, HISTORY_NAME, CHECKPOINT_NAME, *DRIVE_FOLDERS}):
            raise CilError(f"{self.path} holds {min(other)!r} and no model. Give --model a new or empty folder.")


class Writer:
    """The only way to change a model folder. Get one from `ModelFolder.writing`."""

    def __init__(self, folder: ModelFolder) -> None:
        self.folder = folder
        self.committed = False
        self.written: set[str] = set()  # the objects that were missing or damaged
        self._added: set[str] = set()
        self._once_live: set[str] = set()

    def commit(self, store: Store, objects: Mapping[Role, bytes], *, keep_history: bool = True) -> Snapshot:
        """Commit `store` with `objects` in place of those that it names. The step before it is kept for undo."""
        names: dict[Role, str] = {role: name for role, name in store.manifest.objects.items() if role != "previous"}
        names |= {role: sha256(data) for role, data in objects.items()}
        data = encode_store(Store(replace(store.manifest, objects=names), store.tensors))
        return self.replace_store(data, objects.values(), keep_history=keep_history)

    def replace_store(self, data: bytes, objects: Iterable[bytes] = (), *, keep_history: bool = True) -> Snapshot:
        """Make these exact bytes the model. The objects that they name are among `objects`, or there already."""
        folder = self.folder
        try:
            new = folder.snapshot(data, "The new store")
        except DamagedModel as error:
            raise CilError(
                f"The step made a store that would not open: {error.__cause__}. {folder.path} is unchanged."
            ) from error
        self.advance_to(new, objects, keep_history=keep_history)
        return new

    def advance_to(self, new: Snapshot | None, objects: Iterable[bytes] = (), *, keep_history: bool = True) -> None:
        """Make a new step the model, or None the empty one. What redo could reach is dropped."""
        folder = self.folder
        try:
            current = folder.current()
        except DamagedModel:  # it is being repaired
            self._switch([folder.implied_timeline(new)], new, objects)
            return
        try:
            before = folder.timeline(current)
        except DamagedModel:
            before = folder.implied_timeline(current)
        earlier = [current, *folder.history(current)] if keep_history else []
        kept = worth_keeping(_state(new), [_state(step) for step in earlier])
        self._switch([before, kept], new, [*objects, *([current.data] if current and kept.undo else [])])

    def move_to(self, step: Snapshot | None) -> None:
        """Make a step of the timeline the model, or None the empty one. The step that it replaces is kept."""
        current = self.folder.current()
        before = self.folder.timeline(current)
        after = replace(before, at=step.hash if step else EMPTY)
        self._switch([before, after], step, [current.data] if current else [])

    def _switch(self, timelines: list[Timeline], step: Snapshot | None, objects: Iterable[bytes]) -> None:
        """The history is written first, for both outcomes, so that the store alone decides which of them holds."""
        folder = self.folder
        with _explained(folder.path):
            write_atomically(folder.history_path, encode_timelines(timelines))
            for data in objects:
                self.add_object(data)
            if step is None:
                folder.store_path.unlink()
                sync_folder(folder.path)
            else:
                for role, name in step.manifest.objects.items():
                    if role != "previous" and not (path := folder.objects_path / name).is_file():
                        raise DamagedModel(f"{path} is missing, and the step needs it. {RESTORE}")
                write_atomically(folder.store_path, step.data)
        self.committed = True

    def add_object(self, data: bytes) -> None:
        """Write an object, or mend a damaged copy of it."""
        path = self.folder.objects_path / sha256(data)
        with _explained(self.folder.path):
            make_folder(path.parent)
            if not path.exists():
                self._added.add(path.name)
            if not path.is_file() or path.read_bytes() != data:
                write_atomically(path, data)
                self.written.add(path.name)

    def sweep(self) -> None:
        """Remove temporary files, the objects that are known to be of no use, and the outcome that did not happen."""
        folder = self.folder
        with _explained(folder.path):
            temporary = [path for place in (folder.objects_path, folder.path) for path in place.glob(".*")]
            for path in (*self._unused_objects(), *filter(is_temporary, temporary)):
                path.unlink(missing_ok=True)
            # Last, because the history of an empty model is what tells its objects from those of a lost store.
            with suppress(DamagedModel):
                self._settle_history(folder.current())

    def _unused_objects(self) -> list[Path]:
        folder = self.folder
        try:
            live, certain = folder.live_objects(folder.current())
        except CilError:
            live, certain = set(), False
        self._once_live |= live
        unused = [path for path in folder.objects() if path.name not in live]
        if not (certain or self.committed):
            # A copy of the damaged file would make its objects useful again, so only this writer's own may go.
            return [path for path in unused if path.name in self._added]
        return [path for path in unused if (path.name in self._once_live and path.is_file()) or is_object(path)]

    def _settle_history(self, current: Snapshot | None) -> None:
        folder = self.folder
        timeline = folder.timeline(current)
        if timeline == folder.implied_timeline(current):
            folder.history_path.unlink(missing_ok=True)
        elif folder.timelines() != (timeline,):
            write_atomically(folder.history_path, encode_timelines([timeline]))


def _state(step: Snapshot | None) -> tuple[str, Manifest | None]:
    return (step.hash, step.manifest) if step else (EMPTY, None)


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
