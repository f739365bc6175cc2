"""Objects from the cells' votes for boxes, for the classes whose labels told objects apart.

docs/objects.md gives the same steps for other runtimes.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.stretch import Stretch
from cil.runtime.arrays import Array, Labels

MIN_VOTE = 0.1  # a cell with a lower score has no say
MIN_SCORE = 0.3  # of an object's best cell, which a thin or half-hidden object only partly fills
SAME_OBJECT_IOU = 0.3  # the votes that overlap the best by more are averaged into its box
MIN_SUPPORT = 1.0  # the sum of those votes' scores


def boxed_objects(labels: Labels, names: Mapping[int, str], votes: Array, stretch: Stretch) -> Iterator[FoundObject]:
    """`votes` [N, 6]: mask value, score, left, top, right and bottom, in the frame's pixels."""
    votes = votes[votes[:, 1] > MIN_VOTE]
    for value in np.unique(votes[:, 0]).astype(int).tolist():
        if value in names:
            own = votes[votes[:, 0] == value]
            yield from _with_pixels(labels, value, names[value], list(fuse(own[:, 1], own[:, 2:])), stretch)


def fuse(scores: Array, corners: Array) -> Iterator[tuple[float, Array]]:
    """Non-maximum suppression with box voting: each object's score and corners, best first.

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
        if weights.sum() > MIN_SUPPORT:
            yield float(scores[best]), weights @ corners / weights.sum()


def _with_pixels(
    labels: Labels, value: int, name: str, boxes: list[tuple[float, Array]], stretch: Stretch
) -> Iterator[FoundObject]:
    """A pixel of the class goes to the box in which it lies most centrally. A box without any is no object."""
    owners, distances = np.full(labels.shape, -1, np.int32), np.full(labels.shape, np.inf, np.float32)
    windows = []
    for index, (_, corners) in enumerate(boxes):
        left, right = _nearest_edges(stretch.column_edges, corners[0::2])
        top, bottom = _nearest_edges(stretch.row_edges, corners[1::2])
        windows.append(window := np.s_[top:bottom, left:right])
        distance = _off_centre(bottom - top)[:, None] + _off_centre(right - left)
        nearer = distance < distances[window]
        np.copyto(owners[window], index, where=nearer)
        np.copyto(distances[window], distance, where=nearer)
    for index, ((score, _), window) in enumerate(zip(boxes, windows, strict=True)):
        mask = (owners[window] == index) & (labels[window] == value)
        if mask.any():
            yield FoundObject.of(name, value, score, mask, stretch.within(window))


def _nearest_edges(edges: Array, places: Array) -> list[int]:
    return list(np.interp(places, edges, np.arange(len(edges))).round().astype(int).tolist())


def _off_centre(length: int) -> Array:
    """The squared distance of each pixel from the middle, as a share of the length."""
    return np.square((np.arange(length, dtype=np.float32) + 0.5) / max(1, length) - 0.5)
