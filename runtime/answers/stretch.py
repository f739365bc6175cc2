"""From planes at the model's size to the frame's pixels, without visiting those pixels until someone asks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cil.runtime.arrays import Array

Window = tuple[slice, slice]  # rows and columns of a small plane


@dataclass(frozen=True, eq=False)
class Stretch:
    """Each pixel of a small plane stands for a rectangle of the frame's, so areas and boxes come out exactly."""

    row_edges: Array  # [rows + 1] rising: where in the frame each row begins, and where the last ends
    column_edges: Array

    @classmethod
    def none(cls, shape_hw: tuple[int, ...], origin_xy: tuple[int, ...] = (0, 0)) -> "Stretch":
        return cls(origin_xy[1] + np.arange(shape_hw[0] + 1), origin_xy[0] + np.arange(shape_hw[1] + 1))

    @cached_property
    def heights(self) -> Array:
        return self.row_edges[1:] - self.row_edges[:-1]

    @cached_property
    def widths(self) -> Array:
        return self.column_edges[1:] - self.column_edges[:-1]

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The x, y, width and height that it covers."""
        x, y = int(self.column_edges[0]), int(self.row_edges[0])
        return x, y, int(self.column_edges[-1]) - x, int(self.row_edges[-1]) - y

    def within(self, window: Window) -> "Stretch":
        rows, columns = window
        return Stretch(self.row_edges[rows.start : rows.stop + 1], self.column_edges[columns.start : columns.stop + 1])

    def window(self, corners: Array) -> Window:
        """The nearest to a rectangle of the frame: left, top, right and bottom."""
        left, top, right, bottom = corners.tolist()
        return _nearest(self.row_edges, top, bottom), _nearest(self.column_edges, left, right)

    def of(self, plane: Array) -> Array:
        return plane.repeat(self.widths, axis=1).repeat(self.heights, axis=0)

    def total(self, plane: Array) -> float:
        """The sum of the stretched plane. For a mask, that is its area."""
        return float(self.heights @ (plane @ self.widths.astype(np.float32)))  # floats are faster, and exact for a row

    def areas(self, labels: Array) -> Array:
        """The frame's pixels of each mask value."""
        return np.bincount(labels.ravel(), np.outer(self.heights, self.widths).ravel()).astype(np.int64)


def _nearest(edges: Array, start: float, stop: float) -> slice:
    first, last = np.interp((start, stop), edges, np.arange(len(edges))).tolist()
    return slice(round(first), round(last))
