"""The files that name classes: classes.txt, labelmap.txt, _classes.csv, data.yaml and their kin."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from cil.learner.data.readers.documents import Row, read_rows, read_yaml
from cil.learner.data.readers.listing import Listing, check_class_count
from cil.learner.data.readers.tree import MAX_LIST_BYTES, File, Tree
from cil.runtime.errors import CilError
from cil.runtime.model.names import BACKGROUND, IGNORED

Colour = tuple[int, int, int]
# Where a folder has several, the first of these is its list.
LIST_NAMES = (
    *("labelmap.txt", "_classes.csv", "class_dict.csv", "label_colors.txt", "data.yaml", "data.yml", "dataset.yaml"),
    *("classes.txt", "class_names.txt", "classes.csv", "obj.names", "labels.txt"),
)
_YAML_NULLS = ("", "~", "null")
_RGB = r"\s*[,; \t]\s*".join(rf"(?P<{channel}>\d{{1,3}})" for channel in ("red", "green", "blue"))
_NAME_THEN_COLOUR = re.compile(rf"(?P<name>.+?)\s*:\s*(?:{_RGB})?\s*(?::[^:]*:[^:]*|:)?")
_COLOUR_THEN_NAME = re.compile(rf"{_RGB}\s+(?P<name>.+)")


@dataclass(frozen=True)
class ClassList:
    where: str = field(compare=False)
    by_value: tuple[tuple[int, str], ...]
    by_colour: tuple[tuple[Colour, str], ...] = ()
    numbered: bool = False  # the file states each value; otherwise a line's position does
    zero_is_class: bool = False  # in masks, unless its name means nothing


class ClassLists:
    """Finds the list that governs a folder: the nearest one in it or above it, or else the only one there is."""

    def __init__(self, tree: Tree, *, by_position: bool = False) -> None:
        """`by_position` is for a format whose writers never number their lines."""
        named = [file for file in tree.files if file.name in LIST_NAMES]
        named.sort(key=lambda file: LIST_NAMES.index(file.name))
        self.files = {file.folders: file for file in reversed([*named, *filter(_is_dataset_yaml, tree.files)])}
        self.yaml_files = [file for file in self.files.values() if file.suffix in (".yaml", ".yml")]
        self._read = cache(partial(_read_list, by_position=by_position))

    def has(self, name: str) -> bool:
        return any(file.name == name for file in self.files.values())

    def list_for(self, folders: tuple[str, ...], listing: Listing) -> ClassList | None:
        above = (folders[:depth] for depth in range(len(folders), -1, -1))
        only = next(iter(self.files.values())) if len(self.files) == 1 else None
        file = next((self.files[place] for place in above if place in self.files), only)
        listing.sources.add(file)
        return self._read(file) if file else None


def _is_dataset_yaml(file: File) -> bool:
    return file.suffix in (".yaml", ".yml") and re.search(rb"(^|[\r\n\xbf])names\s*:", file.read()) is not None


def _read_list(file: File, *, by_position: bool) -> ClassList:
    if file.suffix == ".csv":
        classes = _read_table(file)
    elif file.suffix in (".yaml", ".yml"):
        classes = _read_yaml_names(file, by_position)
    else:
        classes = _read_lines(file, by_position)
    check_class_count(file, len(classes.by_value) - 1)
    if not classes.by_value:
        raise CilError(f"{file} names no classes. Write one name a line{'' if by_position else ', background first'}.")
    for kind, pairs in (("value", classes.by_value), ("colour", classes.by_colour)):
        first: dict[object, str] = {}
        for key, name in pairs:
            if first.setdefault(key, name) != name:
                raise CilError(f"{file} gives the {kind} {key} to {first[key]!r} and to {name!r}. Give each its own.")
    return classes


def _read_lines(file: File, by_position: bool) -> ClassList:
    lines = file.lines(MAX_LIST_BYTES)
    if file.name == "labelmap.txt":
        lines = [line for line in lines if not line.startswith("#")]
    if lines[:1] == [IGNORED]:  # LabelMe counts it as -1
        del lines[0]
    # In any other list, "10 20 30 mix" is a name, unless every line gives a colour.
    matches = [_COLOUR_THEN_NAME.fullmatch(line[:1000]) or _NAME_THEN_COLOUR.fullmatch(line[:1000]) for line in lines]
    all_coloured = len(lines) > 1 and not by_position and all(match and match["red"] for match in matches)
    has_colours = all_coloured or file.name in ("labelmap.txt", "label_colors.txt")
    names, colours = [], []
    for line, match in zip(lines, matches, strict=True):
        name, colour = line, []
        if has_colours and match and (match["red"] or ":" not in match["name"]):
            name, colour = match["name"], list(match.group("red", "green", "blue"))
        elif file.name == "labelmap.txt" and ":" in line:
            raise CilError(f"{file} has the line {line[:60]!r}. Write it as name:red,green,blue::")
        names.append(name)
        if any(colour):
            colours.append((_colour(file, Row(0, colour), range(3)), name))
    if numbered := _numbered(names, by_position):
        return ClassList(str(file), numbered, numbered=True)
    return ClassList(str(file), tuple(enumerate(names)), tuple(colours))


def _numbered(lines: Sequence[str], by_position: bool) -> tuple[tuple[int, str], ...]:
    """The values and names of lines such as "0 background" or "1: cat". Empty for names such as "1 euro", "2 euro"."""
    matches = [match for line in lines if (match := re.fullmatch(r"(\d{1,5})(\s*[:,;]\s*|\s+)(\S.*)", line))]
    values, names = [int(match[1]) for match in matches], [match[3] for match in matches]
    if len(matches) < len(lines) or values[:2] not in ([0, 1], [1, 2], [0, 255]):
        return ()
    is_punctuated = all(match[2].strip() for match in matches)
    repeats_a_unit = names[0] == names[1]
    contradicts_position = by_position and values != list(range(len(values)))
    if not is_punctuated and (repeats_a_unit or contradicts_position):
        return ()
    return tuple(zip(values, names, strict=True))


def _colour(where: object, row: Row, columns: Sequence[int]) -> Colour:
    parts = [part for part in map(row.whole_number, columns) if part is not None and part < 256]
    if len(parts) < 3:
        raise CilError(f"{where} has a bad colour: {row}. Write red, green and blue from 0 to 255.")
    return parts[0], parts[1], parts[2]


def _read_table(file: File) -> ClassList:
    """Roboflow's `Pixel Value, Class`, or `name, r, g, b`."""
    name_columns = ("class", "name", "class name", "class names", "label")
    rows = read_rows(file, MAX_LIST_BYTES)
    start = next((index for index, row in enumerate(rows) if len(row.cells) > 1 and row.column(name_columns) >= 0), -1)
    if start >= 0:
        header, body = rows[start], rows[start + 1 :]
        name_at, value_at = header.column(name_columns), header.column(("pixel value", "value", "id", "index"))
        colour_at = [header.column((word, word[0])) for word in ("red", "green", "blue")]
    if start < 0 or (value_at < 0 and min(colour_at) < 0):
        raise CilError(f"{file} has no header that cil knows. Start it with 'Pixel Value,Class' or 'name,r,g,b'.")
    values, colours = [], []
    for position, row in enumerate(body):
        value = row.whole_number(value_at) if value_at >= 0 else position
        if value is None or not row.cell(name_at) or any(row.cells[len(header.cells) :]):
            raise CilError(f"{file}, line {row.line}: {row} is not one value and its class. Mend or remove the line.")
        values.append((value, row.cell(name_at)))
        if min(colour_at) >= 0:
            colours.append((_colour(f"{file}, line {row.line},", row, colour_at), row.cell(name_at)))
    return ClassList(str(file), tuple(values), tuple(colours), numbered=value_at >= 0)


