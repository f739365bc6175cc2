"""Cutting a frame into overlapping tiles, and joining their answers. Learning and serving cut alike."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from cil.runtime.arrays import Array
from cil.runtime.engines.engine import Answer
from cil.runtime.errors import CilError
from cil.runtime.vision.images import resize_labels

MAX_TILES = 1024
OVERLAP = 0.25  # the least share of a tile that its neighbour sees too
MIN_VOTE = 0.05  # a cell with a lower score has no say in any box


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


def stitch(frame_hw: tuple[int, ...], tiles: Sequence[Tile], answers: Iterable[Answer]) -> Answer:
    """One answer for the frame, from each tile's answer at the model's size."""
    labels, confidence, votes = np.zeros(frame_hw, np.int32), None, []
    for tile, answer in zip(tiles, answers, strict=True):
        _paste(labels, tile, answer.labels)
        if answer.confidence is not None:
            confidence = np.zeros(frame_hw, np.float32) if confidence is None else confidence
            _paste(confidence, tile, answer.confidence)
        if answer.box_votes is not None:
            votes.append(_votes_in_frame(tile, answer.box_votes))
    return Answer(labels, None, confidence, np.concatenate(votes) if votes else None)


def _paste(frame: Array, tile: Tile, plane: Array) -> None:
    rows, columns = tile
    stretched = resize_labels(plane, (columns.length, rows.length))
    frame[rows.kept, columns.kept] = stretched[rows.kept_within, columns.kept_within]


def _votes_in_frame(tile: Tile, grid: Array) -> Array:
    """[rows, columns, 6] with corners as shares of the tile, to [n, 6] with corners in the frame's pixels."""
    rows, columns = tile
    kept = np.outer(rows.keeps(grid.shape[0]), columns.keeps(grid.shape[1]))
    votes = grid[kept & (grid[..., 1] > MIN_VOTE)]
    votes[:, 2:] = votes[:, 2:] * ([columns.length, rows.length] * 2) + [columns.seen.start, rows.seen.start] * 2
    return votes
