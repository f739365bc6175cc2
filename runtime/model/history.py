"""The changes that need neither images nor torch: undo, redo, rename, and which of a class's objects count."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

from msgspec.structs import replace

from cil.runtime.errors import CilError
from cil.runtime.model.changes import describe_change
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.model.manifest import ClassRecord, Manifest, StepRecord
from cil.runtime.model.names import BACKGROUND, IGNORED, canonical, clean_name, name_key
from cil.runtime.model.store import Store, encode_store
from cil.runtime.model.timeline import undo_depth

FORMER_NAMES = 8


class Choices(NamedTuple):
    """The change that undo would take back and the one that redo would bring back, such as "learning car"."""

    undo: str | None
    redo: str | None


class Move(NamedTuple):
    step: Snapshot | None  # None is the empty model
    change: str


def choices(folder: ModelFolder) -> Choices:
    """None where there is nothing to reach, or where it is damaged."""
    changes = {}
    for name, find in {"undo": _backward, "redo": _forward}.items():
        with suppress(CilError, OSError):
            changes[name] = find(folder).change
    return Choices(changes.get("undo"), changes.get("redo"))


def undo(folder: ModelFolder) -> Snapshot | None:
    """Restore the store that the last step replaced, byte for byte. Undoing the first step leaves an empty model."""
    return move(folder, "undo").step


def redo(folder: ModelFolder) -> Snapshot | None:
    """Restore the step that was undone last. A commit in between has discarded it."""
    return move(folder, "redo").step


def start_again(folder: ModelFolder) -> None:
    """Empty the model, as a change that can be undone."""
    folder.load()
    with folder.writing() as writer:
        folder.load()
        writer.advance_to(None)


def move(folder: ModelFolder, direction: Literal["undo", "redo"]) -> Move:
    find = _backward if direction == "undo" else _forward
    find(folder)  # so that a mistyped folder is not made
    with folder.writing() as writer:
        found = find(folder)
        if step := found.step:
            for role in step.manifest.objects.keys() - {"previous"}:
                step.read(role)  # a working step is never given up for a damaged one
        writer.move_to(step)
        return found


def _backward(folder: ModelFolder) -> Move:
    current = folder.current()
    for previous in folder.reachable(folder.timeline(current).undo):
        return Move(previous, describe_change(_manifest(previous), _manifest(current)))
    raise CilError(f"{folder.path} has nothing to undo: {_why_no_history(folder.load().manifest)}")


def _forward(folder: ModelFolder) -> Move:
    current = folder.current()
    for following in folder.reachable(folder.timeline(current).redo):
        return Move(following, describe_change(_manifest(current), _manifest(following)))
    folder.load()
    raise CilError(f"{folder.path} has nothing to redo. An undone step is kept only until the model next changes.")


def _manifest(step: Snapshot | None) -> Manifest | None:
    return step.manifest if step else None


def _why_no_history(manifest: Manifest) -> str:
    if manifest.steps[-1].kind == "forget":
        return "forgetting a class erased the earlier steps. To have the class back, learn it again."
    return (
        f"it does not keep the step before step {len(manifest.steps)}. The number of steps that learn which this "
        f"model can undo is at most {undo_depth(manifest)}. Restore that step from a copy or a pack."
    )


def rename(folder: ModelFolder, old: str, new: str, *, comment: str = "") -> Snapshot:
    """Give a class another name, as a logged step that can be undone. Its id and mask value stay."""
    name = clean_name(new)

    def renamed(manifest: Manifest, record: ClassRecord) -> ClassRecord:
        if name == record.name:
            return record
        _check_name_is_free(manifest, record, name)
        former = [item for item in (*record.former_names, record.name) if name_key(item) != name_key(name)]
        return replace(record, name=name, former_names=tuple(former[-FORMER_NAMES:]))

    return _change_class(folder, old, "rename", renamed, comment)


def set_countable(folder: ModelFolder, name: str, countable: bool, *, comment: str = "") -> Snapshot:
    """Say whether a class has objects, as a logged step that can be undone. Its masks stay as they are."""

    def marked(manifest: Manifest, record: ClassRecord) -> ClassRecord:
        if manifest.settings.task != "segmentation":
            raise CilError(f"{folder.path} classifies whole images, so it has no objects to count.")
        return replace(record, countable=bool(countable))

    return _change_class(folder, name, "adjust", marked, comment)


def set_min_score(folder: ModelFolder, name: str, score: float, *, comment: str = "") -> Snapshot:
    """Leave out a class's objects that score under `score`, as a logged step that can be undone. 0 keeps them all."""
    return _change_class(folder, name, "adjust", partial(with_min_score, score=score), comment)


def with_min_score(manifest: Manifest, record: ClassRecord, score: float) -> ClassRecord:
    if not 0 <= score <= 1:
        raise CilError(f"{score!r} is not a score. Give a number from 0 to 1.")
    if manifest.settings.task != "segmentation":
        raise CilError("The model classifies whole images, so it has no objects for a least score to leave out.")
    return replace(record, min_score=float(score))


def _change_class(
    folder: ModelFolder,
    name: str,
    kind: Literal["rename", "adjust"],
    change: Callable[[Manifest, ClassRecord], ClassRecord],
    comment: str,
) -> Snapshot:
    folder.load()
    with folder.writing() as writer:
        current = folder.load()
        record = current.manifest.require(name)
        if (changed := change(current.manifest, record)) == record:
            return current
        tensor_bytes = sum(tensor.nbytes for tensor in current.tensors.values())
        step = StepRecord(kind=kind, values=(record.value,), tensor_bytes=tensor_bytes, comment=comment)
        manifest = current.manifest.with_changed(changed).with_step(step)
        store = Store(manifest, current.tensors)
        budget = manifest.settings.budget
        if budget is not None and (size := len(encode_store(store))) > budget:
            raise CilError(
                f"With this change and its line in the log, the store needs {size:,} bytes, and its budget is "
                f"{budget:,}. The model is unchanged. Choose a shorter name, or raise --budget with the next cil learn."
            )
        return writer.commit(store, {})


def _check_name_is_free(manifest: Manifest, record: ClassRecord, name: str) -> None:
    if (other := manifest.find(name)) and other is not record:
        raise CilError(f"The model already has a class {other.name!r}. Choose another name, or rename that one first.")
    reserved = manifest.settings.task == "segmentation" and canonical(name) in (BACKGROUND, IGNORED)
    if reserved or name_key(name) == manifest.names[0]:
        raise CilError(f"{name!r} stands for a mask value without a class. Choose another name.")
