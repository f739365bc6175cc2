"""From the cells' votes to one box for each object, within a tile and across tiles."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from cil.runtime.answers.stitching import TileVotes
from cil.runtime.answers.stretch import Stretch
from cil.runtime.arrays import Array, Labels

MIN_SCORE = 0.3  # of an object's best cell, which a thin or half-hidden object only partly fills
SAME_OBJECT_IOU = 0.3  # the votes that overlap the best by more are averaged into its box
MIN_SUPPORT = 1.0  # the sum of those votes' scores
FULL_CELLS = 16  # a box of fewer cells has fewer voters, and needs that much less support


class Box(NamedTuple):
    score: float
    corners: Array  # left, top, right and bottom, in the frame's pixels
    kept: bool = True  # some of its cells lie in the part of its tile that is kept


def fuse(scores: Array, corners: Array, kept: Array, cell_area: float) -> Iterator[Box]:
    """Non-maximum suppression with box voting, best first. docs/development/finding-objects.md gives the same steps.

    A vote counts once, or else the cells between two objects would make a third from their neighbours' votes.
    """
    left, top, right, bottom = np.ascontiguousarray(corners.T)
    areas, contenders = (right - left) * (bottom - top), scores.copy()
    while contenders[best := contenders.argmax()] > MIN_SCORE:
        shared_width = (np.minimum(right, right[best]) - np.maximum(left, left[best])).clip(min=0)
        shared = shared_width * (np.minimum(bottom, bottom[best]) - np.maximum(top, top[best])).clip(min=0)
        ious = shared / (areas + areas[best] - shared).clip(min=1e-6)
        weights = contenders * (ious > SAME_OBJECT_IOU)
        contenders[ious > SAME_OBJECT_IOU] = contenders[best] = 0
        if weights.sum() > MIN_SUPPORT * min(1, max(0, areas[best]) / cell_area / FULL_CELLS):
            yield Box(float(scores[best]), weights @ corners / weights.sum(), bool(weights @ kept))


def voted_boxes(tiles: Sequence[TileVotes], value: int, labels: Labels, stretch: Stretch) -> list[Box]:
    """Of one class, best first. Two tiles' boxes are one object's if they hold the same pixels where both tiles see."""
    boxes: dict[tuple[int, int], Box] = {}  # by the number of its tile, and its own
    by_tile: dict[int, list[Box]] = {}
    for number, (votes, kept, _, cell_area) in enumerate(tiles):
        if (own := votes[:, 0] == value).any():
            by_tile[number] = list(fuse(votes[own, 1], votes[own, 2:], kept[own], cell_area))
            boxes |= {(number, index): box for index, box in enumerate(by_tile[number])}
    objects = DisjointSet(boxes)
    for first, second in combinations(by_tile, 2):
        if (seam := _common(tiles[first].seen, tiles[second].seen)) is not None:
            for one, other in _matches(by_tile[first], by_tile[second], seam, labels, value, stretch):
                objects.merge((first, one), (second, other))
    joined = [_joined([boxes[key] for key in keys]) for keys in objects.subsets()]
    return sorted((box for box in joined if box.kept), key=lambda box: -box.score)


def _matches(
    ones: list[Box], others: list[Box], seam: Array, labels: Labels, value: int, stretch: Stretch
) -> Iterator[tuple[int, int]]:
    """Each box has one partner at most, so that neighbours that overlap stay apart."""

    def pixels(*rectangles: Array) -> int:
        common = _common(seam, *rectangles)
        return 0 if common is None else int(np.count_nonzero(labels[stretch.window(common)] == value))

    left, right = ({n: area for n, box in enumerate(side) if (area := pixels(box.corners))} for side in (ones, others))
    shared = {(one, other): pixels(ones[one].corners, others[other].corners) for one in left for other in right}
    ious = {(one, other): both / (left[one] + right[other] - both) for (one, other), both in shared.items()}
    for one, other in sorted(ious, key=ious.__getitem__, reverse=True):
        if ious[one, other] > SAME_OBJECT_IOU and one in left and other in right:
            del left[one], right[other]
            yield one, other


def _common(*rectangles: Array) -> Array | None:
    lefts, tops, rights, bottoms = zip(*rectangles, strict=True)
    left, top, right, bottom = max(lefts), max(tops), min(rights), min(bottoms)
    return np.array([left, top, right, bottom]) if left < right and top < bottom else None


def _joined(parts: list[Box]) -> Box:
    if len(parts) == 1:
        return parts[0]
    corners = np.array([part.corners for part in parts])
    around = np.concatenate([corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)])
    return Box(max(part.score for part in parts), around, any(part.kept for part in parts))
