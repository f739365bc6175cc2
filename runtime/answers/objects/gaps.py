"""Which pieces of a class's mask are one object with gaps. Distances are in pixels at the model's size.

Two compact things side by side stay two, however near. What breaks up is slender, or sheds crumbs, or shows a slit.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from cil.runtime.answers.stretch import Window
from cil.runtime.arrays import Array

SLENDER = 4.0  # the least length of a slender piece, in its own mean widths
END_GAP = 14  # the widest gap between the end of a slender piece and another slender piece: a patch
CRUMB_SHARE, CRUMB_GAP = 0.1, 7  # a piece with less of its neighbour's area belongs to it, across half a patch
SLIT_GAP, SLIT_SHARE = 3, 0.75  # pieces so near are one if they face each other along that much of the smaller's side
MAX_PIECES = 1000  # only so many, the largest, are looked at


def join_pieces(pieces: Array, windows: Sequence[Window], areas: Array, whole: Array) -> list[list[int]]:
    """Groups of indices. `pieces` holds index + 1 for each. A piece that is not `whole` can only be a crumb."""
    groups = DisjointSet(range(len(windows)))
    order = np.argsort(-areas, kind="stable")[:MAX_PIECES]
    corners = np.array([(rows.start, columns.start, rows.stop, columns.stop) for rows, columns in windows])[order]
    starts, stops, sizes = corners[:, :2], corners[:, 2:], areas[order]
    lengths = np.hypot(*(stops - starts).T)
    slender = lengths**2 > SLENDER * sizes + 2 * sizes  # a square's diagonal alone gives it twice its area
    crumbs = sizes < CRUMB_SHARE * sizes[:, None]
    reaches = np.where(slender[:, None] & slender, END_GAP, np.where(crumbs, CRUMB_GAP, SLIT_GAP))
    apart = np.maximum(starts[:, None] - stops, starts - stops[:, None]).max(axis=2)
    for large, small in np.argwhere(np.triu(apart <= reaches, 1) & whole[order, None]).tolist():
        if groups.connected(order[large], order[small]):
            continue
        reach = reaches[large, small]
        low = np.maximum(np.maximum(starts[large], starts[small]) - reach - 2, 0)
        high = np.minimum(stops[large], stops[small]) + reach + 2
        between = pieces[low[0] : high[0], low[1] : high[1]]
        gaps = _gaps(between == order[large] + 1, between == order[small] + 1)
        if (gap := gaps.min(initial=np.inf)) > reach:
            continue
        facing = np.count_nonzero(gaps < gap + 1)  # the length along which the smaller faces the larger
        if slender[large] and slender[small]:
            joined = facing < lengths[small] / 2  # or else they run side by side
        else:
            side = (stops[small] - starts[small])[(high - low).argmax()]
            joined = crumbs[large, small] or facing >= SLIT_SHARE * side
        if joined:
            groups.merge(order[large], order[small])
    return [sorted(group) for group in groups.subsets()]


def _gaps(one: Array, other: Array) -> Array:
    """For each pixel of `other`, how many lie between it and `one`."""
    return np.asarray(ndimage.distance_transform_edt(~one)[other] - 1) if one.any() and other.any() else np.zeros(0)
