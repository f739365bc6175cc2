"""JSON, YAML and CSV files, as programs and spreadsheets save them."""

import codecs
import csv
import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import yaml

from cil.learner.data.readers.layout import words
from cil.learner.data.readers.tree import MAX_JSON_BYTES, MAX_LIST_BYTES, MAX_TEXT_BYTES, File
from cil.runtime.errors import CilError


def read_json(file: File) -> bytes:
    return file.read(MAX_JSON_BYTES).removeprefix(codecs.BOM_UTF8)


def parse(where: object, data: bytes | msgspec.Raw, kind: Any, format_name: str) -> Any:
    """Not strict, so a number may be written as "3" or 3.0."""
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except UnicodeDecodeError as error:
        raise CilError(f"{where} is not UTF-8 text. Save it as UTF-8.") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise CilError(f"{where} is not valid {format_name}: {error}. Mend the file, or export it again.") from error


def read_yaml(file: File) -> dict[str, object]:
    """Every scalar stays text, so that a class may be called `no` or `007`."""
    try:
        document = yaml.load(file.text(MAX_LIST_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise CilError(f"{file} is not valid YAML: {cause}. Mend the file.") from error
    return document if isinstance(document, dict) else {}


class Row(NamedTuple):
    line: int
    cells: list[str]

    def __str__(self) -> str:
        return repr(", ".join(self.cells)[:80])

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""

    def whole_number(self, index: int) -> int | None:
        """Spreadsheets also write 50 as 50.0, 50,0 and 5.0E+01."""
        try:
            number = float(self.cell(index).replace(",", "."))
        except ValueError:
            return None
        return int(number) if number >= 0 and number.is_integer() else None

    def column(self, titles: Sequence[str]) -> int:
        """Where this header has the first of `titles` that it has at all; -1 if it has none."""
        found = [" ".join(words(cell)) for cell in self.cells]
        return next((found.index(title) for title in titles if title in found), -1)


def read_rows(file: File, limit: int = MAX_TEXT_BYTES) -> list[Row]:
    """Without empty rows, comments, and the spaces around cells."""
    text = file.text(limit)
    # The delimiter is the one on most lines: a name may hold another, and a title line may hold none.
    lines = re.sub(r'"[^"]*"', "", text[:8192]).splitlines()
    delimiter = max("\t;,|", key=lambda mark: sum(mark in line.strip() for line in lines))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise CilError(f"{file}, line {reader.line_num}: {error}. Check the quotes, and save it as CSV.") from error
    return [row for row in rows if any(row.cells) and not row.cells[0].startswith(("# ", "sep="))]
