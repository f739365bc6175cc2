"""Polygons, boxes and run-length masks. pycocotools fills them for every format, so all agree to the pixel."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from cil.learner.data.readers import listing
from cil.learner.data.readers.listing import BOX, RECTANGLE, BoxXYXY, Drawing, NameList, SizeWH, size_mismatch
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.model.names import BACKGROUND, IGNORED

MAX_POLYGON_POINTS = 100_000
MAX_OUTLINE_PIXELS = 2_000_000  # pycocotools takes 80 bytes for each
IGNORED_CODE, FIRST_CODE = 1, 2


class Shape(NamedTuple):
    code: int
    parts: Sequence[Array]  # each holds run lengths down the columns, outside and inside in turn
    group: Hashable = None  # shapes of one code and group are the parts of one object
    crowd: bool = False  # it covers many objects, and does not tell them apart
    overshoots: bool = False  # it is a box, and over a tenth of its width or height lies outside the image

    @property
    def area(self) -> int:
        return sum(int(runs[1::2].sum()) for runs in self.parts)


def shape_legend(where: object, names: Sequence[str]) -> NameList:
    """The first name has FIRST_CODE."""
    listing.check_class_count(where, len(names) - 2)  # two may be reserved names
    return NameList([BACKGROUND, IGNORED, *names])


def canvas_size(label: object, stated_wh: tuple[float | None, float | None], size_wh: SizeWH) -> SizeWH:
    """The size on which the shapes were drawn: the image's, upright or on its side."""
    width, height = stated_wh
    if not width or not height:
        return size_wh
    if (width, height) not in (size_wh, size_wh[::-1]):
        raise size_mismatch(label, (width, height), "its image", size_wh)
    return int(width), int(height)


def check_point_count(where: object, count: int) -> None:
    if count > MAX_POLYGON_POINTS:
        raise CilError(f"{where} has a polygon of more than {MAX_POLYGON_POINTS:,} points. Simplify it.")


def polygon_runs(where: object, points_xy: Array, size_wh: SizeWH) -> Array:
    """`points_xy` is [N, 2], with the image's corners at (0, 0) and (width, height)."""
    check_point_count(where, len(points_xy))
    if len(points_xy) < 3:
        return np.array([size_wh[0] * size_wh[1]])
    if not (np.abs(points_xy) <= 10 * max(size_wh)).all():  # false for NaN too
        raise CilError(f"{where} has a point far outside its {size_wh[0]}x{size_wh[1]} image. Mend the shape.")
    if np.abs(points_xy - np.roll(points_xy, 1, axis=0)).max(axis=1).sum() > MAX_OUTLINE_PIXELS:
        raise CilError(f"{where} has an outline longer than {MAX_OUTLINE_PIXELS:,} pixels. Simplify it.")
    (encoded,) = coco_mask.frPyObjects([points_xy.ravel().tolist()], size_wh[1], size_wh[0])
    return _unpack(encoded["counts"])


def box_corners(left: float, top: float, right: float, bottom: float, degrees: float = 0) -> Array:
    """Turned clockwise on the screen, about their centre."""
    corners_xy = np.array([(left, top), (right, top), (right, bottom), (left, bottom)], np.float64)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    centre = corners_xy.mean(axis=0)
    return centre + (corners_xy - centre) @ np.array([[cos, sin], [-sin, cos]]) if degrees else corners_xy


def filled_box(where: object, code: int, corners_xy: Array, size_wh: SizeWH) -> Shape:
    spans, inside = np.ptp(corners_xy, axis=0), np.ptp(corners_xy.clip(0, size_wh), axis=0)
    return Shape(code | BOX, [polygon_runs(where, corners_xy, size_wh)], overshoots=bool((inside < 0.9 * spans).any()))


def outline(where: object, code: int, polygons: Sequence[Any], size_wh: SizeWH, scale: Any = 1) -> Shape:
    """Each polygon is x1, y1, x2, y2 and so on. `scale` is for x and y."""
    if any(len(numbers) % 2 for numbers in polygons):
        raise CilError(f"{where} has a polygon with an odd count of numbers. Write each point as x, y.")
    points = [np.reshape(numbers, (-1, 2)) * scale for numbers in polygons]
    if len(points) == 1 and len(points[0]) in (4, 5):  # the fifth point closes it
        xs, ys = points[0].T.tolist()
        code |= RECTANGLE * (len({*xs}) == len({*ys}) == 2 and len({*zip(xs, ys, strict=True)}) == 4)
    return Shape(code, [polygon_runs(where, points_xy, size_wh) for points_xy in points])


