"""Objects of the classes whose labels told objects apart: each voted box, with its own pixels."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.objects.votes import Box, voted_boxes
from cil.runtime.answers.stitching import TileVotes
from cil.runtime.answers.stretch import Stretch, Window
from cil.runtime.arrays import Array, Labels

MIN_EXTENT = 0.6  # a box whose pixels span less of its area is drawn tightly around them
SLIVER_SHARE, SLIVER_SCORE = 0.5, 0.75  # a box needs this share of its pixels outside those that are so much surer
SAME_THING_IOU = 0.7  # of two classes' boxes, beyond which the one with far fewer pixels is the other's fringe
FRINGE_SHARE = 0.5  # of the other's pixels


def boxed_objects(
    labels: Labels,
    names: Mapping[int, str],
    tiles: Sequence[TileVotes],
    stretch: Stretch,
    regions: list[FoundObject],
    *,
    fit: bool,
) -> list[FoundObject]:
    """`regions` are the other classes' objects."""
    voted = np.unique(np.concatenate([tile.votes[:, 0] for tile in tiles])).astype(int).tolist()
    pairs = [
        pair
        for value in voted
        if value in names
        for pair in _with_pixels(
            labels, value, names[value], voted_boxes(tiles, value, labels, stretch), stretch, fit=fit
        )
    ]
    return _without_fringes(pairs, regions) if pairs else []


def _with_pixels(
    labels: Labels, value: int, name: str, boxes: list[Box], stretch: Stretch, *, fit: bool
) -> Iterator[tuple[Box, FoundObject]]:
    """A pixel of the class goes to the box in which it lies most centrally. A box without any is no object."""
    boxes = _without_slivers(labels == value, boxes, stretch) if fit else boxes
    owners, distances = np.full(labels.shape, -1, np.int32), np.full(labels.shape, np.inf, np.float32)
    windows = [stretch.window(box.corners) for box in boxes]
    for index, window in enumerate(windows):
        height, width = distances[window].shape
        distance = _off_centre(height)[:, None] + _off_centre(width)
        nearer = distance < distances[window]
        np.copyto(owners[window], index, where=nearer)
        np.copyto(distances[window], distance, where=nearer)
    for index, (box, window) in enumerate(zip(boxes, windows, strict=True)):
        if (mask := (owners[window] == index) & (labels[window] == value)).any():
            fitted = _fitted(mask, MIN_EXTENT if fit else 0)
            yield box, FoundObject.of(name, value, box.score, mask[fitted], stretch.within(window).within(fitted))


def _without_slivers(found: Array, boxes: list[Box], stretch: Stretch) -> list[Box]:
    """Cells at the side of an unfamiliar object may vote for a box beside it, which holds little but that side."""
    kept, claims = [], np.zeros(found.shape, np.float32)  # the score of the best box around each pixel
    for box in boxes:
        window = stretch.window(box.corners)
        pixels, is_claimed = found[window], SLIVER_SCORE * claims[window] > box.score
        if (pixels & ~is_claimed).sum() >= SLIVER_SHARE * pixels.sum():
            kept.append(box)
            np.maximum(claims[window], box.score, out=claims[window])
    return kept


def _fitted(mask: Array, min_extent: float) -> Window:
    """The voted box is steadier than the mask's extent, and holds what a neighbour hides. So it stays if it fits."""
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    extent = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return extent if mask[extent].size < min_extent * mask.size else np.s_[0 : mask.shape[0], 0 : mask.shape[1]]


def _without_fringes(pairs: list[tuple[Box, FoundObject]], regions: list[FoundObject]) -> list[FoundObject]:
    """Where two classes claim one thing, the loser keeps a few pixels along its edge, and votes for all of it."""
    around_regions = [(x, y, x + width, y + height) for x, y, width, height in (found.box for found in regions)]
    corners = np.array([*(box.corners for box, _ in pairs), *around_regions])
    values, areas = np.array([(found.value, found.area) for found in (*(found for _, found in pairs), *regions)]).T
    sides = np.minimum(corners[:, None, 2:], corners[:, 2:]) - np.maximum(corners[:, None, :2], corners[:, :2])
    shared, sizes = sides.clip(min=0).prod(axis=2), (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    same_thing = (shared > SAME_THING_IOU * (sizes[:, None] + sizes - shared)) & (values[:, None] != values)
    is_fringe = (same_thing & (areas[:, None] < FRINGE_SHARE * areas)).any(axis=1)
    return [found for (_, found), fringe in zip(pairs, is_fringe, strict=False) if not fringe]


def _off_centre(length: int) -> Array:
    """The squared distance of each pixel from the middle, as a share of the length."""
    return np.square((np.arange(length, dtype=np.float32) + 0.5) / max(1, length) - 0.5)
