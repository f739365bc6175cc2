"""Classification from a CSV file of paths and labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cil.learner.data.readers.class_folders import class_entries
from cil.learner.data.readers.documents import Row, read_rows
from cil.learner.data.readers.layout import SPLITS, Split, in_several_folders, split_in_name, split_of
from cil.learner.data.readers.listing import Listing
from cil.learner.data.readers.pairs import Locator
from cil.learner.data.readers.tree import File, Tree, fold
from cil.runtime.errors import CilError
from cil.runtime.vision.images import IMAGE_SUFFIXES

_PATH_TITLES = (
    *("path", "filepath", "file path", "image path", "filename", "file name", "file"),
    *("image", "image name", "img", "image id", "imageid", "id", "name"),
)
_LABEL_TITLES = ("class name", "label name", "label", "labels", "class", "category", "choice", "target")
_SHAPE_TITLES = (
    *("xmin", "x min", "x 2", "cx", "x center", "w", "left", "bbox", "bbox x", "region shape attributes"),
    *("encodedpixels", "encoded pixels", "rle", "rle mask", "segmentation", "mask", "mask path"),
)
_HEADER_ROWS = 10  # a title may stand above the header


class _Table(NamedTuple):
    header: Row
    body: Sequence[Row]
    path_at: int
    split_at: int
    label_at: int  # -1 where each class has a column of 0 and 1, as Roboflow writes it
    ticks_at: Sequence[int]  # those columns


def read(tree: Tree, listing: Listing) -> str | None:
    files = tree.with_suffix(".csv", ".tsv")
    locator = Locator(tree.images if files else [])
    tables = {file: table for file in files if (table := _find_table(file, locator, bool(listing.request.format)))}
    if not tables:
        return None
    labels: dict[tuple[File, Split], str] = {}
    for file, table in tables.items():
        for where, image, name, split in _labelled_rows(file, table, locator, listing):
            if (image, split) in labels and table.header.column(["annotation id"]) >= 0:  # Label Studio's
                listing.warnings.append(f"Of an image's several annotations in {file}, the first (the newest) counts.")
            elif (other := labels.setdefault((image, split), name)) != name:
                listing.problems.append((split, f"{where} calls {image} {name!r}, after {other!r}. Keep one label."))
    listing.entries = class_entries(tree, [(image, name, split) for (image, split), name in labels.items()])
    listing.task, listing.others, listing.sources = "classification", "Images that no CSV file lists", {*tables}
    if in_several_folders(tree.images):
        listing.warnings.append(f"The classes come from {next(iter(tables))}, not from the names of the folders.")
    return "CSV"


def _find_table(file: File, locator: Locator, is_asked_for: bool) -> _Table | None:
    """Its header names the class's column or the classes, or it has no header and two columns."""
    rows = read_rows(file)
    start, path_at = next(_first_paths(file, rows, locator), (0, -1))
    titled = (row for row in reversed(rows[:start]) if row.column(_PATH_TITLES) >= 0)
    header, body = next(titled, rows[start - 1]) if start else Row(0, []), rows[start:]
    if path_at < 0 or (header.column(_SHAPE_TITLES) >= 0 and not is_asked_for):
        return None
    split_at, label_at = header.column(("split", "set", "subset", "data set")), header.column(_LABEL_TITLES)
    others = sorted({at for row in body for at, cell in enumerate(row.cells) if cell} - {path_at, split_at})
    # Most cells, not all: the line of a stray cell is then reported.
    ticks_at = [at for at in others if 2 * sum(row.whole_number(at) in (0, 1) for row in body) > len(body)]
    one_each = 2 * sum(sum(row.whole_number(at) == 1 for at in ticks_at) == 1 for row in body) > len(body)
    has_ticks = file.name == "_classes.csv" or (len(ticks_at) > 1 and (one_each or ticks_at == others))
    if label_at >= 0 or (start and ticks_at and has_ticks):
        return _Table(header, body, path_at, split_at, label_at, ticks_at)
    if len(others) > 1 and is_asked_for:
        raise CilError(f"{file} has several columns that could be the class. Head the right one 'label'.")
    is_pair = len(others) == 1 and (is_asked_for or not (start or _is_image_name(body[0].cell(others[0]))))
    return _Table(header, body, path_at, split_at, others[0], ()) if is_pair else None


def _first_paths(file: File, rows: Sequence[Row], locator: Locator) -> Iterator[tuple[int, int]]:
    """The row and column where the images' names start. Without their extensions, they need a header."""
    for index, row in enumerate(rows[:_HEADER_ROWS], 1):
        if (at := row.column(_PATH_TITLES)) >= 0 and row.column(_LABEL_TITLES) >= 0:
            yield from ((index, at) for below in rows[index:] if locator.candidates(below.cell(at), file))
    for index, row in enumerate(rows):
        yield from ((index, at) for at, cell in enumerate(row.cells) if _is_image_name(cell))


def _is_image_name(cell: str) -> bool:
    return cell.lower().endswith(tuple(IMAGE_SUFFIXES))


def _labelled_rows(
    file: File, table: _Table, locator: Locator, listing: Listing
) -> Iterator[tuple[str, File, str, Split]]:
    stated = split_in_name(file.stem) or split_of(file.folders)
    for row in table.body:
        where = f"{file}, line {row.line},"
        if row.cells == table.header.cells:  # two tables pasted together
            continue
        with listing.collecting(stated):
            split = stated
            if table.split_at >= 0 and (word := row.cell(table.split_at)):
                if fold(word) not in SPLITS:
                    raise CilError(f"{where} has the split {word!r}. Write train, val or test.")
                split = SPLITS[fold(word)]
            name = _label(where, row, table)
            image = locator.find(row.cell(table.path_at), file, split)
            # A folder that bears the class's name is no split, even if the class is "train".
            folders = tuple(folder for folder in image.folders if fold(folder) != fold(name))
            yield where, image, name, split or split_of(folders) or "train"


def _label(where: str, row: Row, table: _Table) -> str:
    if table.header.cells and any(row.cells[len(table.header.cells) :]):
        raise CilError(f"{where} has more cells than the header: {row}. Put quotes around a name that holds a comma.")
    if table.label_at < 0:
        if any(row.cell(at) and row.whole_number(at) not in (0, 1) for at in table.ticks_at):
            raise CilError(f"{where} has a cell that is neither 0 nor 1: {row}. Mend or remove the line.")
        names = [table.header.cell(at) for at in table.ticks_at if row.whole_number(at)]
    else:
        names = list(filter(None, [row.cell(table.label_at)]))
    if len(names) != 1:
        raise CilError(f"{where} has {len(names)} labels: {row}. Give the image one class, or remove the line.")
    if names[0].startswith(('{"', "[{", '["', "['")):
        raise CilError(f"{where} has shapes or several choices as its label: {row}. Give one class, or export as COCO.")
    return names[0]
