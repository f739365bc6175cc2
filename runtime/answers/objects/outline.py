"""The polygon around a mask."""

import math

import numpy as np
from scipy import ndimage

from cil.runtime.answers.stretch import Stretch
from cil.runtime.arrays import Array

EIGHT_NEIGHBOURS = np.ones((3, 3), bool)
MIN_TOLERANCE = 1.0  # pixels
TOLERANCE_SHARE = 0.005  # of the mask's diagonal


def outline_of(mask: Array, stretch: Stretch | None = None) -> Array:
    """[N, 2] x and y of pixel corners, clockwise around the mask's largest part. Holes are left out."""
    parts, count = ndimage.label(mask, EIGHT_NEIGHBOURS)
    if count > 1:
        mask = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    stretch = stretch or Stretch.none(mask.shape)
    columns, rows = trace(mask).T
    corners = np.stack([stretch.column_edges[columns], stretch.row_edges[rows]], axis=1)
    simple = _simplified(corners, max(MIN_TOLERANCE, TOLERANCE_SHARE * math.hypot(*stretch.box[2:])))
    return simple if len(simple) >= 4 else corners


def trace(mask: Array) -> Array:
    """Every corner of the outer boundary of one connected region.

    Along a row of the grid, the corners pair off into horizontal edges, and along a column into vertical ones.
    So the walk visits only corners, and never the pixels between them.
    """
    padded = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    padded[1:-1, 1:-1] = mask
    top_left, top_right, bottom_left, bottom_right = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    turns = top_left ^ top_right ^ bottom_left ^ bottom_right
    pinches = (top_left == bottom_right) & (top_right == bottom_left) & (top_left != top_right)
    rows, columns = np.nonzero(turns | pinches)
    # The boundary passes twice where two pixels touch diagonally. The first pass goes with the edge to the left.
    passes = 1 + pinches[rows, columns]
    rows, columns = rows.repeat(passes), columns.repeat(passes)
    index = np.arange(len(rows))
    upper_first = np.where(top_left[rows, columns], -index, index)  # which keeps those two pixels in one region
    by_column = np.lexsort((upper_first, rows, columns))
    vertical_partner = np.empty_like(index)
    vertical_partner[by_column] = by_column[index ^ 1]
    partners, corner = vertical_partner.tolist(), 0
    path: list[int] = []
    while not path or corner:
        path += [corner, corner ^ 1]
        corner = partners[corner ^ 1]
    return np.stack([columns[path], rows[path]], axis=1)


def _simplified(corners: Array, tolerance: float) -> Array:
    """Douglas and Peucker's method, on all spans at once. Points are complex, so that a distance is one operation."""
    ring = np.append(corners, corners[:1], axis=0) @ np.array([1, 1j])
    points, kept = ring[:-1], np.zeros(len(ring), bool)
    kept[[0, np.abs(ring - ring[0]).argmax(), -1]] = True
    while True:
        ends, spans = kept.nonzero()[0], kept[:-1].cumsum() - 1
        starts, chords = ring[ends[:-1]], ring[ends[1:]] - ring[ends[:-1]]
        offsets, chords = points - starts[spans], (chords + 1e-9)[spans]  # a span may end where it began
        distances = np.abs(offsets - chords * np.minimum(np.maximum((offsets / chords).real, 0), 1))
        farthest = np.maximum.reduceat(distances, ends[:-1])
        (splits,) = ((distances == farthest[spans]) & (distances > tolerance)).nonzero()
        if not len(splits):
            return corners[kept[:-1]]
        kept[splits[np.append(True, spans[splits[1:]] != spans[splits[:-1]])]] = True  # one in each span
