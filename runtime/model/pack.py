"""A pack: one committed step as one file, to carry to another device. See docs/development/format.md.

It is a list of lengths, the store, and the objects. The store has its own checksum and names each object by its hash,
so every byte is checked.
"""

import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec.structs import replace

from cil.runtime.errors import CilError, DamagedModel
from cil.runtime.files import write_atomically
from cil.runtime.model.folder import ModelFolder, Snapshot, sha256
from cil.runtime.model.manifest import ClassRecord, Manifest, Role, StepRecord
from cil.runtime.model.store import MAX_STORE_BYTES, Fault, Store, decode_store
from cil.runtime.model.timeline import steps_beyond

MAGIC = b"CILPACK1"
ROLES: tuple[Role, ...] = ("backbone", "head", "weights")
HEADER = struct.Struct("<8s4Q")  # magic, then the lengths of the store and of ROLES; 0 means left out
MAX_OBJECT_BYTES = 2**31  # the most that an ONNX file can hold

Effect = Literal["installed", "repaired", "none"]


@dataclass(frozen=True)
class Pack:
    data: bytes  # the store file
    store: Store
    objects: dict[Role, bytes]


def is_pack(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def write_pack(step: Snapshot, out: Path, *, backbone: bool = True) -> int:
    """Returns the file's size. The undo history stays behind."""
    if out.resolve().is_relative_to(step.folder.path.resolve()):
        raise CilError(f"{out} is inside the model folder, which must hold the model alone. Give --out another place.")
    if out.exists() and not (out.is_file() and (out.stat().st_size == 0 or is_pack(out))):
        raise CilError(f"{out} exists and is not a pack, so it is left alone. Give --out the name of a new file.")
    carried = step.manifest.objects.keys() - (set() if backbone else {"backbone"})
    parts = [step.data, *(step.read(role) if role in carried else b"" for role in ROLES)]
    data = b"".join([HEADER.pack(MAGIC, *map(len, parts)), *parts])
    write_atomically(out, data)
    return len(data)


def lone_prototypes(step: Snapshot) -> list[str]:
    """What has a prototype with one image behind it, of which such numbers can tell something."""
    tensors = step.tensors
    classes = np.unique(tensors["rows/class"][tensors["rows/images"] == 1])
    good_parts = ["the good parts"] * (1 in tensors.get("good/images", ()))
    return [*(repr(step.manifest.names[value]) for value in classes), *good_parts]


def read_pack(path: Path) -> Pack:
    """Open and verify a pack, or raise DamagedModel with the cause."""
    if not path.is_file():
        raise CilError(f"{path} is not a file. Name a file that was written by: cil pack --out FILE")
    try:
        return _parse(path)
    except Fault as fault:
        raise DamagedModel(
            f"{path} is damaged or is not a cil pack: {fault}. Copy it again, or write it again with cil pack."
        ) from fault


def _parse(path: Path) -> Pack:
    with path.open("rb") as file:
        header = file.read(HEADER.size)
        if len(header) < HEADER.size or not header.startswith(MAGIC):
            raise Fault(f"it does not start with a whole {MAGIC.decode()} header")
        _, store_bytes, *lengths = HEADER.unpack(header)
        stated, actual = HEADER.size + store_bytes + sum(lengths), os.fstat(file.fileno()).st_size
        if stated != actual:
            raise Fault(f"it has {actual:,} bytes, and its header says {stated:,}")
        if store_bytes > MAX_STORE_BYTES or max(lengths) > MAX_OBJECT_BYTES:
            raise Fault("one of its parts is larger than the limit")
        data = file.read(store_bytes)
        try:
            store = decode_store(data, path)
        except DamagedModel as error:
            raise Fault(f"in its store, {error.__cause__}") from error
        objects = {role: file.read(length) for role, length in zip(ROLES, lengths, strict=True) if length}
    for role in ROLES:
        found = sha256(objects[role]) if role in objects else None
        if found != store.manifest.objects.get(role) and (role, found) != ("backbone", None):
            raise Fault(f"its {role} is not the one that its store names")
    return Pack(data, store, objects)


def install(path: Path, folder: ModelFolder, *, force: bool = False) -> tuple[Snapshot, Effect]:
    """Commit the step in a pack. If that is the model's step already, mend its missing or damaged objects.

    With `force`, it replaces a model that it does not continue, or one whose store is damaged or lost.
    """
    pack = read_pack(path)
    manifest = pack.store.manifest
    with folder.writing(repair=True) as writer:
        current = _current(folder, force=force)
        if current and not (force or _same_step(current, pack.store)):
            _check_continues(path, manifest, current)
        if "backbone" not in pack.objects:
            _check_backbone(path, manifest, folder)
        if current and current.data == pack.data:
            for data in pack.objects.values():
                writer.add_object(data)
            return current, "repaired" if writer.written else "none"
        # A class that the sender forgot must not live on in the receiver's undo history.
        forgets = current and any(step.kind == "forget" for step in steps_beyond(manifest, current.manifest))
        return writer.replace_store(pack.data, pack.objects.values(), keep_history=not forgets), "installed"


def _current(folder: ModelFolder, *, force: bool) -> Snapshot | None:
    try:
        return folder.current()
    except DamagedModel as error:
        if force:
            return None
        raise DamagedModel(f"{error} Or add --force, to put the pack's model in its place.") from error


def _same_step(current: Snapshot, store: Store) -> bool:
    """Equal in all but dates, comments and the undo link of an earlier format."""
    ours, theirs = current.manifest, store.manifest
    return (
        not steps_beyond(ours, theirs) + steps_beyond(theirs, ours)
        and replace(theirs, steps=ours.steps, objects=ours.objects, checksum=ours.checksum) == ours
        and all(theirs.objects.get(role) == ours.objects.get(role) for role in ROLES)
        and store.tensors.keys() == current.tensors.keys()
        and all(np.array_equal(tensor, store.tensors[name]) for name, tensor in current.tensors.items())
    )


def _check_continues(path: Path, new: Manifest, current: Snapshot) -> None:
    old = current.manifest
    own, unseen = steps_beyond(old, new), steps_beyond(new, old)
    alike = len({(m.settings.task, m.settings.method, m.settings.backbone, m.settings.size) for m in (new, old)}) == 1
    if alike and own and _was_merged(own, unseen):
        if (cause := _change_left_behind(own, old, new)) is None:
            return
    elif not alike or own == old.steps:
        cause = "it comes from another model"
    elif own and not unseen:
        cause = f"it holds step {len(new.steps)}, and the model is already at step {len(old.steps)}"
    elif own or not unseen:
        cause = "the model has a step of its own that the pack lacks (cil merge combines two models)"
    else:
        return
    raise CilError(f"{path} does not continue {current.folder.path}: {cause}. To replace the model, add --force.")


def _was_merged(own: Sequence[StepRecord], unseen: Sequence[StepRecord]) -> bool:
    """Whether the pack's model took in all that the receiver learned after they parted."""
    theirs = {digest for step in unseen for digest in (step.digest, *step.merged)}
    ours = {digest for step in own for digest in (step.digest, *step.merged) if digest}
    return any(step.kind == "merge" for step in unseen) and ours <= theirs


def _change_left_behind(own: Sequence[StepRecord], old: Manifest, new: Manifest) -> str | None:
    """A merge carries what was learned, and may not carry a change that took no images."""

    def choices(record: ClassRecord) -> tuple[object, ...]:
        return record.name, record.sensitivity, record.countable, record.min_score

    kept, classes = set(map(choices, new.classes)), {record.value: record for record in old.classes}
    for step in own:
        changed = [classes[value] for value in step.values if value in classes]
        if step.kind == "forget":
            return "the model forgot a class, which the pack may still hold"
        if step.kind == "adjust" and not step.values and old.settings != new.settings:
            return "the model's settings were adjusted here, and the pack has others"
        if step.kind in ("rename", "adjust") and (lost := [item.name for item in changed if choices(item) not in kept]):
            return f"{lost[0]!r} was renamed or adjusted here, and not in the pack"
    return None


def _check_backbone(path: Path, manifest: Manifest, folder: ModelFolder) -> None:
    try:
        folder.read_object(manifest.objects["backbone"])
    except DamagedModel as error:
        raise CilError(
            f"{path} leaves out its backbone, and {folder.path} has no intact copy of it. "
            "Pack the step again without --no-backbone."
        ) from error
