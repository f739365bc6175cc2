"""Which pieces of a class's mask are one object with gaps. Distances are in pixels at the model's size.

Two compact things side by side stay two, however near. What breaks up is slender, or sheds crumbs, or shows a slit.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from cil.runtime.answers.stretch import Window
from cil.runtime.arrays import Array

SLENDER = 6.0  # the least diagonal of a slender piece's box, in the piece's own mean widths
END_GAP, WIDER = 14, 2.0  # a slender piece goes on across a patch, in another or in a dash up to so much wider
CRUMB_SHARE, CRUMB_GAP = 0.1, 7  # a piece with less of its neighbour's area belongs to it, across half a patch
SLIT_GAP, SLIT_SHARE = 3, 0.75  # pieces so near are one if they face each other along that much of the smaller's side
MAX_PIECES = 1000  # only so many, the largest, are looked at


def join_pieces(pieces: Array, windows: Sequence[Window], areas: Array, whole: Array) -> list[list[int]]:
    """Groups of indices. `pieces` holds index + 1 for each. Of two that join, the larger must be `whole`."""
    groups, order = DisjointSet(range(len(windows))), np.argsort(-areas, kind="stable")[:MAX_PIECES]
    corners = np.array([(rows.start, columns.start, rows.stop, columns.stop) for rows, columns in windows])[order]
    starts, stops, sizes = corners[:, :2], corners[:, 2:], areas[order]
    lengths = np.hypot(*(stops - starts).T)
    widths = sizes / lengths
    slender = (lengths > SLENDER * widths) & (widths < END_GAP)  # a sprawling plant is no line
    # These are [larger, smaller].
    continues = slender[:, None] & (slender | (widths < WIDER * widths[:, None]))
    in_line, crumbs = continues | continues.T, sizes < CRUMB_SHARE * sizes[:, None]
    reaches = np.where(in_line, END_GAP, np.where(crumbs, CRUMB_GAP, SLIT_GAP))
    apart = np.maximum(starts[:, None] - stops, starts - stops[:, None]).max(axis=2)
    indices = order.tolist()
    for large, small in np.argwhere(np.triu(apart <= reaches, 1) & whole[order, None]).tolist():
        one, other, reach = indices[large], indices[small], int(reaches[large, small])
        between = pieces[_between(windows[one], windows[other], reach + 1)]
        if groups.connected(one, other) or not (larger := between == one + 1).any():
            continue
        if reach > SLIT_GAP and lengths[small] < END_GAP:  # so short that its box can stand for it
            joined = True
        elif not (facing := _facing(larger, between == other + 1, reach)):
            joined = False
        elif in_line[large, small]:
            joined = not slender[small] or facing < lengths[small] / 2  # or else they run side by side
        else:
            side = (stops[small] - starts[small])[int(between.shape[1] > between.shape[0])]
            joined = crumbs[large, small] or facing >= SLIT_SHARE * side
        if joined:
            groups.merge(one, other)
    return [sorted(group) for group in groups.subsets()]


def _between(one: Window, other: Window, reach: int) -> Window:
    """All that is within reach of both."""
    rows, columns = (
        slice(max(0, max(a.start, b.start) - reach), min(a.stop, b.stop) + reach)
        for a, b in zip(one, other, strict=True)
    )
    return rows, columns


def _facing(one: Array, other: Array, reach: int) -> int:
    """Along how many pixels `other` comes nearest to `one`. 0 if more than `reach` pixels lie between them."""
    gaps = ndimage.distance_transform_edt(~one)[other] - 1 if other.any() else np.array([np.inf])
    return int(np.count_nonzero(gaps < gaps.min() + 1)) if gaps.min() <= reach else 0
