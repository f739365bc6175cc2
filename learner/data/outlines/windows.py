"""The part of an image that the outline model is shown."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from cil.runtime.arrays import Array

Box = tuple[float, float, float, float]  # left, top, right, bottom, in pixels

SMALL_SHARE = 1 / 16  # an object that is narrower and lower than this much of a window needs a closer one
CROP_SHARE = 1 / 10  # of that crop, which the object then fills. Its neighbours can use the same crop
SMALLEST_CROP = 256  # pixels. A closer look would show only blur
_PLACES = (0.5, 0.1, 0.3, 0.7, 0.9)  # the middle wins a tie. The outermost leave half the box's size around it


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

    def serves(self, box: Box, wanted: "Window") -> bool:
        """Whether it will do for a box that would get the crop `wanted`."""
        return self.holds(box) and (self.shows_well(box) or self.area <= wanted.area)

    def crop_for(self, box: Box, place: tuple[float, float] = (0.5, 0.5)) -> "Window":
        """Square if this window has the room. `place` is where the box's middle lies in it, in shares of its sides."""
        side = max(SMALLEST_CROP, math.ceil(max(box[2] - box[0], box[3] - box[1]) / CROP_SHARE))
        width, height = min(side, self.width), min(side, self.height)
        left = np.clip((box[0] + box[2]) / 2 - place[0] * width, self.left, self.left + self.width - width)
        top = np.clip((box[1] + box[3]) / 2 - place[1] * height, self.top, self.top + self.height - height)
        return Window(int(left), int(top), width, height)


def shared_crops(whole: Window, boxes: Sequence[Box]) -> Iterator[tuple[Window, list[int]]]:
    """Few windows that show all the boxes well, each with its boxes' indices. A window costs far more than a box."""
    waiting = {index: whole.crop_for(boxes[index]) for index in sorted(range(len(boxes)), key=lambda at: boxes[at][1])}
    while waiting:
        first = next(iter(waiting))
        is_small = not whole.serves(boxes[first], waiting[first])
        windows = [whole.crop_for(boxes[first], place) for place in product(_PLACES, _PLACES)] if is_small else [whole]
        served = (
            [at for at, wanted in waiting.items() if at == first or window.serves(boxes[at], wanted)]
            for window in windows
        )
        window, indices = max(zip(windows, served, strict=True), key=lambda pair: len(pair[1]))
        yield window, indices
        for index in indices:
            del waiting[index]


def bounding_box(mask: Array) -> Box:
    """Of a boolean mask that is not empty."""
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
