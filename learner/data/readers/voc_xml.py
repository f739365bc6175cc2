"""Pascal VOC's XML: a file of boxes for each image, as LabelImg, CVAT, Label Studio and Roboflow write it."""

import math
import re
from collections.abc import Mapping
from functools import partial
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from cil.learner.data.readers import shapes
from cil.learner.data.readers.layout import in_several_folders, split_of
from cil.learner.data.readers.listing import Drawing, Entry, Listing, NameList, SizeWH, check_class_count
from cil.learner.data.readers.locate import Locator
from cil.learner.data.readers.pairs import images_by_label
from cil.learner.data.readers.request import Request
from cil.learner.data.readers.scan import changed
from cil.learner.data.readers.tree import MAX_TEXT_BYTES, File, Tree, fold
from cil.learner.data.readers.voc import image_sets
from cil.runtime.errors import CilError


def read(tree: Tree, request: Request) -> Listing | None:
    files = tree.with_suffix(".xml")
    if not (files and request.format) and not any(map(_is_voc, files)):
        return None
    listing = Listing("Pascal VOC XML", "segmentation", others="Images without an XML file")
    namesakes = images_by_label(tree.images, files)
    locator = Locator(tree.images)
    labels: dict[File, File] = {}
    names: set[str] = set()
    for file in (file for file in files if file in namesakes or _is_voc(file)):
        with listing.collecting(split_of(file.folders) or "train"):
            root = _load(file)
            image = namesakes.get(file) or locator.find(
                _text(root, "filename") or file.stem, file, split_of(file.folders)
            )
            if labels.setdefault(image, file) is not file:
                raise CilError(f"{labels[image]} and {file} both label {image}. Remove one.")
            names.update(_text(found, "name") for found in root.iterfind("object"))
    check_class_count(tree, len(names))
    ordered = sorted(names, key=lambda name: (fold(name), name))
    codes = {name: code for code, name in enumerate(ordered, shapes.FIRST_CODE)}
    legend = shapes.shape_legend(ordered)
    splits = image_sets(tree, "Main", tree.images, listing)
    for image, file in labels.items():
        if image in splits:
            listing.entries.append(Entry(image, file, partial(_draw, file, codes, legend), legend, splits[image]))
    if in_several_folders(tree.images):
        listing.warnings.append(
            "The classes come from the boxes in the XML files, not from the names of the folders. "
            "To classify the images by their folders, give --format classes."
        )
    return listing


def _is_voc(file: File) -> bool:
    """By its words, so that a file that was cut short is still reported as VOC. LabelMe's XML has the same root."""
    data = file.read(MAX_TEXT_BYTES)
    has_root = re.search(rb"<annotation[\s>]", data) is not None
    return has_root and (b"bndbox>" in data or (b"<size>" in data and b"<object" not in data))


def _load(file: File) -> Element:
    try:
        return ElementTree.fromstring(file.text().strip())
    except ElementTree.ParseError as error:
        raise CilError(f"{file} is not valid XML: {error}. Mend the file, or export it again.") from error


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(where: object, element: Element, path: str) -> float:
    text = _text(element, path)
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise CilError(f"{where} has {text[:40]!r} as its {path}, which is not a number. Mend the file.")
    return number


def _draw(file: File, codes: Mapping[str, int], legend: NameList, size_wh: SizeWH) -> Drawing:
    root = _load(file)
    width, height = (_number(file, root, path) if _text(root, path) else None for path in ("size/width", "size/height"))
    size_wh = shapes.canvas_size(file, (width, height), size_wh)
    found = []
    for number, element in enumerate(root.iterfind("object"), 1):
        if (name := _text(element, "name")) not in codes:
            raise changed(file)
        found.append(_shape(f"{file}, object {number},", codes[name], element, size_wh))
    return shapes.paint(shapes.smallest_on_top(found, legend), legend, size_wh)


def _shape(where: str, code: int, element: Element, size_wh: SizeWH) -> shapes.Shape:
    number = partial(_number, where, element)
    if (polygon := element.find("polygon")) is not None:  # Roboflow's: x1, y1, x2, y2 and so on
        points = np.array([_number(where, coordinate, ".") for coordinate in polygon])
        if len(points) % 2:
            raise CilError(f"{where} has a polygon with an odd count of numbers. Write each point as x and y.")
        return shapes.outline(where, code, [points.reshape(-1, 2)], size_wh)
    if element.find("robndbox") is not None:  # roLabelImg's
        x, y, width, height, radians = (number(f"robndbox/{key}") for key in ("cx", "cy", "w", "h", "angle"))
        corners = shapes.box_corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        degrees = math.degrees(radians)
    else:
        corners = shapes.box_corners(*(number(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")))
        rotation = "attributes/attribute[name='rotation']/value"  # CVAT's
        degrees = number(rotation) if _text(element, rotation) else 0
    return shapes.filled_box(where, code, shapes.turned(corners, degrees), size_wh)
