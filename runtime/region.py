"""Which part of a frame the model sees, and in how many tiles."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from numbers import Integral

import numpy as np

from cil.runtime.arrays import Pixels
from cil.runtime.engines.engine import Answer
from cil.runtime.errors import CilError
from cil.runtime.images import resize_labels
from cil.runtime.manifest import Task

MIN_TILE = 16
MAX_TILES = 1024
OVERLAP = 0.25  # the least share of a tile that its neighbour sees too

RoiLike = str | Sequence[int] | None
TileLike = str | int | Sequence[int] | None


@dataclass(frozen=True)
class Region:
    roi_xywh: tuple[int, ...] | None = None
    tile_wh: tuple[int, ...] | None = None

    @classmethod
    def parse(cls, roi: RoiLike, tile: TileLike) -> "Region":
        box, sides = _whole_numbers(roi), _whole_numbers(tile)
        if box is not None and (len(box) != 4 or min(box) < 0 or min(box[2:]) < 1):
            raise CilError(f"--roi {roi} is not a rectangle. Give X,Y,WIDTH,HEIGHT in pixels, such as 0,120,640,360.")
        if sides is not None and (len(sides) not in (1, 2) or min(sides) < MIN_TILE):
            raise CilError(f"--tile {tile} is not a tile size. Give N or WxH in pixels, {MIN_TILE} or more a side.")
        return cls(box, sides and (sides[0], sides[-1]))

    def check_task(self, task: Task) -> None:
        if self.tile_wh and task == "classification":
            raise CilError("--tile needs a segmentation model, and this one classifies whole images. Leave it out.")

    def box(self, frame: Pixels) -> tuple[int, int, int, int]:
        """The x, y, width and height to work on."""
        height, width = frame.shape[:2]
        x, y, across, down = self.roi_xywh or (0, 0, width, height)
        if x + across > width or y + down > height:
            raise CilError(
                f"--roi {x},{y},{across},{down} reaches outside a frame of {width}x{height} pixels. "
                "Give X,Y,WIDTH,HEIGHT within it."
            )
        return x, y, across, down

    def view_wh(self, frame: Pixels) -> tuple[int, int]:
        """The size of what the model sees at a time."""
        _, _, across, down = self.box(frame)
        tile_width, tile_height = self.tile_wh or (across, down)
        return min(across, tile_width), min(down, tile_height)

    def answer(self, frame: Pixels, run: Callable[[Pixels], Answer]) -> Answer:
        """Labels at the frame's size. Outside the region of interest they are 0."""
        (height, width), (x, y, across, down) = frame.shape[:2], self.box(frame)
        part = frame[y : y + down, x : x + across]
        labels, score = _tiled(part, self.tile_wh, run) if self.tile_wh else _whole(part, run)
        if labels.ndim and self.roi_xywh:
            labels = np.pad(labels, ((y, height - y - down), (x, width - x - across)))
        return Answer(labels, score)


def _whole_numbers(value: TileLike) -> tuple[int, ...] | None:
    """Empty if the value is anything else."""
    if value is None:
        return None
    if isinstance(value, str):
        words = re.split(r"\s*[,xX×]\s*|\s+", value.strip())
        return tuple(map(int, words)) if all(re.fullmatch(r"[0-9]{1,9}", word) for word in words) else ()
    items = np.ravel(value).tolist()
    return tuple(items) if all(isinstance(item, Integral) for item in items) else ()


def _whole(part: Pixels, run: Callable[[Pixels], Answer]) -> Answer:
    labels, score = run(part)
    return Answer(resize_labels(labels, (part.shape[1], part.shape[0])) if labels.ndim else labels, score)


def _tiled(part: Pixels, tile_wh: tuple[int, ...], run: Callable[[Pixels], Answer]) -> Answer:
    height, width = part.shape[:2]
    rows, columns = _spans(height, tile_wh[1]), _spans(width, tile_wh[0])
    if (count := len(rows) * len(columns)) > MAX_TILES:
        raise CilError(f"{width}x{height} pixels make {count:,} tiles, and the limit is {MAX_TILES:,}. Raise --tile.")
    labels = np.empty((height, width), np.int32)
    for (down, kept_rows), (across, kept_columns) in product(rows, columns):
        labels[down, across][kept_rows, kept_columns] = _whole(part[down, across], run).labels[kept_rows, kept_columns]
    return Answer(labels, None)


def _spans(length: int, tile: int) -> list[tuple[slice, slice]]:
    """Each tile's span, and the part of the tile that is kept: neighbours meet in the middle of their overlap."""
    tile = min(tile, length)
    gaps = math.ceil((length - tile) / (tile * (1 - OVERLAP)))
    starts = [(length - tile) * index // max(gaps, 1) for index in range(gaps + 1)]
    seams = [0, *((left + tile + right) // 2 for left, right in pairwise(starts)), length]
    return [
        (slice(start, start + tile), slice(first - start, last - start))
        for start, (first, last) in zip(starts, pairwise(seams), strict=True)
    ]
