"""Writing files whole or not at all, and the per-user cache."""

import errno
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from cil.runtime.errors import CilError

TEMPORARY_PREFIX = ".cil-tmp-"


def cache_folder() -> Path:
    """Disposable: it holds built engines."""
    return Path(os.environ.get("CIL_CACHE") or user_cache_path("cil")).expanduser()


class WholeFiles:
    """Files that are written under temporary names, and take their places only when all of them are complete.

    A `with` block commits at its end. If it fails, the old files stay, and the folders that it made are removed.
    An OSError names the file that was meant.
    """

    def __init__(self) -> None:
        self._temporaries: dict[Path, Path] = {}
        self._made_folders: list[Path] = []

    def __enter__(self) -> "WholeFiles":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self.commit()
        finally:
            self.discard()

    def temporary_for(self, path: Path) -> Path:
        """Where to write the content of `path`."""
        if path not in self._temporaries:
            if path.exists() and not path.is_file():  # a rename would replace even a device such as /dev/null
                raise OSError(errno.EEXIST, "It exists, and is not an ordinary file", str(path))
            if missing := [folder for folder in reversed(path.parents) if not folder.exists()]:
                self._made_folders += missing
                make_folder(path.parent)
            self._temporaries[path] = path.with_name(TEMPORARY_PREFIX + secrets.token_hex(8))
        return self._temporaries[path]

    def append(self, path: Path, data: bytes, *, sync: bool = False) -> None:
        """Add to the content of `path`. With `sync`, wait until it is on the disk."""
        with blaming(path):
            _write(self.temporary_for(path), "ab", data, sync=sync)

    def commit(self) -> None:
        for path, temporary in self._temporaries.items():
            with blaming(path):
                temporary.replace(path)
        self._temporaries, self._made_folders = {}, []

    def discard(self) -> None:
        for temporary in self._temporaries.values():
            with suppress(OSError):
                temporary.unlink()
        for folder in reversed(self._made_folders):
            with suppress(OSError):
                folder.rmdir()
        self._temporaries, self._made_folders = {}, []


@contextmanager
def blaming(path: object) -> Iterator[None]:
    """Name `path` in an OSError. A full disk names no file, and a temporary one would mean nothing to the user."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_together(contents: Mapping[Path, bytes], *, sync: bool = True) -> None:
    """A full disk leaves every old file as it was. Without `sync`, a power cut may still leave an empty one."""
    with WholeFiles() as files:
        for path, data in contents.items():
            files.append(path, data, sync=sync)
    for folder in {path.parent for path in contents if sync}:
        sync_folder(folder)


def write_atomically(path: Path, data: bytes) -> None:
    """After a crash or a power cut, `path` holds its old bytes or all of `data`. An OSError means the old bytes."""
    write_together({path: data})


def write_through(temporary: Path, path: Path, data: bytes) -> None:
    """Put `data` on the disk as `temporary`, then rename that to `path`."""
    with blaming(path):
        _write(temporary, "wb", data, sync=True)
        temporary.replace(path)
    sync_folder(path.parent)


def _write(path: Path, mode: str, data: bytes, *, sync: bool) -> None:
    with path.open(mode) as file:
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def make_folder(path: Path) -> None:
    refuse_dangling_link(path)
    path.mkdir(parents=True, exist_ok=True)


def refuse_dangling_link(path: Path) -> None:
    """The system would only say that the path is missing, or that it exists."""
    for part in (path, *path.parents):
        if part.is_symlink() and not part.exists():
            raise CilError(
                f"{part} is a link to {part.readlink()}, which does not exist. "
                "Mount or restore what it points to, or remove the link."
            )


def sync_folder(path: Path) -> None:
    """Make a rename last through a power cut. Windows and some network shares cannot, and the rename stands anyway."""
    with suppress(OSError):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
