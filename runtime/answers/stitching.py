"""Joining the answers of a frame's tiles."""

from collections.abc import Iterable, Sequence

import numpy as np

from cil.runtime.arrays import Array
from cil.runtime.engines.engine import Answer
from cil.runtime.vision.images import resize_labels
from cil.runtime.vision.tiles import Tile

MIN_VOTE = 0.05  # a cell with a lower score has no say in any box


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
