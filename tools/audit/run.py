"""The audit of a model folder, a store or a pack."""

from contextlib import suppress
from pathlib import Path

from cil.runtime.errors import DamagedModel
from cil.runtime.model.folder import STORE_NAME, ModelFolder, Snapshot, sha256
from cil.runtime.model.history import choices
from cil.runtime.model.pack import is_pack, read_pack
from cil.runtime.model.signatures import picture_kind
from cil.runtime.model.store import MAX_STORE_BYTES, Store, decode_store
from cil.tools.audit.accounting import account, head_tensors
from cil.tools.audit.cache_files import scan_cache
from cil.tools.audit.closeness import closest_pairs
from cil.tools.audit.inventory import printable
from cil.tools.audit.model_files import ModelFiles
from cil.tools.audit.report import Audit, FileEntry, FileRole, Problem, ProblemKind
from cil.tools.audit.verdict import answer, holds_images

ONE_IMAGE = (
    "At least one prototype (a stored average) has only one image behind it. It holds no pixels, but its numbers "
    "describe a part or all of that image. To rule that out, teach a new model with cil learn --min-images 5."
)
ONE_VIEW = (
    "At least one view has only one image behind it. A view is a few hundred numbers that sum up a whole picture, and "
    "holds no pixels. cil learn --min-images sets a floor for views too."
)


def remove_leftovers(path: Path) -> None:
    """Taking the lock is what cleans up. A damaged model is left as it is, for the audit to report."""
    if path.is_dir():
        with suppress(DamagedModel), ModelFolder(path).writing():
            pass


def audit_path(path: Path, *, max_bytes: int | None = None, scan: bool = False) -> Audit:
    """It only reads."""
    audit = Audit(path=printable(path), full_path=printable(path.resolve()))
    if path.is_file():
        _audit_file(audit, path)
    else:
        _audit_folder(audit, ModelFolder(path))
        path /= STORE_NAME
    if max_bytes is not None and audit.store_bytes > max_bytes:
        cause = f"the store has {audit.store_bytes:,} bytes, and --max-bytes is {max_bytes:,}"
        _report(audit, "limit", path, f"{path}: {cause}. Learn with a --budget, or forget a class.")
    if scan:
        cache = scan_cache()
        audit.cache_folder, audit.cache_files = printable(cache.root), cache.files
        audit.problems += cache.problems
    audit.total_bytes = sum(entry.bytes for entry in audit.files)
    audit.notes = [printable(note) for note in audit.notes]
    audit.ok = not audit.problems
    audit.holds_images, audit.answer = holds_images(audit), answer(audit)
    return audit


def _audit_file(audit: Audit, path: Path) -> None:
    role: FileRole = "pack" if is_pack(path) else "store"
    size = path.stat().st_size
    audit.subject = "pack" if role == "pack" else "store file"
    audit.files = [FileEntry(printable(path.name), role, size, picture_kind(path))]
    try:
        if role == "pack":
            pack = read_pack(path)
            audit.head_bytes, audit.head_tensors = len(pack.objects["head"]), head_tensors(pack.objects["head"])
            _audit_store(audit, pack.store, pack.data, path)
        else:
            audit.store_bytes = size
            with path.open("rb") as file:
                data = file.read(MAX_STORE_BYTES + 1)
            _audit_store(audit, decode_store(data, path), data, path)
            audit.notes.append("This is the store alone. Audit the model folder to check the head and all other files.")
    except DamagedModel as error:
        _report(audit, "damaged", path, str(error))


def _audit_folder(audit: Audit, folder: ModelFolder) -> None:
    current: Snapshot | None = None
    if folder.is_empty() and any(choices(folder)):
        audit.notes.append("The model is empty, but keeps earlier steps for undo or redo. To erase them, delete it.")
    elif folder.is_empty() and (folder.history_path.exists() or folder.checkpoint_path.exists()):
        message = f"{folder.path} holds no model, because its first step did not finish. Run that cil learn again."
        _report(audit, "missing", folder.store_path, message)
    else:
        try:
            current = folder.load()
            _audit_store(audit, Store(current.manifest, current.tensors), current.data, folder.store_path)
        except DamagedModel as error:
            _report(audit, "damaged" if folder.exists() else "missing", folder.store_path, str(error))
    if current:
        with suppress(DamagedModel, OSError):  # which the inventory reports
            audit.head_tensors = head_tensors(current.read("head"))
    inventory = ModelFiles(folder, current).check()
    sizes = {entry.role: entry.bytes for entry in inventory.files}
    audit.store_bytes = len(current.data) if current else sizes.get("store", 0)
    audit.head_bytes, audit.files = sizes.get("head"), inventory.files
    audit.problems += inventory.problems
    audit.notes += inventory.notes


def _audit_store(audit: Audit, store: Store, data: bytes, path: Path) -> None:
    audit.model_hash, audit.store_bytes = sha256(data), len(data)
    account(audit, store, data)
    audit.closest = closest_pairs(store)
    logged, held = store.manifest.steps[-1].tensor_bytes, audit.store_bytes - audit.header_bytes
    if logged != held:
        cause = f"its tensors take {held:,} bytes, and its log says {logged:,}"
        _report(audit, "damaged", path, f"{path} was edited: {cause}. Restore it from a copy.")
    least = store.manifest.settings.min_images
    if audit.fewest_images == 1:
        audit.notes.append(ONE_IMAGE)
    if any(group.name == "scene" and group.fewest_images == 1 for group in audit.groups):
        audit.notes.append(ONE_VIEW)
    if audit.fewest_images is not None and audit.fewest_images < least and least > 1:
        cause = f"a prototype has {audit.fewest_images} images behind it, and the model's minimum is {least}"
        _report(audit, "limit", path, f"{path}: {cause}. Undo the step that made it, or learn more images.")


def _report(audit: Audit, kind: ProblemKind, path: Path, message: str) -> None:
    audit.problems.append(Problem(kind, printable(path), printable(message)))
