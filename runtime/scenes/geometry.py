"""Points, segments and polygons. A point is a complex number, x + yj."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from cil.runtime.arrays import Array

Polygon = Sequence[complex]
Box = tuple[float, float, float, float]  # x, y, width, height


def cross(first: complex, second: complex) -> float:
    return (first.conjugate() * second).imag


def dot(first: complex, second: complex) -> float:
    return (first.conjugate() * second).real


def edges(polygon: Polygon) -> Iterator[tuple[complex, complex]]:
    return zip(polygon, [*polygon[1:], polygon[0]], strict=True)


def meeting(start: complex, end: complex, first: complex, second: complex) -> float | None:
    """How far from `start` to `end`, from 0 to 1, that segment meets the one from `first` to `second`."""
    if not (turn := cross(end - start, second - first)):
        return None
    along, along_other = cross(first - start, second - first) / turn, cross(first - start, end - start) / turn
    return along if 0 <= along <= 1 and 0 <= along_other <= 1 else None


def meetings(start: complex, end: complex, polygon: Polygon) -> list[float]:
    return [along for edge in edges(polygon) if (along := meeting(start, end, *edge)) is not None]


def edges_cross(polygon: Polygon) -> bool:
    """Edges that only touch, as neighbours do, do not cross."""
    return any(
        cross(b - a, c - a) * cross(b - a, d - a) < 0 and cross(d - c, a - c) * cross(d - c, b - c) < 0
        for (a, b), (c, d) in combinations(edges(polygon), 2)
    )


def depth(point: complex, polygon: Polygon) -> float:
    """The distance from the nearest edge: positive inside, negative outside."""
    nearest, inside = float("inf"), False
    for start, end in edges(polygon):
        offset, edge = point - start, end - start
        along = min(max((offset / edge).real, 0.0), 1.0) if edge else 0.0
        nearest = min(nearest, abs(offset - along * edge))
        if (offset.imag < 0) != (offset.imag < edge.imag) and offset.real < offset.imag * edge.real / edge.imag:
            inside = not inside
    return nearest if inside else -nearest


def fill(polygon: Polygon, box: tuple[int, int, int, int]) -> Array:
    """bool [height, width]: the pixels of `box` whose centres lie inside."""
    x, y, width, height = box
    starts = np.array(polygon) - complex(x, y)
    spans = np.roll(starts, -1) - starts
    below_start = np.arange(height)[:, None] + 0.5 - starts.imag  # [rows, edges]
    rows, met = np.nonzero((below_start < 0) != (below_start < spans.imag))
    columns = starts.real[met] + below_start[rows, met] * spans.real[met] / spans.imag[met]
    turns = np.zeros((height, width + 1), np.uint8)
    np.add.at(turns, (rows, np.ceil(columns - 0.5).clip(0, width).astype(np.intp)), 1)
    return np.asarray(turns[:, :width].cumsum(axis=1, dtype=np.uint8) % 2 == 1)


def centre_of(box: Box) -> complex:
    return complex(box[0] + box[2] / 2, box[1] + box[3] / 2)


def box_around(points: Polygon) -> Box:
    columns, rows = [point.real for point in points], [point.imag for point in points]
    return min(columns), min(rows), max(columns) - min(columns), max(rows) - min(rows)


def corners_of(box: Box) -> list[complex]:
    x, y, width, height = box
    return [complex(x, y), complex(x + width, y), complex(x + width, y + height), complex(x, y + height)]


def overlap(first: Box, second: Box) -> float:
    """Intersection over union."""
    width = min(first[0] + first[2], second[0] + second[2]) - max(first[0], second[0])
    height = min(first[1] + first[3], second[1] + second[3]) - max(first[1], second[1])
    if width <= 0 or height <= 0:
        return 0.0
    return width * height / (first[2] * first[3] + second[2] * second[3] - width * height)
