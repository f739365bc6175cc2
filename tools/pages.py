"""Reports as single HTML files that load nothing and run nothing, and where they may be written."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from cil.runtime.errors import CilError
from cil.runtime.files import cache_folder, write_atomically
from cil.runtime.model.folder import ModelFolder

_TITLE_WITHIN = 2000  # bytes


def check_destination(out: Path, title: str) -> None:
    """A page replaces only one of its own kind, whose title starts with `title`."""
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise CilError(f"--html {out} does not name a page. Give a file's name that ends in .html.")
    for folder in (*out.resolve().parents, *out.parent.resolve().joinpath(out.name).parents):
        if _is_a_model(ModelFolder(folder)) or folder == cache_folder().resolve():
            raise CilError(f"--html {out} lies in {folder}, which cil keeps free of pages. Give --html another place.")
    if out.exists() and not (out.is_file() and _is_empty_or_titled(out, title)):
        raise CilError(f"{out} exists and is not a report of this command, so it is left alone. Give another name.")


def _is_a_model(folder: ModelFolder) -> bool:
    return folder.objects_path.is_dir() and (folder.exists() or bool(folder.objects()))


def _is_empty_or_titled(path: Path, title: str) -> bool:
    with path.open("rb") as file:
        start = file.read(_TITLE_WITHIN)
    return not start or f"<title>{title}".encode() in start


def render(package: str, **values: object) -> str:
    """The package's page.html. Every value is escaped."""
    environment = Environment(
        loader=PackageLoader(package, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(values)


def write_page(out: Path, text: str) -> None:
    write_atomically(out, text.encode(errors="replace"))  # a file's name need not be valid text
