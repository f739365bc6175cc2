"""Pascal VOC's XML: a file of boxes for each image, as LabelImg, CVAT, Label Studio and Roboflow write it."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from cil.learner.data.readers import shapes
from cil.learner.data.readers.layout import in_several_folders, split_of
from cil.learner.data.readers.listing import Drawing, Entry, Listing, NameList, SizeWH, changed
from cil.learner.data.readers.pairs import Locator, one_file_each
from cil.learner.data.readers.splits import folder_splits, image_sets
from cil.learner.data.readers.tree import MAX_TEXT_BYTES, File, Tree, fold
from cil.runtime.errors import CilError


def read(tree: Tree, listing: Listing) -> str | None:
    locator, names = cache(lambda: Locator(tree.images)), set[str]()

    def find_image(file: File, namesake: File | None) -> File:
        root = _load(file)
        names.update(_text(found, "name") for found in root.iterfind("object"))
        return namesake or locator().find(_text(root, "filename") or file.stem, file, split_of(file.folders))

    if (labels := one_file_each(tree, listing, ".xml", _is_voc, find_image)) is None:
        return None
    listing.others = "Images without an XML file"
    legend = shapes.shape_legend(tree, ordered := sorted(names, key=lambda name: (fold(name), name)))
    codes = {name: code for code, name in enumerate(ordered, shapes.FIRST_CODE)}
    for image, split in (image_sets(tree, "Main", tree.images, listing) or folder_splits(tree.images)).items():
        if file := labels.get(image):
            listing.entries.append(Entry(image, file, partial(_draw, file, codes, legend), legend, split))
    if in_several_folders(tree.images):
        listing.warnings.append(
            "The classes come from the XML files, not from the names of the folders (--format classes)."
        )
    return "Pascal VOC XML"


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
    with suppress(ValueError):
        if math.isfinite(number := float(text.replace(",", "."))):
            return number
    raise CilError(f"{where} has {text[:40]!r} as its {path}, which is not a number. Mend the file.")


def _draw(file: File, codes: Mapping[str, int], legend: NameList, size_wh: SizeWH) -> Drawing:
    root = _load(file)
    width, height = (_number(file, root, path) if _text(root, path) else None for path in ("size/width", "size/height"))
    size_wh = shapes.canvas_size(file, (width, height), size_wh)
    found = []
    for number, element in enumerate(root.iterfind("object"), 1):
        if (name := _text(element, "name")) not in codes:
            raise changed(file)
        found.append(_shape(f"{file}, object {number},", codes[name], element, size_wh))
    return shapes.paint(found, legend, size_wh)


def _shape(where: str, code: int, element: Element, size_wh: SizeWH) -> shapes.Shape:
    number = partial(_number, where, element)
    if (polygon := element.find("polygon")) is not None:  # Roboflow's: x1, y1, x2, y2 and so on
        return shapes.outline(where, code, [[_number(where, coordinate, ".") for coordinate in polygon]], size_wh)
    if element.find("robndbox") is not None:  # roLabelImg's
        x, y, width, height, radians = (number(f"robndbox/{key}") for key in ("cx", "cy", "w", "h", "angle"))
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2, math.degrees(radians)]
    else:
        rotation = "attributes/attribute[name='rotation']/value"  # CVAT's
        box = [number(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
        box.append(number(rotation) if _text(element, rotation) else 0)
    return shapes.filled_box(where, code, shapes.box_corners(*box), size_wh)
