"""YOLO: for each image a text file, with a box or an outline on each line, in fractions of the image's size."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice

import numpy as np

from cil.learner.data.readers import shapes
from cil.learner.data.readers.class_lists import LIST_NAMES, ClassList, ClassLists
from cil.learner.data.readers.layout import role_of
from cil.learner.data.readers.listing import Drawing, Entry, Listing, NameList, SizeWH
from cil.learner.data.readers.pairs import only_label, pair_by_name
from cil.learner.data.readers.splits import declared_splits, labelled_splits
from cil.learner.data.readers.tree import File, Tree
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.wording import some

_CLASS_AND_FRACTIONS = rb"(?m)^(\xef\xbb\xbf)?[ \t]*\d+(\.0+)?([ \t,;]+-?([01]|[01]?[.,]\d+|\d\.\d+e.\d+)\b){4}"
_LINES_EXAMINED = 500
_MARGIN = 0.5  # tools let an outline leave the image; coordinates in pixels lie far beyond this


def read(tree: Tree, listing: Listing) -> str | None:
    """The evidence is a line of a class and fractions, or a class list beside a folder of label files of numbers."""
    texts = [file for file in tree.with_suffix(".txt") if file.name not in LIST_NAMES]
    images = [file for file in tree.images if texts and role_of(file.folders) != "labels"]
    pairs, spare = pair_by_name([file for file in images if role_of(file.folders) == "images"] or images, texts)
    paired = [file for found in pairs.values() for file in found if file.suffix == ".txt"]
    spare = [file for file in spare if role_of(file.folders) == "labels"]
    lists = ClassLists(tree, by_position=True)
    has_fractions = any(re.search(_CLASS_AND_FRACTIONS, file.read()[:4096]) for file in (*paired, *spare))
    is_laid_out = lists.files and any(role_of(file.folders) == "labels" for file in paired)
    has_words = (re.search(rb"(?m)^[a-zA-Z]", file.read()) for file in paired)
    if not (has_fractions or (texts and listing.request.format) or (is_laid_out and not any(has_words))):
        return None
    if not paired:
        raise CilError(f"No label file bears an image's name: {some(spare or texts, 2)}. Name them alike.")
    listing.others = "Images outside the image folders"
    listing.leave_out("Label files without an image", spare)
    if has_keypoints := _has_keypoints(lists, paired, listing):
        listing.warnings.append("Each line is a box and its keypoints, and the keypoints are left out.")
    splits, numbering = labelled_splits(listing, declared_splits(tree, lists, [*pairs], listing), pairs), cache(_number)
    for image, split in splits.items():
        with listing.collecting(split):
            label = only_label(image, pairs[image])
            if (classes := lists.list_for((label or image).folders, listing)) is None:
                raise CilError(f"{tree} has YOLO labels, and no data.yaml or classes.txt to name the classes. Add one.")
            codes, legend = numbering(classes)
            draw = partial(_draw, label, classes, codes, legend, has_keypoints)
            listing.entries.append(Entry(image, label or image, draw, legend, split))
    listing.take_as_background([image for image in splits if not pairs[image]], "label file")
    return "YOLO"


def _has_keypoints(lists: ClassLists, files: Sequence[File], listing: Listing) -> bool:
    """A box and its keypoints are written just as a polygon is. Only `kpt_shape`, or where the points lie, tells."""
    assume = listing.request.assume
    if "keypoints" in assume or any(b"kpt_shape" in file.read() for file in lists.yaml_files):
        return True
    lines: list[Array] = []
    with suppress(CilError):  # the check reports it, with every other problem
        lines += islice((numbers for file in files for _, numbers in _lines(file)), _LINES_EXAMINED)
    if "outlines" in assume or len({len(numbers) for numbers in lines}) != 1 or len(lines[0]) < 7:
        return False
    boxes, rest = np.array(lines)[:, 1:5], np.array(lines)[:, 5:]
    if rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all() and (rest[:, 2::3] == 2).any():
        return True  # each has its visibility
    if rest.shape[1] % 2 == 0 and np.mean(list(map(_is_box_around, boxes, rest))) > 0.5:
        cause = f"Each line of {files[0]} and the others reads as a box with keypoints in it, and as a polygon too."
        listing.doubt(cause, "keypoints", "outlines")
        return True
    return False


def _is_box_around(box: Array, points: Array) -> bool:
    """A polygon's first corner is at its rim, and its second lies near the others. A centre and a size do neither."""
    centre, size, points = box[:2], box[2:], points.reshape(-1, 2)
    points = points[points.any(axis=1)]  # an unseen keypoint is at 0, 0
    holds = (np.abs(points - centre) <= 0.6 * size).all() and (np.abs(centre - 0.5) + size / 2 <= 0.51).all()
    is_amid = ((points < centre).any(axis=0) & (points > centre).any(axis=0)).all()
    return bool(holds and (is_amid or (np.abs(size - centre) > 0.6 * size).any()))


def _number(classes: ClassList) -> tuple[Mapping[float, int], NameList]:
    codes = {float(value): code for code, (value, _) in enumerate(classes.by_value, shapes.FIRST_CODE)}
    return codes, shapes.shape_legend(classes.where, [name for _, name in classes.by_value])


def _lines(file: File) -> Iterator[tuple[str, Array]]:
    for number, line in enumerate(file.text().splitlines(), 1):
        where, line = f"{file}, line {number},", line.partition("#")[0].strip()
        # Between digits, in a line that spaces or semicolons divide, a comma is a decimal point.
        if "," in line and "." not in line and re.match(r"\d+[\s;]", line):
            line = line.replace(",", ".")
        cells = line.replace(",", " ").replace(";", " ").split(maxsplit=2 * shapes.MAX_POLYGON_POINTS + 2)
        shapes.check_point_count(where, len(cells) // 2)
        try:
            numbers = np.array(cells, np.float64)
        except ValueError as error:
            raise CilError(f"{where} is not all numbers: {line[:60]!r}. Write: class x1 y1 x2 y2 x3 y3 ...") from error
        if line:
            yield where, numbers


def _draw(
    file: File | None,
    classes: ClassList,
    codes: Mapping[float, int],
    legend: NameList,
    has_keypoints: bool,
    size_wh: SizeWH,
) -> Drawing:
    found = []
    for where, numbers in _lines(file) if file else ():
        numbers = numbers[:5] if has_keypoints else numbers
        if len(numbers) < 5 or len(numbers) % 2 == 0:
            raise CilError(
                f"{where} has {len(numbers)} numbers. Write the class, then a box's centre and size or x and y of at "
                "least 3 points. If a confidence, a track or keypoints follow each box, give --assume keypoints."
            )
        if numbers[0] not in codes:
            raise CilError(f"{where} has the class {numbers[0]:g}, which {classes.where} does not name. Add it there.")
        code, numbers = codes[numbers[0]], numbers[1:]
        if is_box := len(numbers) == 4:
            numbers[2:] = np.abs(numbers[2:])  # it may have been dragged up or to the left
        if not (np.abs(numbers - 0.5) <= 0.5 + _MARGIN).all():
            raise CilError(f"{where} has coordinates outside 0 to 1. Divide them by the image's width and height.")
        if is_box:
            centre, extent = numbers.reshape(2, 2) * size_wh
            corners = shapes.box_corners(*(centre - extent / 2), *(centre + extent / 2))
            found.append(shapes.filled_box(where, code, corners, size_wh))
        else:
            found.append(shapes.outline(where, code, [numbers], size_wh, size_wh))
    return shapes.paint(found, legend, size_wh)
