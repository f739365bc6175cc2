"""Classification from a CSV file of paths and labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cil.learner.data.readers.class_folders import classified
from cil.learner.data.readers.layout import SPLITS, Split, in_several_folders, split_in_name, split_of
from cil.learner.data.readers.listing import Listing
from cil.learner.data.readers.locate import Locator
from cil.learner.data.readers.tables import Row, read_rows
from cil.learner.data.readers.tree import File, Tree, fold
from cil.runtime.errors import CilError
from cil.runtime.vision.images import IMAGE_SUFFIXES

_PATH_TITLES = (
    *("path", "filepath", "file path", "image path", "filename", "file name", "file"),
    *("image", "image name", "img", "image id", "imageid", "id", "name"),
)
_LABEL_TITLES = ("class name", "label name", "label", "labels", "class", "category", "choice", "target")
_SPLIT_TITLES = ("split", "set", "subset", "data set")
_BOX_TITLES = ("xmin", "x min", "bbox", "bbox x")
_MASK_TITLES = (
    *("encodedpixels", "encoded pixels", "rle", "rle mask"),
    *("segmentation", "mask path", "region shape attributes"),
)
_LIKELY_BOX_TITLES = ("x 2", "w", "left", "cx", "x center")
_KEY_TITLES = ("id", "index", "url")
_MEASURE_TITLES = ("width", "height", "size", "date", "time", "timestamp")
_HEADER_ROWS = 10  # a title may stand above the header


class _Table(NamedTuple):
    header: Row | None
    body: Sequence[Row]
    path_at: int
    label_at: int  # -1 where each class has a column of 0 and 1, as Roboflow writes it
    split_at: int = -1
    ticks_at: Sequence[int] = ()  # those columns


def read(tree: Tree) -> Listing | None:
    files = tree.with_suffix(".csv", ".tsv")
    if not files or not tree.images:
        return None
    locator = Locator(tree.images)
    # Beside class folders, a table must say that it holds labels: it may hold widths or dates.
    in_folders = in_several_folders(tree.images)
    tables = {file: table for file in files if (table := _find_table(file, locator, needs_title=in_folders))}
    if not tables:
        return None
    faults = Listing("", "classification")
    labels: dict[tuple[File, Split], str] = {}
    repeated = []
    for file, table in tables.items():
        from_label_studio = table.header and table.header.column(["annotation id"]) >= 0
        for where, image, name, split in _labelled_rows(file, table, locator, faults):
            if from_label_studio and (image, split) in labels:
                repeated.append(image)
            elif (other := labels.setdefault((image, split), name)) != name:
                faults.problems.append((split, f"{where} calls {image} {name!r}, after {other!r}. Keep one label."))
    listing = classified("CSV", tree, ((image, name, split) for (image, split), name in labels.items()))
    listing.problems = faults.problems
    listing.keep_first_annotation(repeated)
    listed = {image for image, _ in labels}
    listing.leave_out("Images that no CSV file lists", [image for image in tree.images if image not in listed])
    boxed = [file for file, table in tables.items() if table.header and table.header.column(_LIKELY_BOX_TITLES) >= 0]
    listing.leave_out("Each image gets one class, so columns of boxes", boxed)
    if in_folders:
        listing.warnings.append(f"The classes come from {next(iter(tables))}, not from the names of the folders.")
    return listing


def _find_table(file: File, locator: Locator, *, needs_title: bool) -> _Table | None:
    rows = read_rows(file)
    table = _by_titles(file, rows, locator) or _by_cells(file, rows, locator, needs_title=needs_title)
    if table and table.header and table.header.column(_BOX_TITLES) >= 0:
        raise CilError(f"{file} is a table of boxes only, which cil does not read. Export as COCO or YOLO.")
    if table and table.header and table.header.column(_MASK_TITLES) >= 0:
        raise CilError(f"{file} is a table of masks, which cil does not read. Export as COCO, or as a folder of masks.")
    return table


def _by_titles(file: File, rows: Sequence[Row], locator: Locator) -> _Table | None:
    for index, row in enumerate(rows[:_HEADER_ROWS]):
        path_at, body = row.column(_PATH_TITLES), rows[index + 1 :]
        label_at = row.column((*_LABEL_TITLES, *_BOX_TITLES, *_MASK_TITLES))
        if path_at >= 0 and label_at >= 0 and _names_images(body, path_at, file, locator):
            return _Table(row, body, path_at, label_at, row.column(_SPLIT_TITLES))
    return None


def _by_cells(file: File, rows: Sequence[Row], locator: Locator, *, needs_title: bool) -> _Table | None:
    """The first cell that names an image starts the table."""
    paths = ((index, at) for index, row in enumerate(rows) for at, cell in enumerate(row.cells) if _is_image_name(cell))
    start, path_at = next(paths, (0, -1))
    body = rows[start:]
    if path_at < 0 or not _names_images(body, path_at, file, locator):
        return None
    titled = (row for row in reversed(rows[:start]) if row.column(_PATH_TITLES) == path_at)
    header = next(titled, rows[start - 1]) if start else None
    split_at = header.column(_SPLIT_TITLES) if header else -1
    if header and (label_at := header.column(_LABEL_TITLES)) >= 0:
        return _Table(header, body, path_at, label_at, split_at)
    filled = {at for row in body for at, cell in enumerate(row.cells) if cell}
    others = sorted(filled - {path_at, split_at})
    # Most cells, not all: the line of a stray cell is then reported.
    ticks_at = [at for at in others if 2 * sum(row.whole_number(at) in (0, 1) for row in body) > len(body)]
    fewest_ticks = 1 if file.name == "_classes.csv" else 2  # outside Roboflow's table, one column holds classes 0 and 1
    if header and len(ticks_at) >= fewest_ticks and (ticks_at == others or not needs_title):
        return _Table(header, body, path_at, -1, split_at, ticks_at)
    is_bare_pair = header is None and len(others) == 1
    if not others or (needs_title and not is_bare_pair):
        return None
    if len(others) > 1:
        raise CilError(f"{file} has several columns that could be the class. Head the right one 'label'.")
    if header and _holds_no_classes(header, body, others[0]):
        raise CilError(f"{file} lists images and has no labels: no column is headed label, class or category. Add one.")
    return _Table(header, body, path_at, others[0], split_at)


def _holds_no_classes(header: Row, body: Sequence[Row], at: int) -> bool:
    """Ids and further paths differ in every row, and measures are numbers."""
    values = {row.cell(at) for row in body}
    is_key = len(values) == len(body) and (len(body) > 10 or header.column(_KEY_TITLES) == at)
    is_measure = header.column(_MEASURE_TITLES) == at and all(value[:1].isdigit() for value in values)
    return is_key or is_measure or all(map(_is_image_name, values))


def _is_image_name(cell: str) -> bool:
    return cell.lower().endswith(tuple(IMAGE_SUFFIXES))


def _names_images(rows: Sequence[Row], at: int, file: File, locator: Locator) -> bool:
    return any(_is_image_name(row.cell(at)) or locator.candidates(row.cell(at), file) for row in rows)


def _labelled_rows(
    file: File, table: _Table, locator: Locator, faults: Listing
) -> Iterator[tuple[str, File, str, Split]]:
    stated = split_in_name(file.stem) or split_of(file.folders)
    for row in table.body:
        where = f"{file}, line {row.line},"
        if table.header and row.cells == table.header.cells:  # two tables pasted together
            continue
        with faults.collecting(stated):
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
    if table.header and any(row.cells[len(table.header.cells) :]):
        raise CilError(f"{where} has more cells than the header: {row}. Put quotes around a name that holds a comma.")
    if table.header and table.label_at < 0:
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
