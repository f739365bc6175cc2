"""Writing drawn zones and lines into the user's file, and leaving the rest of its text as it is."""

import json
import re
import secrets
from collections.abc import Sequence
from pathlib import Path

import yaml

from cil.runtime.cameras.config import find_view, view_of
from cil.runtime.cameras.yaml_entries import Mistake, YamlEntry, parse, read_text
from cil.runtime.errors import CilError
from cil.runtime.files import TEMPORARY_PREFIX, write_through
from cil.runtime.scenes.layout import Layout, Shape


def save_layout(path: Path, camera: str, layout: Layout) -> None:
    """The file is read afresh, so edits made since the start are kept. A zones file need not exist yet."""
    old = text = read_text(path) if path.exists() else ""
    for key in ("zones", "lines"):
        view = find_view(parse(text, path), camera)
        if getattr(view_of(view).layout, key) != getattr(layout, key):
            text = _with_block(text, view, key, getattr(layout, key))
            _check(old, text, view, camera, key, layout)
    if text != old:
        _replace_file(path.resolve(), text.encode())


def _with_block(text: str, view: YamlEntry, key: str, shapes: Sequence[Shape]) -> str:
    lines = text.splitlines()
    first = last = len(lines)
    indent = 0
    if isinstance(view.node, yaml.MappingNode):
        first = last = _lines_up_to_the_end_of(view.node)
        for name, value in view.node.value:
            indent = name.start_mark.column
            if name.value == key:
                first, last = name.start_mark.line, _lines_up_to_the_end_of(value)
    lines[first:last] = [" " * indent + line for line in _block(key, shapes)]
    newline = "\r\n" if "\r\n" in text else "\n"
    return newline.join([*lines, ""])


def _lines_up_to_the_end_of(node: yaml.Node) -> int:
    """A block's own end mark lies past the comments that follow it, and those belong to what comes next."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.line + (node.end_mark.column > 0))


def _block(key: str, shapes: Sequence[Shape]) -> list[str]:
    lines = [f"{key}:"]
    for shape in shapes:
        points = [[int(number) if number.is_integer() else number for number in point] for point in shape.points]
        lines += [f"  {_scalar(shape.name)}:", f"    points: {json.dumps(points)}"]
        if shape.classes:
            lines.append(f"    classes: [{', '.join(map(_scalar, shape.classes))}]")
        if shape.anchor != "bottom":
            lines.append(f"    anchor: {shape.anchor}")
    return lines


def _scalar(text: str) -> str:
    if re.fullmatch(r"\w([\w -]*\w)?", text):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=10**6).strip()


def _check(old: str, new: str, view: YamlEntry, camera: str, key: str, layout: Layout) -> None:
    """Braces and aliases can make an edit by lines go wrong, or reach another camera."""
    try:
        saved = getattr(view_of(find_view(parse(new, view.path), camera)).layout, key)
        sound = saved == getattr(layout, key) and _all_else(old, camera) == _all_else(new, camera)
    except (Mistake, yaml.YAMLError):
        sound = False
    if not sound:
        raise view.mistake(
            f"The {key} cannot be saved here without changing other settings. "
            "Write this camera with one setting a line, and without braces or aliases."
        )


def _all_else(text: str, camera: str) -> object:
    document = yaml.load(text, yaml.BaseLoader) or {}
    cameras = document.get("cameras", {camera: document})
    own = {key: value for key, value in cameras[camera].items() if key not in ("zones", "lines")}
    return cameras | {camera: own}, document.get("mqtt")


def _replace_file(path: Path, data: bytes) -> None:
    """With the old file's permissions from the first byte on, since it may hold passwords."""
    temporary = path.with_name(TEMPORARY_PREFIX + secrets.token_hex(8))
    try:
        try:
            temporary.touch(mode=0o600 if path.exists() else 0o666)
            if path.exists():
                temporary.chmod(path.stat().st_mode)
            write_through(temporary, path, data)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise CilError(f"Cannot write {path}: {error.strerror}. Nothing has changed. Check its folder.") from error
