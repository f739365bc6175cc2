"""Cutting a frame into overlapping tiles. Learning and serving cut alike."""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from cil.runtime.arrays import Array
from cil.runtime.errors import CilError

MAX_TILES = 1024
OVERLAP = 0.25  # the least share of a tile that its neighbour sees too


class Span(NamedTuple):
    """Along one axis, in the frame's pixels. Neighbours' kept parts meet in the middle of their overlap."""

    seen: slice
    kept: slice

    @property
    def length(self) -> int:
        return int(self.seen.stop - self.seen.start)

    @property
    def kept_within(self) -> slice:
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)

    def keeps(self, cells: int) -> Array:
        """[cells] Whether the middle of each of so many equal cells lies in the kept part."""
        middles = self.seen.start + (np.arange(cells) + 0.5) * self.length / cells
        return (self.kept.start <= middles) & (middles < self.kept.stop)


class Tile(NamedTuple):
    rows: Span
    columns: Span


def cut_into_tiles(box_xywh: Sequence[int], tile_wh: Sequence[int] | None) -> list[Tile]:
    """Without a tile size, the box is one tile."""
    x, y, width, height = box_xywh
    tile_width, tile_height = tile_wh or (width, height)
    rows, columns = _spans(y, height, tile_height), _spans(x, width, tile_width)
    if (count := len(rows) * len(columns)) > MAX_TILES:
        raise CilError(f"{width}x{height} pixels make {count:,} tiles, and the limit is {MAX_TILES:,}. Raise --tile.")
    return [Tile(*spans) for spans in product(rows, columns)]


def _spans(origin: int, length: int, tile: int) -> list[Span]:
    tile = min(tile, length)
    gaps = math.ceil((length - tile) / (tile * (1 - OVERLAP)))
    starts = [origin + (length - tile) * index // max(gaps, 1) for index in range(gaps + 1)]
    seams = [origin, *((left + tile + right) // 2 for left, right in pairwise(starts)), origin + length]
    return [Span(slice(start, start + tile), slice(*kept)) for start, kept in zip(starts, pairwise(seams), strict=True)]
