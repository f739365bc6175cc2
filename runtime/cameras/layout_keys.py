"""A camera's zones and lines as keys of its file: reading them, and the plain values to write."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from cil.runtime.cameras.yaml_entries import YamlEntry
from cil.runtime.scenes.layout import MAX_COORDINATE, NAME_PATTERN, Layout, Line, Shape, Zone
from cil.runtime.vision.images import MAX_PIXELS

LAYOUT_KEYS = ("zones", "lines", "min_score", "min_area")

ShapeKind = TypeVar("ShapeKind", Zone, Line)


def check_name(entry: YamlEntry) -> None:
    if not re.match(NAME_PATTERN, entry.key):
        raise entry.mistake("A name must be one line of 1 to 100 characters.")


def read_layout(entry: YamlEntry, settings: Mapping[str, YamlEntry]) -> Layout:
    fields: dict[str, Any] = {}
    if "zones" in settings:
        fields["zones"] = [_read_shape(shape, Zone) for shape in settings["zones"].named().values()]
    if "lines" in settings:
        fields["lines"] = [_read_shape(shape, Line) for shape in settings["lines"].named().values()]
    for key, most in (("min_score", 1), ("min_area", MAX_PIXELS)):
        if key in settings:
            fields[key] = settings[key].number(0, most)
    with entry.blamed():
        return msgspec.convert(fields, Layout)


def _read_shape(entry: YamlEntry, kind: type[ShapeKind]) -> ShapeKind:
    check_name(entry)
    if entry.key == "anchor" and entry.is_word:
        raise entry.mistake("anchor belongs inside a shape. Write the shape with `points:`, and put it beside them.")
    settings = {"points": entry} if entry.is_list else entry.settings(("points", "classes", "anchor"), ["points"])
    fields: dict[str, Any] = {"name": entry.key, "points": [_read_point(item) for item in settings["points"].items()]}
    if "classes" in settings:
        fields["classes"] = [item.text() for item in settings["classes"].items()]
    if "anchor" in settings:
        fields["anchor"] = settings["anchor"].choice(("bottom", "centre", "center")).replace("center", "centre")
    with settings["points"].blamed():
        return msgspec.convert(fields, kind)


def _read_point(entry: YamlEntry) -> list[float]:
    if len(entry.items()) != 2:
        raise entry.mistake("Points are pairs of x and y in pixels, such as [[0, 120], [640, 120]].")
    return [number.number(-MAX_COORDINATE, MAX_COORDINATE) for number in entry.items()]


def written(layout: Layout) -> dict[str, Any]:
    """By key, without the defaults."""
    keys = {
        "zones": {zone.name: _written_shape(zone) for zone in layout.zones},
        "lines": {line.name: _written_shape(line) for line in layout.lines},
        "min_score": layout.min_score,
        "min_area": layout.min_area,
    }
    return {key: value for key, value in keys.items() if value}


def _written_shape(shape: Shape) -> dict[str, Any]:
    keys = {
        "points": [list(point) for point in shape.points],
        "classes": list(shape.classes),
        "anchor": shape.anchor if shape.anchor != "bottom" else None,
    }
    return {key: value for key, value in keys.items() if value}
