"""Every file under a folder: what it is, and whether its bytes are those that cil wrote. A name proves nothing."""

import stat
from collections.abc import Callable
from pathlib import Path

from cil.runtime.model.folder import DRIVE_FOLDERS
from cil.runtime.model.signatures import picture_kind
from cil.tools.audit.report import FileEntry, FileRole, Problem, ProblemKind


class Inventory:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: list[FileEntry] = []
        self.problems: list[Problem] = []
        self.notes: list[str] = []

    def report(self, kind: ProblemKind, path: Path, message: str) -> None:
        self.problems.append(Problem(kind, printable(path), printable(message)))

    def foreign(self, path: Path, cause: str = "cil did not write it") -> FileRole:
        cause = {"image": "it is an image", "video": "it is a video", None: cause}[picture_kind(path)]
        self.report("foreign", path, f"{path} does not belong here: {cause}. Move it away or delete it.")
        return "foreign"

    def leftover(self, path: Path, what: str, remedy: str) -> FileRole:
        self.report(
            "leftover", path, f"{path} is {what}, as a command leaves when it is killed or still running. {remedy}"
        )
        return "leftover"

    def take(self, identify: Callable[[Path], FileRole], own_folder: Path) -> None:
        """`identify` sees each regular file. Links are never followed, and pipes and devices never opened."""
        pending = [self.root]
        while pending:
            path = pending.pop()
            try:
                status = path.stat() if path == self.root else path.lstat()
                if stat.S_ISDIR(status.st_mode):
                    inside = sorted(path.iterdir(), reverse=True)
                    pending += inside
                    if not inside and path not in (self.root, own_folder) and not self._of_the_drive(path):
                        self.foreign(path, "cil did not make this folder")
                elif stat.S_ISREG(status.st_mode):
                    self._add(path, status.st_size, identify)
                else:
                    self._list(path, self.foreign(path, "it is a link or a special file"), 0)
            except FileNotFoundError:
                continue  # a running command removed it
            except OSError as error:
                self._unreadable(path, error)

    def _add(self, path: Path, size: int, identify: Callable[[Path], FileRole]) -> None:
        try:
            role = identify(path)
        except PermissionError as error:
            self._unreadable(path, error)
            role = "unverified"
        self._list(path, role, size)

    def _list(self, path: Path, role: FileRole, size: int) -> None:
        listed = printable(path.relative_to(self.root).as_posix())
        self.files.append(FileEntry(listed, role, size, picture_kind(path)))

    def _of_the_drive(self, path: Path) -> bool:
        return path.parent == self.root and path.name in DRIVE_FOLDERS

    def _unreadable(self, path: Path, error: OSError) -> None:
        self.report("damaged", path, f"{path} cannot be read: {error.strerror}. Audit as a user who may read it.")


def printable(text: object) -> str:
    """File names may hold control characters, or bytes that are no text."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))
