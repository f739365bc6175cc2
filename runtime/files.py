"""Writing a file whole or not at all, and the per-user cache."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

TEMPORARY_PREFIX = ".cil-tmp-"


def cache_folder() -> Path:
    """Disposable: it holds built engines."""
    return Path(os.environ.get("CIL_CACHE") or user_cache_path("cil")).expanduser()


class WholeFile:
    """A file that is written under a temporary name, and takes the place of `path` only when it is complete.

    As a context manager it commits at the end of the block, and leaves nothing behind if the block fails.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.temporary = path.with_name(TEMPORARY_PREFIX + secrets.token_hex(8))

    def __enter__(self) -> "WholeFile":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self.commit()
        finally:
            self.discard()

    def commit(self) -> None:
        with blaming(self.path):
            self.temporary.replace(self.path)

    def discard(self) -> None:
        with suppress(OSError):
            self.temporary.unlink()


@contextmanager
def blaming(path: object) -> Iterator[None]:
    """Name `path` in an OSError. A full disk names no file, and a temporary one would mean nothing to the user."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_atomically(path: Path, data: bytes) -> None:
    """After a crash or a power cut, `path` holds its old bytes or all of `data`. An OSError means the old bytes."""
    with WholeFile(path) as file, blaming(path):
        _write_to_disk(file.temporary, data)
    sync_folder(path.parent)


def write_through(temporary: Path, path: Path, data: bytes) -> None:
    """Put `data` on the disk as `temporary`, then rename that to `path`."""
    with blaming(path):
        _write_to_disk(temporary, data)
        temporary.replace(path)
    sync_folder(path.parent)


def _write_to_disk(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    """Make a rename last through a power cut. Windows and some network shares cannot, and the rename stands anyway."""
    with suppress(OSError):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
