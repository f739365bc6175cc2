"""Objects as regions of the mask, for the classes whose labels never told objects apart."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from scipy import ndimage

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.objects.gaps import join_pieces
from cil.runtime.answers.objects.outline import EIGHT_NEIGHBOURS
from cil.runtime.answers.stretch import Stretch, Window
from cil.runtime.arrays import Array, Labels


def connected_regions(
    labels: Labels,
    names: Mapping[int, str],
    confidence: Array | None,
    min_area: float,
    stretch: Stretch | None = None,
    *,
    across_gaps: bool = False,
) -> Iterator[FoundObject]:
    """Of the mask values in `names`. The score is the mean confidence, or 1 for a model that gives none."""
    if not names:
        return
    stretch = stretch or Stretch.none(labels.shape)
    for value, extent in enumerate(ndimage.find_objects(labels, max(names)), 1):
        if extent is None or value not in names:
            continue
        pieces, count = ndimage.label(labels[extent] == value, EIGHT_NEIGHBOURS)
        windows, around = ndimage.find_objects(pieces), stretch.within(extent)
        masks = [pieces[window] == number for number, window in enumerate(windows, 1)]
        areas = np.array(list(map(np.count_nonzero, masks)))
        whole = areas * math.prod(around.box[2:]) >= min_area * pieces.size
        groups = [[index] for index in range(count)]
        if across_gaps and count > 1:
            groups = join_pieces(pieces, windows, areas, whole)
        for group in groups:
            if not any(whole[index] for index in group):
                continue
            window, mask = windows[group[0]], masks[group[0]]
            if len(group) > 1:
                window = _around([windows[index] for index in group])
                is_member = np.zeros(count + 1, bool)
                is_member[1:][group] = True
                mask = is_member.take(pieces[window])
            score = 1.0 if confidence is None else float(confidence[extent][window][mask].mean())
            yield FoundObject.of(names[value], value, score, mask, around.within(window))


def _around(windows: list[Window]) -> Window:
    rows, columns = (
        slice(min(s.start for s in spans), max(s.stop for s in spans)) for spans in zip(*windows, strict=True)
    )
    return rows, columns
