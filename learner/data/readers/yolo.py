"""YOLO: for each image a text file, with a box or an outline on each line, in fractions of the image's size."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from cil.learner.data.readers import shapes
from cil.learner.data.readers.class_lists import LIST_NAMES, ClassList, ClassLists
from cil.learner.data.readers.layout import role_of
from cil.learner.data.readers.listing import Drawing, Entry, Listing, NameList, SizeWH
from cil.learner.data.readers.pairs import in_labelled_splits, only_label, pair_by_name
from cil.learner.data.readers.tree import File, Tree
from cil.learner.data.readers.yolo_splits import declared_splits
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.wording import some

_LOOKS_LIKE_LABELS = re.compile(rb"(?m)^(\xef\xbb\xbf)?[ \t]*\d+([ \t,;]+-?[01]?[.,]\d+){2}")
_MARGIN = 0.5  # tools let an outline leave the image; coordinates in pixels lie far beyond this


class _Classes(NamedTuple):
    where: str
    codes: Mapping[float, int]
    legend: NameList


def read(tree: Tree) -> Listing | None:
    texts = [file for file in tree.with_suffix(".txt") if file.name not in LIST_NAMES]
    if not texts:
        return None
    images = [file for file in tree.images if role_of(file.folders) != "labels"]
    images = [file for file in images if role_of(file.folders) == "images"] or images
    pairs, spare = pair_by_name(images, texts)
    paired = [file for found in pairs.values() for file in found if file.suffix == ".txt"]
    spare = [file for file in spare if role_of(file.folders) == "labels"]
    if not any(role_of(file.folders) == "labels" for file in paired) and not any(
        _LOOKS_LIKE_LABELS.search(file.read(), endpos=4096) for file in (*paired, *spare)
    ):
        return None
    listing = Listing("YOLO", "segmentation")
    with listing.collecting():
        if not paired:
            raise CilError(
                f"No label file bears an image's name: {some(spare, 2)}. Put images/NAME.jpg beside labels/NAME.txt."
            )
        listing.leave_out("Label files without an image", spare)
        used = set(images)
        listing.leave_out("Images outside the image folders", [file for file in tree.images if file not in used])
        _add_images(listing, tree, pairs)
    return listing


def _add_images(listing: Listing, tree: Tree, pairs: Mapping[File, Sequence[File]]) -> None:
    lists = ClassLists(tree, by_position=True)
    number = cache(_number)

    @cache
    def classes_for(folders: tuple[str, ...]) -> _Classes:
        if (found := lists.list_for(folders)) is None:
            raise CilError(f"{tree} has YOLO labels, and no data.yaml or classes.txt to name the classes. Add one.")
        return number(found)

    splits = declared_splits(tree, lists, list(pairs), listing)
    for image, split in in_labelled_splits(listing, splits, pairs, "labels").items():
        classes = classes_for(next(iter(pairs[image]), image).folders)
        with listing.collecting(split):
            label = only_label(image, pairs[image])
            listing.entries.append(Entry(image, label or image, partial(_draw, label, classes), classes.legend, split))


def _number(classes: ClassList) -> _Classes:
    codes = {float(value): code for code, (value, _) in enumerate(classes.by_value, shapes.FIRST_CODE)}
    return _Classes(classes.where, codes, shapes.shape_legend(name for _, name in classes.by_value))


def _objects(file: File) -> Iterator[tuple[str, Array]]:
    for number, line in enumerate(file.text().splitlines(), 1):
        where, line = f"{file}, line {number},", line.partition("#")[0].strip()
        if not line:
            continue
        # Between digits, in a line that spaces or semicolons divide, a comma is a decimal point.
        if "," in line and "." not in line and re.match(r"\d+[\s;]", line):
            line = line.replace(",", ".")
        cells = line.replace(",", " ").replace(";", " ").split(maxsplit=2 * shapes.MAX_POLYGON_POINTS + 2)
        shapes.check_point_count(where, len(cells) // 2)
        try:
            numbers = np.array(cells, np.float64)
        except ValueError as error:
            raise CilError(f"{where} is not all numbers: {line[:60]!r}. Write: class x1 y1 x2 y2 x3 y3 ...") from error
        if len(numbers) < 5 or len(numbers) % 2 == 0:
            raise CilError(
                f"{where} has {len(numbers)} numbers. Write the class, then a box's centre and size or x and y of at "
                "least 3 points, with no confidence or track number."
            )
        yield where, numbers


def _draw(file: File | None, classes: _Classes, size_wh: SizeWH) -> Drawing:
    if file is None:
        return shapes.paint([], classes.legend, size_wh, ["Images without a label file are background, as YOLO has it"])
    found = []
    for where, numbers in _objects(file):
        if numbers[0] not in classes.codes:
            raise CilError(f"{where} has the class {numbers[0]:g}, which {classes.where} does not name. Add it there.")
        if not (np.abs(numbers[1:] - 0.5) <= 0.5 + _MARGIN).all():
            raise CilError(f"{where} has coordinates outside 0 to 1. Divide them by the image's width and height.")
        code, points = classes.codes[numbers[0]], numbers[1:].reshape(-1, 2) * size_wh
        if len(points) == 2:
            centre, extent = points
            corners = shapes.box_corners(*(centre - extent / 2), *(centre + extent / 2))
            found.append(shapes.filled_box(where, code, corners, size_wh))
        else:
            found.append(shapes.Shape(code, [shapes.polygon_runs(where, points, size_wh)]))
    return shapes.paint(shapes.smallest_on_top(found, classes.legend), classes.legend, size_wh)
