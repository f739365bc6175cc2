"""The polygon around a mask."""

import math

import numpy as np
from scipy import ndimage

from cil.runtime.arrays import Array

EIGHT_NEIGHBOURS = np.ones((3, 3), bool)
MIN_TOLERANCE = 1.0  # pixels
TOLERANCE_SHARE = 0.005  # of the mask's diagonal


def outline_of(mask: Array) -> Array:
    """[N, 2] x and y of pixel corners, clockwise around the mask's largest part. Holes are left out."""
    parts, count = ndimage.label(mask, EIGHT_NEIGHBOURS)
    if count > 1:
        mask = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    corners = trace(mask)
    simple = _simplified(corners, max(MIN_TOLERANCE, TOLERANCE_SHARE * math.hypot(*mask.shape)))
    return simple if len(simple) >= 4 else corners


def trace(mask: Array) -> Array:
    """Every corner of the outer boundary of one connected region.

    Along a row of the grid, the corners pair off into horizontal edges, and along a column into vertical ones.
    So the walk visits only corners, and never the pixels between them.
    """
    padded = np.pad(mask, 1)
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
    """Douglas and Peucker's method. Points are complex numbers, so that a distance is one operation."""
    ring = np.append(corners, corners[:1], axis=0) @ np.array([1, 1j])
    farthest = int(np.abs(ring - ring[0]).argmax())
    kept, spans = [0, farthest], [(0, farthest), (farthest, len(corners))]
    while spans:
        first, last = spans.pop()
        if last - first < 2:
            continue
        chord, offsets = ring[last] - ring[first], ring[first + 1 : last] - ring[first]
        nearest = chord * (offsets / chord).real.clip(0, 1) if chord else 0
        distances = np.abs(offsets - nearest)
        if distances.max() > tolerance:
            kept.append(split := first + 1 + int(distances.argmax()))
            spans += [(first, split), (split, last)]
    return corners[sorted(kept)]
