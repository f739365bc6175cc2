"""LabelMe: a JSON file for each image, which may hold the image too."""

import base64
import io
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from msgspec import Raw, Struct

from cil.learner.data.readers import shapes
from cil.learner.data.readers.class_folders import classified
from cil.learner.data.readers.documents import parse, read_json
from cil.learner.data.readers.layout import place_of, role_of, split_of
from cil.learner.data.readers.listing import BOX, Drawing, Entry, Listing, NameList, Readable, SizeWH, check_class_count
from cil.learner.data.readers.locate import Locator
from cil.learner.data.readers.pairs import images_by_label
from cil.learner.data.readers.request import Request
from cil.learner.data.readers.scan import changed
from cil.learner.data.readers.tree import File, Tree, fold
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.model.names import BACKGROUND, IGNORED, canonical
from cil.runtime.vision.images import open_image
from cil.runtime.wording import some

_WITHOUT_AREA = frozenset({"point", "points", "line", "linestrip"})
_POLYGONS = frozenset({"polygon", "oriented_rectangle", "rotation"})
_TURN = np.linspace(0, 2 * np.pi, 360, endpoint=False)


class _Shape(Struct):
    label: str | int
    points: Raw
    shape_type: str | None = None  # the first versions had polygons alone
    mask: str | None = None
    group_id: float | str | None = None


class _Document(Struct, rename="camel"):
    shapes: list[_Shape]
    flags: dict[str, object] | list[Raw] | None = None  # labels of the whole image
    image_path: str | None = None
    image_data: str | None = None
    image_width: float | None = None
    image_height: float | None = None

    @property
    def ticked_flags(self) -> list[str]:
        """Some converters write an empty list for no flags."""
        states = self.flags if isinstance(self.flags, dict) else {}
        return [flag for flag, state in states.items() if state in (True, "true")]


@dataclass(frozen=True, slots=True)
class _EmbeddedImage:
    file: File

    def __str__(self) -> str:
        return f"{self.file} (imageData)"

    def read(self) -> bytes:
        return _from_base64(self, _load(self.file).image_data)


def read(tree: Tree, request: Request) -> Listing | None:
    documents = tree.with_suffix(".json")
    if not (documents and request.format) and not any(map(_is_labelme, documents)):
        return None
    listing = Listing("LabelMe", "segmentation", others="Images in folders without LabelMe files")
    namesakes = images_by_label(tree.images, documents)
    locator = Locator(tree.images)
    labels: dict[Readable, File] = {}
    kinds: dict[str, set[str | None]] = defaultdict(set)  # the types of each label's shapes
    ticked: dict[File, list[str]] = {}
    for file in (file for file in documents if file in namesakes or _is_labelme(file)):
        listing.sources |= {file, namesakes.get(file)}
        with listing.collecting(split_of(file.folders) or "train"):
            document = _load(file)
            path = document.image_path or file.stem
            image: Readable | None = namesakes.get(file)
            if image is None and document.image_data:
                listing.sources.update(locator.candidates(path, file))
                image = _EmbeddedImage(file)
            image = image or locator.find(path, file, split_of(file.folders))
            if labels.setdefault(image, file) is not file:
                raise CilError(f"{labels[image]} and {file} both label {image}. Remove one.")
            for shape in document.shapes:
                kinds[str(shape.label)].add(shape.shape_type)
            ticked[file] = document.ticked_flags
    places = {place_of(file.folders) for pair in labels.items() for file in pair if isinstance(file, File)}
    for file in (image for image in tree.images if image not in listing.sources and image not in labels):
        if place_of(file.folders) in places and role_of(file.folders) != "labels":
            text = f"{file} has no {file.stem}.json. Label it, save it without shapes if it is empty, or remove it."
            listing.problems.append((split_of(file.folders) or "train", text))
    if any(ticked.values()) and not kinds:
        return _classified_by_flags(tree, listing, labels, ticked)
    if flagged := [file for file, flags in ticked.items() if flags]:
        listing.warnings.append(f"The shapes are the labels, so whole-image flags are left out: {some(flagged, 2)}.")
    areas = {name: types - _WITHOUT_AREA for name, types in kinds.items() if types - _WITHOUT_AREA}
    check_class_count(tree, len(areas) - 2)
    if kinds and not areas:
        listing.problems.append((None, f"{tree} has only points and lines, which have no area. Draw polygons."))
    names = sorted(areas, key=lambda name: (fold(name.strip()), name))
    codes = {name: code | BOX * _are_boxes(name, areas[name]) for code, name in enumerate(names, shapes.FIRST_CODE)}
    legend = shapes.shape_legend(names)
    for image, file in labels.items():
        draw = partial(_draw, file, codes, legend)
        listing.entries.append(Entry(image, file, draw, legend, split_of(file.folders) or "train"))
    return listing


