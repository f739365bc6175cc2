"""From a prediction to its objects."""

from typing import TYPE_CHECKING

from cil.runtime.objects.boxes import boxed_objects
from cil.runtime.objects.found import FoundObject
from cil.runtime.objects.regions import connected_regions

if TYPE_CHECKING:
    from cil.runtime.predictor import Prediction

MIN_REGION = 16  # pixels at the model's size; a smaller region is a speck, and no object


def countable_classes(prediction: "Prediction") -> dict[int, str]:
    """Names by mask value."""
    return {record.value: record.name for record in prediction.classes if record.countable}


def find_objects(prediction: "Prediction") -> tuple[FoundObject, ...]:
    """Largest first."""
    if not prediction.labels.ndim:
        return ()
    labels, votes, names = prediction.labels, prediction.box_votes, countable_classes(prediction)
    boxed = {record.value for record in prediction.classes if record.boxed and votes is not None}
    unboxed_names = {value: name for value, name in names.items() if value not in boxed}
    found = list(connected_regions(labels, unboxed_names, prediction.confidence, MIN_REGION * prediction.area_scale))
    if votes is not None:
        found += boxed_objects(labels, {value: names[value] for value in boxed & names.keys()}, votes)
    return tuple(sorted(found, key=lambda item: item.area, reverse=True))
