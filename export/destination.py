"""Where outputs may go."""

from collections.abc import Mapping
from pathlib import Path

from cil.runtime.errors import CilError
from cil.runtime.files import write_together


def refuse_inside(out: Path, folder: Path, what: str) -> None:
    if out.resolve().is_relative_to(folder.expanduser().resolve()):
        raise CilError(f"{out} is in {what} {folder}, which takes no outputs. Give --out a place outside it.")


def refuse_file(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise CilError(f"{out} is a file, and the output is a folder. Give --out a folder.")


def write_folder(out: Path, files: Mapping[str, bytes]) -> None:
    """All of the files or none, so that two steps are never mixed. Other files in the folder stay."""
    write_together({out / name: data for name, data in files.items()})
