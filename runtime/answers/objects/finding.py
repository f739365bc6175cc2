"""From a prediction's planes to its objects."""

from collections.abc import Sequence

from cil.runtime.answers.objects.boxes import boxed_objects
from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.objects.regions import connected_regions
from cil.runtime.answers.stitching import TileVotes
from cil.runtime.answers.stretch import Stretch
from cil.runtime.arrays import Array, Labels
from cil.runtime.model.manifest import ClassRecord

MIN_REGION = 16  # pixels at the model's size; a smaller region is a speck, and no object


def countable_classes(classes: Sequence[ClassRecord]) -> dict[int, str]:
    """Names by mask value."""
    return {record.value: record.name for record in classes if record.countable}


def find_objects(
    labels: Labels,
    confidence: Array | None,
    stretch: Stretch,
    classes: Sequence[ClassRecord],
    votes: Sequence[TileVotes],
    area_scale: float,
    *,
    fit: bool = True,
) -> tuple[FoundObject, ...]:
    """Largest first. The planes are small, and the objects are in the frame's pixels."""
    names = countable_classes(classes)
    boxed = {record.value for record in classes if record.boxed and votes}
    unboxed_names = {value: name for value, name in names.items() if value not in boxed}
    found = list(
        connected_regions(labels, unboxed_names, confidence, MIN_REGION * area_scale, stretch, across_gaps=True)
    )
    if votes:
        found += boxed_objects(
            labels, {value: names[value] for value in boxed & names.keys()}, votes, stretch, found, fit=fit
        )
    return tuple(sorted(found, key=lambda item: item.area, reverse=True))
