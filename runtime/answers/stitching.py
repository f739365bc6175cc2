"""Joining the answers of a frame's tiles into planes that stay at the model's size."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cil.runtime.answers.stretch import Stretch
from cil.runtime.arrays import Array, Labels
from cil.runtime.engines.engine import Answer
from cil.runtime.vision.images import resize_labels
from cil.runtime.vision.tiles import Span, Tile

MIN_VOTE = 0.1  # a cell with a lower score has no say in any box


class TileVotes(NamedTuple):
    votes: Array  # [n, 6] mask value, score, left, top, right, bottom, in the frame's pixels
    kept: Array  # [n] whether the cell lies in the part of the tile that is kept
    seen: Array  # the tile's left, top, right and bottom
    cell_area: float  # in the frame's pixels


class Stitched(NamedTuple):
    """A frame's answer. A classifier's has no stretch."""

    labels: Labels
    score: float | None
    confidence: Array | None
    box_votes: tuple[TileVotes, ...]  # empty without learned boxes
    extras: Mapping[str, Array]  # planes are joined as the labels are, and all else is stacked by tile
    stretch: Stretch | None


class _Axis(NamedTuple):
    """Along one axis of the joined planes. Spans go by where they start in the frame."""

    edges: Array  # in the frame's pixels
    sources: dict[int, Array]  # the lines of a tile's plane that show in the frame
    targets: dict[int, slice]  # where those lie in the joined plane


def stitch(frame_hw: tuple[int, ...], tiles: Sequence[Tile], answers: Iterable[Answer]) -> Stitched:
    """One answer for the frame, from each tile's. Outside the tiles, every plane is 0."""
    planes: dict[str, Array] = {}
    votes, measures = [], defaultdict(list)
    for index, (tile, answer) in enumerate(zip(tiles, answers, strict=True)):
        height, width = answer.labels.shape
        if index == 0:
            rows = _axis(frame_hw[0], tuple(_bounds(item.rows) for item in tiles), height)
            columns = _axis(frame_hw[1], tuple(_bounds(item.columns) for item in tiles), width)
        top, left = tile.rows.seen.start, tile.columns.seen.start
        for name, output in {"labels": answer.labels, "confidence": answer.confidence, **answer.extras}.items():
            if output is not None and output.ndim == 2:
                if name not in planes:
                    planes[name] = np.zeros((len(rows.edges) - 1, len(columns.edges) - 1), output.dtype)
                plane = output if output.shape == (height, width) else resize_labels(output, (width, height))
                shown = _lines(_lines(plane, rows.sources[top], 0), columns.sources[left], 1)
                planes[name][rows.targets[top], columns.targets[left]] = shown
            elif output is not None:
                measures[name].append(output)
        if answer.box_votes is not None:
            votes.append(_votes_in_frame(tile, answer.box_votes))
    labels, confidence = planes.pop("labels"), planes.pop("confidence", None)
    extras = planes | {name: np.stack(by_tile) for name, by_tile in measures.items()}
    return Stitched(labels, None, confidence, tuple(votes), extras, Stretch(rows.edges, columns.edges))


def _bounds(span: Span) -> tuple[int, int, int, int]:
    return span.seen.start, span.seen.stop, span.kept.start, span.kept.stop


@lru_cache(maxsize=64)  # a camera's are the same in every frame
def _axis(frame_length: int, bounds: tuple[tuple[int, int, int, int], ...], lines: int) -> _Axis:
    """Each of the frame's pixels takes the line under its centre, as `resize_labels` has it."""
    spans = [Span(slice(*ends[:2]), slice(*ends[2:])) for ends in dict.fromkeys(bounds)]
    count = int(spans[0].kept.start > 0)  # one line stands for all that lies before the region of interest
    edges, sources, targets = [np.zeros(count, int)], {}, {}
    for span in spans:
        start = span.seen.start
        under = (2 * np.arange(span.length)[span.kept_within] + 1) * lines // (2 * span.length)
        firsts = np.flatnonzero(np.diff(under, prepend=-1))
        edges.append(span.kept.start + firsts)
        sources[start], targets[start] = under[firsts], slice(count, count + len(firsts))
        count += len(firsts)
    return _Axis(np.concatenate([*edges, sorted({spans[-1].kept.stop, frame_length})]), sources, targets)


def _lines(plane: Array, chosen: Array, axis: int) -> Array:
    return plane if len(chosen) == plane.shape[axis] else plane.take(chosen, axis)


def _votes_in_frame(tile: Tile, grid: Array) -> TileVotes:
    """`grid` is [rows, columns, 6], with corners as shares of the tile."""
    rows, columns = tile
    seen = np.array([columns.seen.start, rows.seen.start, columns.seen.stop, rows.seen.stop])
    voting = grid[..., 1] > MIN_VOTE
    votes = grid[voting]
    votes[:, 2:] = votes[:, 2:] * ([columns.length, rows.length] * 2) + seen[[0, 1, 0, 1]]
    kept = np.outer(rows.keeps(grid.shape[0]), columns.keeps(grid.shape[1]))[voting]
    return TileVotes(votes, kept, seen, rows.length * columns.length / voting.size)
