"""Objects as connected regions, for the classes whose labels never told objects apart."""

from collections.abc import Iterator, Mapping

from scipy import ndimage

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.objects.outline import EIGHT_NEIGHBOURS
from cil.runtime.answers.stretch import Stretch
from cil.runtime.arrays import Array, Labels


def connected_regions(
    labels: Labels, names: Mapping[int, str], confidence: Array | None, min_area: float, stretch: Stretch | None = None
) -> Iterator[FoundObject]:
    """Of the mask values in `names`. The score is the mean confidence, or 1 for a model that gives none."""
    if not names:
        return
    stretch = stretch or Stretch.none(labels.shape)
    for value, extent in enumerate(ndimage.find_objects(labels, max(names)), 1):
        if extent is None or value not in names:
            continue
        regions, _ = ndimage.label(labels[extent] == value, EIGHT_NEIGHBOURS)
        for number, (rows, columns) in enumerate(ndimage.find_objects(regions), 1):
            mask = regions[rows, columns] == number
            own = stretch.within(extent).within((rows, columns))
            if own.total(mask) < min_area:
                continue
            score = 1.0 if confidence is None else float(confidence[extent][rows, columns][mask].mean())
            yield FoundObject.of(names[value], value, score, mask, own)
