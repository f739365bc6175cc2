"""The per-user cache of built engines. An entry proves that it belongs to its key, or it is built again."""

import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from cil.runtime.files import blaming, cache_folder, write_atomically
from cil.runtime.model.folder import OBJECT_NAME, sha256
from cil.runtime.model.manifest import canonical_json

MAX_CACHE_BYTES = 2 * 2**30
SEAL_BYTES = 32
_CLASSLESS = "00000000"  # how the name of an entry begins if no class has left a trace in it

log = logging.getLogger(__name__)


def cached(
    key: Mapping[str, str], build: Callable[[], bytes], *, rebuild: bool = False, classless: bool = False
) -> bytes:
    """`key` holds everything that the result depends on."""
    name = sha256(canonical_json(key))
    path = cache_folder() / "engines" / (_CLASSLESS + name[len(_CLASSLESS) :] if classless else name)
    if not rebuild and (data := _read(path)) is not None:
        return data
    data = build()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _seal(path, data) + data)
        _trim(path.parent)
    except OSError as error:
        log.warning(
            "Cannot keep the engine in %s: %s. Set CIL_CACHE to a writable folder.", path.parent, error.strerror
        )
    return data


def clear_learned_engines() -> None:
    """Delete every entry that may hold a class, of any model or release. Those still needed are built again."""
    for path in (cache_folder() / "engines").glob("*"):
        if OBJECT_NAME.fullmatch(path.name) and not path.name.startswith(_CLASSLESS):
            with blaming(path):
                path.unlink(missing_ok=True)


def _seal(path: Path, data: bytes) -> bytes:
    """It covers the name and not the key, so that the audit can check it."""
    digest = hashlib.sha256(path.name.encode())
    digest.update(data)
    return digest.digest()


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb", buffering=0) as file:
            seal, data = file.read(SEAL_BYTES), file.readall()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # marks it as recently used
    return data if seal == _seal(path, data) else None


def _trim(folder: Path) -> None:
    newest, *older = sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns, reverse=True)
    total = newest.stat().st_size
    for path in older:
        total += path.stat().st_size
        if total > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)