def _read_yaml_names(file: File, by_position: bool) -> ClassList:
    settings = read_yaml(file)
    listed = settings.get("names")
    if isinstance(listed, list):
        listed = {str(index): name for index, name in enumerate(listed)}
    if not isinstance(listed, dict) or not all(
        re.fullmatch(r"\d{1,5}", key) and isinstance(name, str) for key, name in listed.items()
    ):
        raise CilError(f"{file} has no list of class names. Add one, such as: names: [cat, dog]")
    names = {int(key): name for key, name in listed.items()}
    if names.keys() == {0} and not by_position:  # in Ultralytics' masks a lone class is 1, on a background of 0
        names = {0: BACKGROUND, 1: names[0]}
    # These two keys mark Ultralytics' semantic masks, in which every value is a class.
    mapping = _label_mapping(file, settings.get("label_mapping") or {}, names)
    is_semantic = bool(mapping or settings.get("masks_dir"))
    return ClassList(str(file), tuple(sorted((names | mapping).items())), numbered=True, zero_is_class=is_semantic)


def _label_mapping(file: File, mapping: object, names: Mapping[int, str]) -> dict[int, str]:
    """The name of each mask value that it maps."""
    if mapping in _YAML_NULLS:
        return {}
    if not isinstance(mapping, dict):
        raise CilError(f"{file} has a label_mapping that is no map. Write a line for each mask value, such as 7: 0")
    targets = dict.fromkeys(("ignore_label", "255", *_YAML_NULLS), IGNORED)
    targets |= {str(value): name for value, name in names.items()}
    for source, target in mapping.items():
        if not re.fullmatch(r"-?\d{1,5}", source) or str(target) not in targets:
            raise CilError(f"{file} has the label_mapping {source}: {target}. Map a value to a class or ignore_label.")
    return {int(source): targets[target] for source, target in mapping.items() if int(source) >= 0}
