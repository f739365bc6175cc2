"""A pack: one committed step as one file, to carry to another device. See docs/format.md.

It is a list of lengths, the store, and the objects. The store has its own checksum and names each object by its hash,
so every byte is checked.
"""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec.structs import replace

from cil.runtime.errors import CilError, DamagedModel
from cil.runtime.files import write_atomically
from cil.runtime.model.folder import ModelFolder, Snapshot, sha256
from cil.runtime.model.manifest import Manifest, Role
from cil.runtime.model.store import MAX_STORE_BYTES, Fault, Store, decode_store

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


def install(path: Path, folder: ModelFolder, *, force: bool = False) -> tuple[Snapshot, bool]:
    """As `install_pack`, but returns whether the folder changed."""
    step, effect = install_pack(path, folder, force=force)
    return step, effect != "none"


def install_pack(path: Path, folder: ModelFolder, *, force: bool = False) -> tuple[Snapshot, Effect]:
    """Commit the step in a pack. If that is the model's step already, mend its missing or damaged objects.

    With `force`, it replaces a model that it does not continue, or one whose store is damaged or lost.
    """
    pack = read_pack(path)
    manifest = pack.store.manifest
    with folder.writing(repair=True) as writer:
        current = _current(folder, force=force)
        installed = current is not None and _same_step(current, pack.store)
        if current and not (installed or force):
            _check_continues(path, manifest, current)
        if "backbone" not in pack.objects:
            _check_backbone(path, manifest, folder)
        for data in pack.objects.values():
            writer.add_object(data)
        if current and installed:
            return current, "repaired" if writer.written else "none"
        if current is None or _forgets(manifest, current.manifest):
            return writer.replace_store(pack.data), "installed"
        if manifest.objects.get("previous") == current.hash:
            writer.add_object(current.data)
            return writer.replace_store(pack.data), "installed"
        # This folder skipped steps, and its undo must lead back to the one that it had.
        return writer.commit(pack.store, {}), "installed"


def _current(folder: ModelFolder, *, force: bool) -> Snapshot | None:
    try:
        return folder.load() if folder.exists() or folder.has_lost_its_store() else None
    except DamagedModel as error:
        if force:
            return None
        raise DamagedModel(f"{error} Or add --force, to put the pack's model in its place.") from error


def _same_step(current: Snapshot, store: Store) -> bool:
    """Equal in all but the undo history, which belongs to each folder."""
    ours = current.manifest
    theirs = replace(store.manifest, objects=ours.objects, checksum=ours.checksum)
    return (
        theirs == ours
        and all(store.manifest.objects.get(role) == ours.objects.get(role) for role in ROLES)
        and all(np.array_equal(tensor, store.tensors[name]) for name, tensor in current.tensors.items())
    )


def _shared_steps(first: Manifest, second: Manifest) -> int:
    return sum(a.link == b.link for a, b in zip(first.steps, second.steps, strict=False))


def _forgets(new: Manifest, old: Manifest) -> bool:
    """A class that the sender forgot must not live on in the receiver's undo history."""
    unseen = new.steps[_shared_steps(new, old) :]
    return any(step.kind == "forget" for step in unseen)


def _check_continues(path: Path, new: Manifest, current: Snapshot) -> None:
    old = current.manifest
    shared = _shared_steps(new, old)
    kinds = {(m.settings.task, m.settings.method, m.settings.backbone, m.settings.size) for m in (new, old)}
    if shared == 0 or len(kinds) > 1:
        cause = "it comes from another model"
    elif shared == len(new.steps) < len(old.steps):
        cause = f"it holds step {shared}, and the model is already at step {len(old.steps)}"
    elif shared < len(old.steps) or shared == len(new.steps):
        cause = "the model has a step of its own that the pack lacks (cil merge combines two models)"
    else:
        return
    raise CilError(f"{path} does not continue {current.folder.path}: {cause}. To replace the model, add --force.")


def _check_backbone(path: Path, manifest: Manifest, folder: ModelFolder) -> None:
    try:
        folder.read_object(manifest.objects["backbone"])
    except DamagedModel as error:
        raise CilError(
            f"{path} leaves out its backbone, and {folder.path} has no intact copy of it. "
            "Pack the step again without --no-backbone."
        ) from error
