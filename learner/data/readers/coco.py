"""COCO: polygons, boxes and both kinds of RLE, in one JSON file for each split."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import DecodeError, Meta, Raw, Struct, ValidationError, json

from cil.learner.data.readers import shapes
from cil.learner.data.readers.documents import parse, read_json
from cil.learner.data.readers.layout import Split, split_in_name, split_of
from cil.learner.data.readers.listing import Drawing, Entry, Listing, NameList, SizeWH, size_mismatch
from cil.learner.data.readers.pairs import Locator
from cil.learner.data.readers.tree import File, Tree
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError

# The official download has these beside the instances.
_OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_")


class _Image(Struct, gc=False):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(Struct):
    id: int | str
    name: str | int


class _Annotation(Struct, gc=False):
    image_id: int | str
    category_id: int | str
    segmentation: Raw = Raw(b"null")  # parsed when drawn: as Python lists, polygons take many times their text
    bbox: Raw = Raw(b"null")
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None
    attributes: Raw = Raw(b"null")  # CVAT's

    @property
    def outlined(self) -> bool:
        return re.search(rb"\d", memoryview(self.segmentation)) is not None

    @property
    def is_empty(self) -> bool:
        return not self.outlined and re.search(rb"\d", memoryview(self.bbox)) is None

    @property
    def crowd(self) -> bool:
        """CVAT sets `iscrowd` on every object that was drawn with its brush."""
        return bool(self.iscrowd) and bytes(self.attributes) == b"null"


class _Attributes(Struct):
    rotation: float = 0  # of a box, in degrees


class _Document(Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []
    info: Raw = Raw(b"null")


class _Rle(Struct):
    size: tuple[int, int]  # height, width
    counts: str | list[Annotated[int, Meta(ge=0, le=2**32)]]


_Objects = Sequence[tuple[int, _Annotation]]  # each with its code


def read(tree: Tree, listing: Listing) -> str | None:
    documents = [file for file in tree.with_suffix(".json") if not file.name.startswith(_OTHER_TASKS)]
    if not (files := list(filter(_is_coco, documents)) or (documents if listing.request.format else [])):
        return None
    listing.others, listing.sources = "Images that no COCO file lists", {*files}
    locator, listed = Locator(tree.images), dict[tuple[File, Split], File]()
    for file in files:
        with listing.collecting(split := split_in_name(file.stem) or split_of(file.folders)):
            _add_document(listing, file, split, locator, listed)
    return "COCO"


def _is_coco(file: File) -> bool:
    data = read_json(file)
    if b'"images"' not in data or b'"file_name"' not in data or b'"segments_info"' in data:
        return False
    try:
        return {"images", "categories"} <= json.decode(data, type=dict[str, Raw]).keys()
    except (DecodeError, UnicodeError, RecursionError) as error:  # a file that was cut short is reported as COCO
        return not isinstance(error, ValidationError)


def _add_document(
    listing: Listing, file: File, split: Split | None, locator: Locator, sources: dict[tuple[File, Split], File]
) -> None:
    document: _Document = parse(file, read_json(file), _Document, "COCO")
    from_label_studio = b'"Label Studio"' in bytes(document.info)
    names = _by_id(file, "categories", [(item.id, str(item.name)) for item in document.categories])
    paths = _by_id(file, "images", [(item.id, item.file_name) for item in document.images])
    # By id, which is the order that the labelling tool showed, however the file lists them.
    codes = {key: code for code, key in enumerate(sorted(names, key=lambda key: (len(key), key)), shapes.FIRST_CODE)}
    legend = shapes.shape_legend(file, [names[key] for key in codes])
    if document.annotations and all(annotation.is_empty for annotation in document.annotations):
        raise CilError(f"{file} has no segmentation and no bbox. Add them, or export whole-image labels as a folder.")
    objects = defaultdict(list)
    for annotation in document.annotations:
        image_id, category_id = str(annotation.image_id), str(annotation.category_id)
        if image_id in paths and category_id in codes:
            objects[image_id].append((codes[category_id], annotation))
        else:
            key, value = ("category_id", category_id) if image_id in paths else ("image_id", image_id)
            text = f"{file} has an annotation with {key} {value}, and lists no such id. Add it, or drop the annotation."
            listing.problems.append((split, text))
    for item in document.images:
        with listing.collecting(split):
            image = locator.find(item.file_name, file, split)
            own = split or split_of(image.folders) or "train"
            if from_label_studio and sources.get((image, own)) is file:
                listing.warnings.append(f"Of an image's several annotations in {file}, the first (the newest) counts.")
                continue
            if (image, own) in sources:
                raise CilError(f"{image} is listed in {sources[image, own]} and again in {file}. Keep one of the two.")
            sources[image, own] = file
            label = f"{file} ({item.file_name})"
            draw = partial(_draw, label, item, objects[str(item.id)], legend, from_label_studio)
            listing.entries.append(Entry(image, label, draw, legend, own))


def _by_id(file: File, kind: str, pairs: Sequence[tuple[int | str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, text in pairs:
        if found.setdefault(str(key), text) != text:
            raise CilError(f"{file} gives two {kind} the id {key}: {found[str(key)]!r} and {text!r}. Renumber one.")
    return found


def _draw(
    label: str, item: _Image, objects: _Objects, legend: NameList, from_label_studio: bool, size_wh: SizeWH
) -> Drawing:
    canvas_wh = shapes.canvas_size(label, (item.width, item.height), size_wh)
    stretch_xy = np.ones(2)
    if from_label_studio:
        # It shows a rotated photo upright, and then multiplies the percentages by the size as stored.
        stretch_xy, canvas_wh = np.divide(size_wh, canvas_wh), size_wh
    found, left_out = [], []
    for code, annotation in objects:
        code = shapes.IGNORED_CODE if annotation.ignore else code
        if annotation.is_empty:
            left_out.append("Annotations with neither a segmentation nor a bbox")
            continue
        if annotation.outlined:
            shape = _outline(label, code, annotation.segmentation, stretch_xy, canvas_wh)
        else:
            shape = shapes.filled_box(label, code, _corners(label, annotation) * stretch_xy, canvas_wh)
        found.append(shape._replace(crowd=annotation.crowd))
    return shapes.paint(found, legend, canvas_wh, left_out)


def _corners(label: str, annotation: _Annotation) -> Array:
    box: list[float] = parse(label, annotation.bbox, list[float], "COCO bbox")
    if len(box) != 4:
        raise CilError(f"{label} has a bbox of {len(box)} numbers. Write it as left, top, width and height.")
    left, top, width, height = box
    attributes = parse(label, annotation.attributes, _Attributes | list[Raw] | None, "COCO attributes")
    degrees = attributes.rotation if isinstance(attributes, _Attributes) else 0
    return shapes.box_corners(left, top, left + width, top + height, degrees)


def _outline(label: str, code: int, text: Raw, stretch_xy: Array, size_wh: SizeWH) -> shapes.Shape:
    value: _Rle | list[list[float] | float] = parse(label, text, _Rle | list[list[float] | float], "COCO segmentation")
    if isinstance(value, _Rle):
        if value.size[::-1] != size_wh:
            raise size_mismatch(f"An RLE mask in {label}", value.size[::-1], "its image", size_wh)
        return shapes.Shape(code, [shapes.rle_runs(label, value.counts, size_wh)])
    # Some tools leave out the outer list of an object that has one polygon.
    bare = [number for number in value if not isinstance(number, list)]
    polygons = [polygon for polygon in (*value, bare) if isinstance(polygon, list) and polygon]
    return shapes.outline(label, code, polygons, size_wh, stretch_xy)