def bitmap_runs(inside: Array) -> Array:
    return _unpack(coco_mask.encode(np.asfortranarray(inside, np.uint8))["counts"])


def rle_runs(where: object, counts: str | Sequence[int], size_wh: SizeWH) -> Array:
    """Checked here, because pycocotools answers runs that stop short with uninitialised memory."""
    runs = _unpack(counts.encode()) if isinstance(counts, str) else np.array(counts, np.int64)
    if runs.sum() != size_wh[0] * size_wh[1] or runs.min() < 0 or runs.max() > runs.sum():
        raise CilError(f"{where} has an RLE mask whose runs do not cover {size_wh[0]}x{size_wh[1]}. Export it again.")
    return runs


def _unpack(text: bytes) -> Array:
    """COCO's compressed runs: signed numbers in groups of five bits, lowest first. Empty if the text is not that."""
    digits = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    if not digits.size or digits.min() < 0 or digits.max() > 63 or digits[-1] & 32:
        return digits[:0]
    ends = np.flatnonzero(digits & 32 == 0)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    shifts = 5 * (np.arange(digits.size) - np.repeat(starts, lengths))
    runs: Array = np.add.reduceat((digits & 31) << shifts, starts) - ((digits[ends] >> 4 & 1) << 5 * lengths)
    for first in (1, 2):  # from the fourth on, each is stored as its difference from the one two places earlier
        runs[first::2] = runs[first::2].cumsum()
    return runs


def paint(
    shapes: Sequence[Shape], legend: NameList, size_wh: SizeWH, left_out: Iterable[str] = (), *, in_order: bool = False
) -> Drawing:
    """Boxes lie under outlines, and the smaller over the larger. `in_order`, a later outline covers an earlier one."""
    by_size = sorted(shapes, key=lambda shape: (-shape.area, legend.declared[shape.code % RECTANGLE]))
    boxes = [shape for shape in by_size if shape.code & BOX]
    outlines = [shape for shape in (shapes if in_order else by_size) if not shape.code & BOX]
    columns = np.zeros(size_wh[0] * size_wh[1], np.uint16)
    for shape in (*boxes, *outlines):
        for runs in shape.parts:
            spanned = runs[1 : len(runs) // 2 * 2]  # a shape touches only the columns that it spans
            inside = np.repeat(np.arange(len(spanned)) % 2 == 0, spanned)
            columns[runs[0] : runs[0] + inside.size][inside] = shape.code
    return Drawing(
        columns.reshape(size_wh).T,
        find_objects=partial(_objects, shapes, size_wh[1]),
        left_out=(*left_out, *("Shapes that cover no pixel of their image" for shape in shapes if not shape.area)),
        overshooting=sum(shape.overshoots for shape in shapes),
    )


def _objects(shapes: Sequence[Shape], height: int) -> Iterator[tuple[int, BoxXYXY]]:
    parts: dict[tuple[int, Hashable], list[Array]] = defaultdict(list)
    for index, shape in enumerate(shapes):
        if not shape.crowd:
            parts[shape.code, ("alone", index) if shape.group is None else shape.group] += shape.parts
    return ((code, box) for (code, _), members in parts.items() if (box := _bounds(members, height)))


def _bounds(parts: Sequence[Array], height: int) -> BoxXYXY | None:
    """The box around the parts' pixels, if they have any."""
    edges = [runs.cumsum()[: len(runs) // 2 * 2].reshape(-1, 2) for runs in parts]
    starts, ends = np.concatenate([np.empty((0, 2), np.int64), *edges]).T
    has_pixels = ends > starts
    if not has_pixels.any():
        return None
    first_columns, first_rows = np.divmod(starts[has_pixels], height)
    last_columns, last_rows = np.divmod(ends[has_pixels] - 1, height)
    wraps = (first_columns != last_columns).any()  # such a run touches the bottom and the top
    top, bottom = (0, height) if wraps else (int(first_rows.min()), int(last_rows.max()) + 1)
    return int(first_columns.min()), top, int(last_columns.max()) + 1, bottom
