"""Scores for objects and tracks, written apart from cil's own scorer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.arrays import Array

MIN_IOU = 0.5


class Box(NamedTuple):
    name: str
    corners: tuple[float, float, float, float]  # left, top, right, bottom
    track: int | None = None
    scored: bool = True

    @classmethod
    def of(cls, found: FoundObject) -> "Box":
        x, y, width, height = found.box
        return cls(found.name, (x, y, x + width, y + height), found.id)


def ious(first: Sequence[Box], second: Sequence[Box]) -> Array:
    a, b = (np.array([box.corners for box in boxes], float).reshape(-1, 4) for boxes in (first, second))
    shared = (np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])).clip(min=0).prod(-1)
    return shared / ((a[:, 2:] - a[:, :2]).prod(-1)[:, None] + (b[:, 2:] - b[:, :2]).prod(-1) - shared)


def matches(truth: Sequence[Box], found: Sequence[Box]) -> list[tuple[int, int]]:
    overlap = ious(truth, found)
    pairs = zip(*linear_sum_assignment(overlap * (overlap >= MIN_IOU), maximize=True), strict=True)
    return [(row, column) for row, column in pairs if overlap[row, column] >= MIN_IOU]


def without_unscored(truth: Sequence[Box], found: Sequence[Box]) -> tuple[list[Box], list[Box]]:
    """Finding a box that is not scored is neither right nor wrong."""
    excused = {column for row, column in matches(truth, found) if not truth[row].scored}
    return [box for box in truth if box.scored], [box for index, box in enumerate(found) if index not in excused]


@dataclass
class Hits:
    hits: int = 0
    real: int = 0
    found: int = 0

    def add(self, truth: Sequence[Box], found: Sequence[Box]) -> None:
        self.hits += len(matches(truth, found))
        self.real += len(truth)
        self.found += len(found)

    @property
    def f1(self) -> float:
        return 200 * self.hits / max(1, self.real + self.found)

    @property
    def recall(self) -> float:
        return 100 * self.hits / max(1, self.real)

    def __str__(self) -> str:
        return f"F1 {self.f1:.1f}, recall {self.recall:.1f} ({self.hits} of {self.real}, {self.found} found)"


def idf1(truths: Sequence[Sequence[Box]], tracked: Sequence[Sequence[Box]]) -> float:
    """Each true track is paired with the one id that follows it best, for the whole recording."""
    frames = [without_unscored(*frame) for frame in zip(truths, tracked, strict=True)]
    together: Counter[tuple[int | None, int | None]] = Counter()
    for truth, found in frames:
        together.update((truth[i].track, found[j].track) for i, j in np.argwhere(ious(truth, found) >= MIN_IOU))
    true_ids, found_ids = ({pair[side] for pair in together} for side in (0, 1))
    table = np.array([[together[true_id, found_id] for found_id in found_ids] for true_id in true_ids], ndmin=2)
    agreeing = table[linear_sum_assignment(table, maximize=True)].sum()
    return float(200 * agreeing / sum(len(truth) + len(found) for truth, found in frames))


def true_crossings(truths: Sequence[Sequence[Box]], x: float) -> tuple[int, int]:
    """To the right, and to the left."""
    sides = defaultdict(list)
    for box in (box for truth in truths for box in truth if box.scored):
        sides[box.track].append((box.corners[0] + box.corners[2]) / 2 >= x)
    moves = Counter(move for track in sides.values() for move in pairwise(track))
    return moves[False, True], moves[True, False]
