"""The files of cil's cache, which holds sealed engines and nothing else."""

from pathlib import Path

from cil.runtime.engines.cache import SEAL_BYTES
from cil.runtime.files import cache_folder
from cil.runtime.model.folder import OBJECT_NAME
from cil.runtime.model.signatures import file_hash, is_temporary
from cil.tools.audit.inventory import Inventory
from cil.tools.audit.report import FileRole


def scan_cache() -> Inventory:
    inventory = Inventory(cache_folder())
    engines = inventory.root / "engines"

    def identify(path: Path) -> FileRole:
        if path.parent == engines and is_temporary(path):
            return inventory.leftover(path, "a temporary file", "Delete it: the cache is disposable.")
        if path.parent != engines or not OBJECT_NAME.fullmatch(path.name):
            return inventory.foreign(path)
        with path.open("rb") as file:
            seal = file.read(SEAL_BYTES).hex()
        if seal != file_hash(path, prefix=path.name.encode(), skip=SEAL_BYTES):
            return inventory.foreign(path, "it is a damaged engine, or none")
        return "engine"

    if inventory.root.is_dir():
        inventory.take(identify, engines)
    return inventory
