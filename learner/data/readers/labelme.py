"""LabelMe: a JSON file for each image, which may hold the image too."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from msgspec import Raw, Struct

from cil.learner.data.readers import shapes
from cil.learner.data.readers.class_folders import class_entries
from cil.learner.data.readers.documents import parse, read_json
from cil.learner.data.readers.layout import place_of, role_of, split_of
from cil.learner.data.readers.listing import BOX, Drawing, Entry, Listing, NameList, Readable, SizeWH, changed
from cil.learner.data.readers.pairs import Locator, one_file_each
from cil.learner.data.readers.splits import folder_splits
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


@dataclass(frozen=True, slots=True)
class _EmbeddedImage:
    file: File

    def __str__(self) -> str:
        return f"{self.file} (imageData)"

    def read(self) -> bytes:
        return _from_base64(self, _load(self.file).image_data)


def read(tree: Tree, listing: Listing) -> str | None:
    locator = cache(lambda: Locator(tree.images))
    kinds: dict[str, set[str | None]] = defaultdict(set)  # the types of each label's shapes
    ticked: dict[File, list[str]] = {}

    def find_image(file: File, namesake: File | None) -> Readable:
        document = _load(file)
        for shape in document.shapes:
            kinds[str(shape.label)].add(shape.shape_type)
        flags = document.flags if isinstance(document.flags, dict) else {}  # some converters write an empty list
        ticked[file] = [flag for flag, state in flags.items() if state in (True, "true")]
        if namesake is None and document.image_data:
            listing.sources.update(locator().candidates(document.image_path or file.stem, file))
            return _EmbeddedImage(file)
        return namesake or locator().find(document.image_path or file.stem, file, split_of(file.folders))

    if (labels := one_file_each(tree, listing, ".json", _is_labelme, find_image)) is None:
        return None
    listing.others, splits = "Images in folders without LabelMe files", folder_splits(list(labels.values()))
    places = {place_of(file.folders) for pair in labels.items() for file in pair if isinstance(file, File)}
    for file in (image for image in tree.images if image not in listing.sources and image not in labels):
        if place_of(file.folders) in places and role_of(file.folders) != "labels":
            text = f"{file} has no {file.stem}.json. Label it, save it without shapes if it is empty, or remove it."
            listing.problems.append((split_of(file.folders) or "train", text))
    if any(ticked.values()) and not kinds:
        for file in (file for file in labels.values() if len(ticked[file]) != 1):
            listing.problems.append((splits[file], f"{file} has {len(ticked[file])} flags set. Set one, its class."))
        classes = [(image, ticked[file][0], splits[file]) for image, file in labels.items() if ticked[file]]
        listing.task, listing.entries = "classification", class_entries(tree, classes)
        return "LabelMe flags"
    if flagged := [file for file, flags in ticked.items() if flags]:
        listing.warnings.append(f"The shapes are the labels, so whole-image flags are left out: {some(flagged, 2)}.")
    areas = {name: types - _WITHOUT_AREA for name, types in kinds.items() if types - _WITHOUT_AREA}
    if kinds and not areas:
        listing.problems.append((None, f"{tree} has only points and lines, which have no area. Draw polygons."))
    names = sorted(areas, key=lambda name: (fold(name.strip()), name))
    # Whoever draws polygons for a class draws a rectangle only where the object is one.
    boxed = [name for name in names if areas[name] == {"rectangle"} and canonical(name) not in (BACKGROUND, IGNORED)]
    codes = {name: code | BOX * (name in boxed) for code, name in enumerate(names, shapes.FIRST_CODE)}
    legend = shapes.shape_legend(tree, names)
    for image, file in labels.items():
        listing.entries.append(Entry(image, file, partial(_draw, file, codes, legend), legend, splits[file]))
    return "LabelMe"


def _is_labelme(file: File) -> bool:
    data = read_json(file)
    return b'"shapes"' in data and any(key in data for key in (b'"imagePath"', b'"imageData"', b'"shape_type"'))


def _load(file: File) -> _Document:
    return parse(file, read_json(file), _Document, "LabelMe JSON")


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
    return shapes.paint(found, legend, size_wh, left_out, in_order=True)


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
