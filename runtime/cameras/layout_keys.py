"""A camera's zones, lines, rules and scale as keys of its file: reading them, and the plain values to write."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from cil.runtime.cameras.yaml_entries import YamlEntry
from cil.runtime.scenes.layout import AREA_LIMITS, LENGTH_LIMITS, MAX_LIMIT, Layout, Rule, Scale
from cil.runtime.scenes.shapes import MAX_COORDINATE, NAME_PATTERN, Line, Shape, Zone
from cil.runtime.vision.images import MAX_PIXELS

LAYOUT_KEYS = ("frame", "zones", "lines", "scale", "rules", "min_score", "min_area")
_SIZE_KEYS, _COUNT_KEYS = (*LENGTH_LIMITS, *AREA_LIMITS), ("more_than", "fewer_than")
_RULE_KEYS = ("classes", "unfamiliarity", "zone", *_SIZE_KEYS, *_COUNT_KEYS, "allow")
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*(mm|px)(\^?2|²)?", re.IGNORECASE)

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
    if "rules" in settings:
        fields["rules"] = [_read_rule(rule) for rule in settings["rules"].named().values()]
    if "scale" in settings:
        fields["scale"] = _read_scale(settings["scale"])
    if "frame" in settings:
        fields["frame"] = _read_frame(settings["frame"])
    for key, most in (("min_score", 1), ("min_area", MAX_PIXELS)):
        if key in settings:
            fields[key] = settings[key].number(0, most)
    with entry.blamed():
        return msgspec.convert(fields, Layout)


def _read_shape(entry: YamlEntry, kind: type[ShapeKind]) -> ShapeKind:
    check_name(entry)
    if entry.key in ("anchor", "trigger") and entry.is_word:
        raise entry.mistake(
            f"{entry.key} belongs inside a shape. Write the shape with `points:`, and put it beside them."
        )
    keys = ("points", "classes", "anchor", *["trigger"] * (kind is Zone))
    settings = {"points": entry} if entry.is_list else entry.settings(keys, ["points"])
    fields: dict[str, Any] = {"name": entry.key, "points": [_read_point(item) for item in settings["points"].items()]}
    if "classes" in settings:
        fields["classes"] = [item.text() for item in settings["classes"].items()]
    if "anchor" in settings:
        fields["anchor"] = settings["anchor"].choice(("bottom", "centre", "center")).replace("center", "centre")
    if "trigger" in settings:
        fields["trigger"] = settings["trigger"].flag()
    with settings["points"].blamed():
        return msgspec.convert(fields, kind)


def _read_point(entry: YamlEntry) -> list[float]:
    if len(entry.items()) != 2:
        raise entry.mistake("Points are pairs of x and y in pixels, such as [[0, 120], [640, 120]].")
    return [number.number(-MAX_COORDINATE, MAX_COORDINATE) for number in entry.items()]


def _read_frame(entry: YamlEntry) -> list[int]:
    if not (sides := re.fullmatch(r"(\d{1,5})\s*[,x×]\s*(\d{1,5})", ",".join(item.text() for item in entry.items()))):
        raise entry.mistake("frame is the width and height that the points were drawn on, such as [1280, 720].")
    return [int(side) for side in sides.groups()]


def _read_scale(entry: YamlEntry) -> Scale:
    settings = entry.settings(("points", "mm"), required=("points", "mm"))
    points = [_read_point(item) for item in settings["points"].items()]
    with entry.blamed():
        return msgspec.convert({"points": points, "mm": settings["mm"].number(0, MAX_LIMIT)}, Scale)


def _read_rule(entry: YamlEntry) -> Rule:
    check_name(entry)
    settings, units = entry.settings(_RULE_KEYS), set()
    fields: dict[str, Any] = {"name": entry.key}
    for key, setting in settings.items():
        if key in _SIZE_KEYS:
            fields[key], fields["unit"] = _read_size(setting)
            units.add(fields["unit"])
        elif key in _COUNT_KEYS:
            fields[key] = int(setting.number(0, MAX_LIMIT, whole=True))
        elif key == "classes":
            fields[key] = [item.text() for item in setting.items()]
        elif key == "unfamiliarity":
            fields[key] = setting.number(0, MAX_LIMIT)
        else:
            fields[key] = setting.flag() if key == "allow" else setting.text().strip()
    if len(units) > 1:
        raise entry.mistake(f"{entry.key} has sizes in both mm and px. Use one of them.")
    with entry.blamed():
        return msgspec.convert(fields, Rule)


def _read_size(entry: YamlEntry) -> tuple[float, str]:
    size, square = _SIZE.fullmatch(entry.text().strip()), "2" * (entry.key in AREA_LIMITS)
    if not size or (size[4] and not square):
        raise entry.mistake(f"{entry.key} needs a number and its unit, such as `1.5 mm{square}` or `40 px`.")
    return float(size[1] + (size[2] or "")), size[3].lower()


def written(layout: Layout) -> dict[str, Any]:
    """By key, without the defaults."""
    keys = {
        "frame": layout.frame and list(layout.frame),
        "zones": {zone.name: _written_shape(zone) for zone in layout.zones},
        "lines": {line.name: _written_shape(line) for line in layout.lines},
        "scale": layout.scale and {"points": [list(point) for point in layout.scale.points], "mm": layout.scale.mm},
        "rules": {rule.name: _written_rule(rule) for rule in layout.rules},
        "min_score": layout.min_score,
        "min_area": layout.min_area,
    }
    return {key: value for key, value in keys.items() if value}


def _written_shape(shape: Shape) -> dict[str, Any]:
    keys = {
        "points": [list(point) for point in shape.points],
        "classes": list(shape.classes),
        "anchor": shape.anchor if shape.anchor != "bottom" else None,
        "trigger": isinstance(shape, Zone) and shape.trigger,
    }
    return {key: value for key, value in keys.items() if value}


def _written_rule(rule: Rule) -> dict[str, Any]:
    keys = {key: getattr(rule, key) for key in _RULE_KEYS}
    keys |= {"classes": list(rule.classes) or None, "allow": rule.allow or None}
    for key in _SIZE_KEYS:
        square = "2" * (key in AREA_LIMITS and rule.unit == "mm")
        keys[key] = keys[key] and f"{str(keys[key]).removesuffix('.0')} {rule.unit}{square}"
    return {key: value for key, value in keys.items() if value is not None}
