"""The changes that need neither images nor torch: undo, rename, and whether a class is counted."""

from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from cil.runtime.errors import CilError
from cil.runtime.model.folder import UNDO_STEPS, UNDO_STEPS_WITH_OWN_BACKBONE, ModelFolder, Snapshot
from cil.runtime.model.manifest import ClassRecord, Manifest, StepRecord
from cil.runtime.model.names import BACKGROUND, IGNORED, canonical, clean_name, name_key
from cil.runtime.model.store import Store, encode_store


def undo(folder: ModelFolder) -> Snapshot:
    """Restore the store that the last step replaced, byte for byte. There is no redo."""
    folder.load()
    with folder.writing() as writer:
        current = folder.load()
        previous = next(folder.earlier(current), None)
        if previous is None:
            raise CilError(f"{folder.path} has nothing to undo: {_why_no_history(current.manifest)}")
        for role in previous.manifest.objects.keys() - {"previous"}:
            previous.read(role)  # a working step is never given up for a damaged one
        return writer.replace_store(previous.data)


def _why_no_history(manifest: Manifest) -> str:
    if len(manifest.steps) == 1:
        return "it is at its first step. To start afresh, delete the folder."
    if manifest.steps[-1].kind == "forget":
        return "forgetting a class erased the earlier steps. To have the class back, learn it again."
    most = UNDO_STEPS_WITH_OWN_BACKBONE if "weights" in manifest.objects else UNDO_STEPS
    return (
        f"it does not keep the step before step {len(manifest.steps)}. The number of earlier steps that this model "
        f"keeps is at most {most}. Restore that step from a copy or a pack."
    )


def rename(folder: ModelFolder, old: str, new: str, *, comment: str = "") -> Snapshot:
    """Give a class another name, as a logged step that can be undone. Its id and mask value stay."""
    name = clean_name(new)

    def renamed(manifest: Manifest, record: ClassRecord) -> ClassRecord:
        if name != record.name:
            _check_name_is_free(manifest, record, name)
        return replace(record, name=name)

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
    if not 0 <= score <= 1:
        raise CilError(f"{score!r} is not a score. Give a number from 0 to 1.")

    def limited(manifest: Manifest, record: ClassRecord) -> ClassRecord:
        if manifest.settings.task != "segmentation":
            raise CilError(f"{folder.path} classifies whole images, so it has no objects to leave out.")
        return replace(record, min_score=float(score))

    return _change_class(folder, name, "adjust", limited, comment)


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
        objects = current.manifest.objects | {"previous": current.hash}
        manifest = replace(current.manifest.with_changed(changed), objects=objects)
        step = StepRecord(kind=kind, values=(record.value,), tensor_bytes=tensor_bytes, comment=comment)
        manifest = manifest.with_step(step)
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