def _are_boxes(name: str, types: Collection[str | None]) -> bool:
    """Whoever draws polygons for a class draws a rectangle only where the object is one."""
    return types == {"rectangle"} and canonical(name) not in (BACKGROUND, IGNORED)


def _classified_by_flags(
    tree: Tree, found: Listing, labels: Mapping[Readable, File], ticked: Mapping[File, list[str]]
) -> Listing:
    labelled = []
    for image, file in labels.items():
        split = split_of(file.folders) or "train"
        if len(ticked[file]) == 1:
            labelled.append((image, ticked[file][0], split))
        else:
            found.problems.append((split, f"{file} has {len(ticked[file])} flags set. Set one, which is its class."))
    return replace(found, format="LabelMe flags", task="classification", entries=classified("", tree, labelled).entries)


def _is_labelme(file: File) -> bool:
    data = read_json(file)
    return b'"shapes"' in data and any(key in data for key in (b'"imagePath"', b'"imageData"', b'"shape_type"'))


def _load(file: File) -> _Document:
    document: _Document = parse(file, read_json(file), _Document, "LabelMe JSON")
    return document


def _from_base64(where: object, text: str | None) -> bytes:
    try:
        return base64.b64decode((text or "").rpartition("base64,")[2])
    except ValueError as error:
        raise CilError(f"{where} is not valid base64. Save the file again in LabelMe.") from error


def _draw(file: File, codes: Mapping[str, int], legend: NameList, size_wh: SizeWH) -> Drawing:
    """In the file's order, as LabelMe's own converters draw it."""
    document = _load(file)
    size_wh = shapes.canvas_size(file, (document.image_width, document.image_height), size_wh)
    found, left_out = [], []
    for number, shape in enumerate(document.shapes, 1):
        if shape.shape_type in _WITHOUT_AREA:
            left_out.append("Points and lines, which have no area,")
        elif str(shape.label) not in codes:
            raise changed(file)
        else:
            runs = _runs(f"{file}, shape {number},", shape, size_wh)
            found.append(shapes.Shape(codes[str(shape.label)], [runs], shape.group_id))
    return shapes.paint(found, legend, size_wh, left_out)


def _runs(where: str, shape: _Shape, size_wh: SizeWH) -> Array:
    shapes.check_point_count(where, bytes(shape.points).count(b"[") - 1)
    points = np.reshape(parse(where, shape.points, list[tuple[float, float]], "LabelMe JSON"), (-1, 2))
    kind = shape.shape_type or "polygon"
    if kind == "mask" and len(points) == 2:
        return _bitmap(where, shape.mask, points.min(axis=0), size_wh)
    if kind == "rectangle" and len(points) in (2, 4):
        points = shapes.box_corners(*points.min(axis=0), *points.max(axis=0))
    elif kind == "circle" and len(points) == 2:  # the centre, and a point on the rim
        points = points[0] + np.hypot(*(points[1] - points[0])) * np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)
    elif kind not in _POLYGONS:
        raise CilError(f"{where} is a {kind!r} of {len(points)} points, which cil cannot fill. Redraw it as a polygon.")
    return shapes.polygon_runs(where, points, size_wh)


def _bitmap(where: str, encoded: str | None, corner_xy: Array, size_wh: SizeWH) -> Array:
    """A PNG that covers the shape's box."""
    with open_image(io.BytesIO(_from_base64(where, encoded)), where) as patch:
        left, top = (int(value) for value in corner_xy.clip(np.negative(patch.size), size_wh))
        whole = patch.convert("L").crop((-left, -top, size_wh[0] - left, size_wh[1] - top))
    return shapes.bitmap_runs(np.asarray(whole) > 0)
