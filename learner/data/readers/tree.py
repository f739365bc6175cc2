"""The files of a folder or of a zip, behind one interface. Nothing is extracted, and nothing is written."""

import os
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cil.runtime.errors import CilError
from cil.runtime.inputs import is_clutter
from cil.runtime.vision.images import IMAGE_SUFFIXES

MAX_FILE_BYTES = 512 * 2**20
MAX_TEXT_BYTES = 64 * 2**20
MAX_JSON_BYTES = 2**30
MAX_LIST_BYTES = 2**20
_UTF8_FLAG = 0x800


def fold(text: str) -> str:
    """File names are matched as Windows and macOS match them."""
    return unicodedata.normalize("NFC", text).casefold()


def _is_clutter(name: str) -> bool:
    return is_clutter(name) or name.startswith("~$")  # a spreadsheet's lock file


@dataclass(frozen=True)
class _Folder:
    path: Path

    def names(self) -> Iterator[str]:
        pending = [("", self.path.resolve(), frozenset[Path]())]
        while pending:
            prefix, folder, above = pending.pop()
            if folder in above:  # a link back to a folder that holds it
                continue
            with os.scandir(folder) as entries:
                for entry in (entry for entry in entries if not _is_clutter(entry.name)):
                    if entry.is_dir():
                        inner = Path(entry.path).resolve() if entry.is_symlink() else folder / entry.name
                        pending.append((f"{prefix}{entry.name}/", inner, above | {folder}))
                    else:
                        yield prefix + entry.name

    def size(self, name: str) -> int:
        status = (self.path / name).stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError("it is not a regular file")
        return status.st_size

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()


class _Zip:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._archives = {os.getpid(): zipfile.ZipFile(path)}
        self._members = {_member_name(info): info for info in self._archives[os.getpid()].infolist()}

    def names(self) -> Iterator[str]:
        return (name for name in self._members if name and not any(map(_is_clutter, name.split("/"))))

    def size(self, name: str) -> int:
        return self._members[name].file_size

    def read(self, name: str) -> bytes:
        if os.getpid() not in self._archives:  # a forked worker must not share its parent's file position
            self._archives[os.getpid()] = zipfile.ZipFile(self.path)
        info = self._members[name]
        if info.flag_bits & 1:
            raise OSError("it is locked with a password")
        # The other methods inflate without bound, whatever size the entry declares.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise OSError("it is compressed with a method other than Deflate")
        with self._archives[os.getpid()].open(info) as member:
            return member.read(info.file_size + 1)


def _member_name(info: zipfile.ZipInfo) -> str:
    """Empty for a folder."""
    name = info.filename
    if not info.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):  # macOS writes UTF-8 names and leaves the flag unset
            name = name.encode("cp437").decode()
    parts = name.replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".")) if parts[-1] else ""


@dataclass(frozen=True, slots=True, eq=False)
class File:
    source: _Folder | _Zip
    path: str  # within the source
    folders: tuple[str, ...]  # from the top of the tree
    stem: str
    suffix: str  # in lower case, with its dot

    def __str__(self) -> str:
        return f"{self.source.path}{os.sep}{self.path}"

    @property
    def name(self) -> str:
        """Folded, for matching."""
        return fold(self.stem) + self.suffix

    def read(self, limit: int = MAX_FILE_BYTES) -> bytes:
        try:
            if self.source.size(self.path) > limit:
                raise CilError(f"{self} is larger than the limit of {limit // 2**20:,} MiB. Shrink or split the file.")
            return self.source.read(self.path)
        except (OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise CilError(f"{self} cannot be read: {cause}. Replace or remove the file.") from error

    def text(self, limit: int = MAX_TEXT_BYTES) -> str:
        try:
            return self.read(limit).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise CilError(f"{self} is not UTF-8 text (see byte {error.start:,}). Save it as UTF-8.") from error

    def lines(self, limit: int = MAX_TEXT_BYTES) -> list[str]:
        """Without blank lines, comments and the spaces around each."""
        stripped = (line.strip() for line in self.text(limit).splitlines())
        return [line for line in stripped if line and not line.startswith("# ") and line != "#"]


class Tree:
    """Every file under one path, in a fixed order, without hidden files and what file managers leave behind."""

    def __init__(self, path: Path) -> None:
        self.path = path
        source, names = _list(path)
        tops = {name.partition("/")[0] for name in names}
        # A zip made of one folder stands for that folder.
        wrapped = isinstance(source, _Zip) and len(tops) == 1 and all("/" in name for name in names)
        self.title = tops.pop() if wrapped else path.stem if isinstance(source, _Zip) else path.resolve().name
        self.wrapped = wrapped
        folders = cache(lambda parent: tuple(parent.split("/")[wrapped:]) if parent else ())  # shared by its files
        self.files: list[File] = []
        for name in names:
            parent, _, base = name.rpartition("/")
            stem, dot, suffix = base.rpartition(".") if "." in base else (base, "", "")
            self.files.append(File(source, name, folders(parent), stem, dot + suffix.lower()))
        self.images = self.with_suffix(*IMAGE_SUFFIXES)

    def __str__(self) -> str:
        return str(self.path)

    def with_suffix(self, *suffixes: str) -> list[File]:
        return [file for file in self.files if file.suffix in suffixes]


def _list(path: Path) -> tuple[_Folder | _Zip, list[str]]:
    try:
        if not path.exists():
            raise CilError(f"{path} does not exist. Give a folder of images, or a zip of one.")
        if not path.is_dir() and not (path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path))):
            raise CilError(f"{path} is neither a folder nor a zip. Give the folder that holds images and labels.")
        source = _Folder(path) if path.is_dir() else _Zip(path)
        return source, sorted(source.names())
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise CilError(f"{path} is a damaged zip: {error}. Download or pack it again.") from error
    except OSError as error:
        raise CilError(f"{error.filename or path} cannot be read: {error.strerror}. Check its permissions.") from error
