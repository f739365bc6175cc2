"""The part of an image that the outline model is shown."""

import math
from typing import NamedTuple

import numpy as np

from cil.runtime.arrays import Array

Box = tuple[float, float, float, float]  # left, top, right, bottom, in pixels

SMALL_SHARE = 1 / 16  # an object that is narrower and lower than this much of a window needs a closer one
CROP_SHARE = 1 / 10  # of that crop, which the object then fills. Its neighbours can use the same crop
SMALLEST_CROP = 256  # pixels. A closer look would show only blur


class Window(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @classmethod
    def covering(cls, box: Box) -> "Window":
        left, top = max(0, math.floor(box[0])), max(0, math.floor(box[1]))
        return cls(left, top, max(1, math.ceil(box[2]) - left), max(1, math.ceil(box[3]) - top))

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    @property
    def area(self) -> int:
        return self.width * self.height

    def holds(self, box: Box) -> bool:
        right, bottom = self.left + self.width, self.top + self.height
        return self.left <= box[0] and self.top <= box[1] and box[2] <= right and box[3] <= bottom

    def shows_well(self, box: Box) -> bool:
        return max((box[2] - box[0]) / self.width, (box[3] - box[1]) / self.height) >= SMALL_SHARE

    def crop_for(self, box: Box) -> "Window":
        """Around the box, and square if this window has the room."""
        side = max(SMALLEST_CROP, math.ceil(max(box[2] - box[0], box[3] - box[1]) / CROP_SHARE))
        width, height = min(side, self.width), min(side, self.height)
        left = np.clip((box[0] + box[2] - width) / 2, self.left, self.left + self.width - width)
        top = np.clip((box[1] + box[3] - height) / 2, self.top, self.top + self.height - height)
        return Window(int(left), int(top), width, height)


def bounding_box(mask: Array) -> Box:
    """Of a boolean mask that is not empty."""
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
