"""Writing a camera's layout into the user's file.

ruamel writes only the settings that differ. Given the whole file, it would indent every line anew, and lose the
comments that follow a replaced setting.
"""

import io
import secrets
import textwrap
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from cil.runtime.cameras.config import find_view, read_camera_view, view_of
from cil.runtime.cameras.layout_keys import LAYOUT_KEYS, written
from cil.runtime.cameras.yaml_entries import YamlEntry, parse, read_text, yaml_as_typed
from cil.runtime.errors import CilError, remedy_for
from cil.runtime.files import TEMPORARY_PREFIX, make_folder, write_through
from cil.runtime.scenes.layout import Layout


class ChangedMeanwhile(CilError):
    """The file holds another layout than the one that was edited."""


class Unwritable(CilError):
    """The disk refuses the file."""


def layout_in(path: Path, camera: str) -> Layout:
    return read_camera_view(path, camera).layout if path.exists() else Layout()


def save_layout(path: Path, camera: str, layout: Layout) -> None:
    """The file is read afresh, so edits of its other settings are kept. A zones file need not exist yet."""
    old = text = read_text(path) if path.exists() else ""
    view = find_view(parse(old, path), camera)
    before, wanted = written(view_of(view).layout), written(layout)
    if not (keys := [key for key in LAYOUT_KEYS if before.get(key) != wanted.get(key)]):
        return
    # Braces and aliases can make an edit by lines go wrong, or reach another camera.
    try:
        for key in keys:
            text = _with_setting(text, find_view(parse(text, path), camera), key, wanted.get(key, ""))
        root = parse(text, path)
        sound = written(view_of(find_view(root, camera)).layout) == wanted
        sound = sound and _all_else(root, camera) == _all_else(parse(old, path), camera)
    except CilError:
        sound = False
    if not sound:
        raise view.mistake(
            f"The {keys[0]} cannot be saved here without changing other settings. "
            "Write this camera with one setting a line, and without braces or aliases."
        )
    _replace_file(path.resolve(), text.encode())


def _with_setting(text: str, view: YamlEntry, key: str, value: object) -> str:
    lines = text.splitlines()
    places = {} if view.is_empty else view.value.lc.data or {}  # by key: its line and column first
    first = end = len(lines)
    indent = 0
    if places:
        row, indent = (places.get(key) or max(places.values()))[:2]
        end = _end_of_setting(lines, row, indent)
        first = row if key in places else end
    block = io.StringIO()
    yaml_as_typed().dump({key: _as_words(value)}, block)
    lines[first:end] = textwrap.indent(block.getvalue(), " " * indent).splitlines()
    return ("\r\n" if "\r\n" in text else "\n").join([*lines, ""])


def _end_of_setting(lines: list[str], row: int, indent: int) -> int:
    """The comments after its last line belong to what comes next."""
    end = row + 1
    for number, line in enumerate(lines[end:], end + 1):
        if (content := line.lstrip()) and not content.startswith("#"):
            depth = len(line) - len(content) + content.startswith(("- ", "]", "}"))  # these may stand under their key
            if depth <= indent:
                break
            end = number
    return end


def _as_words(value: Any) -> Any:
    """Lists of numbers or names go on one line."""
    if isinstance(value, dict):
        return {_as_words(key): _as_words(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = CommentedSeq(map(_as_words, value))
        if not any(isinstance(item, dict) for item in items):
            items.fa.set_flow_style()
        return items
    if isinstance(value, str):
        plain = all(letter.isalnum() or letter in " _-" for letter in value) and value.lower() != "null"
        return value if plain else DoubleQuotedScalarString(value)
    return str(value).lower().removesuffix(".0")


def _all_else(root: YamlEntry, camera: str) -> object:
    settings = {key: entry.value for key, entry in root.named().items() if key not in LAYOUT_KEYS}
    if "cameras" in settings:
        cameras = {name: dict(entry.value) for name, entry in root.named()["cameras"].named().items()}
        cameras[camera] = {key: value for key, value in cameras[camera].items() if key not in LAYOUT_KEYS}
        settings["cameras"] = cameras
    return settings


def _replace_file(path: Path, data: bytes) -> None:
    """With the old file's permissions from the first byte on, since it may hold passwords."""
    temporary = path.with_name(TEMPORARY_PREFIX + secrets.token_hex(8))
    try:
        make_folder(path.parent)
        try:
            temporary.touch(mode=0o600 if path.exists() else 0o666)
            if path.exists():
                temporary.chmod(path.stat().st_mode)
            write_through(temporary, path, data)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise Unwritable(f"Cannot write {path}: {error.strerror}. Nothing has changed. {remedy_for(error)}") from error
