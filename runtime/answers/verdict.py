"""From a picture's unfamiliarity, its classes and the lookout, to a verdict with its reason."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.arrays import Array
from cil.runtime.wording import count, some

LEAST_GOOD_IMAGES, ADVISED_GOOD_IMAGES = 8, 30
UNFAMILIAR = "unfamiliar"  # the name of such a place. Its mask value is 0, since it is of no class


def judged(prediction: Prediction, outputs: Mapping[str, Array], obstacle: str | None) -> Prediction:
    """`outputs` are the head's, stitched. `obstacle` is why the picture cannot be judged."""
    if "unfamiliarity" in outputs:
        score = float(outputs["unfamiliarity"].max())  # of the worst tile
        prediction = replace(prediction, unfamiliarity=score, small_unfamiliar_map=outputs["unfamiliar"])
        prediction = replace(prediction, unfamiliar_places=_places(prediction) if score > 1 else ())
    if obstacle:
        return replace(prediction, verdict="cannot judge", reason=obstacle)
    if prediction.unfamiliarity is None:
        return prediction
    faults = _named(prediction)
    if not prediction.unfamiliarity <= 1:
        faults.append(count(len(prediction.unfamiliar_places), "unfamiliar place"))
    if not faults:
        return replace(prediction, verdict="pass")
    return replace(prediction, verdict="fail", reason=f"found {some(faults)}")


def _places(prediction: Prediction) -> tuple[FoundObject, ...]:
    """A place's score rises from 0.5 at the threshold towards 1."""
    # SciPy is slow to import, and a good part does not need it.
    from cil.runtime.answers.objects.regions import connected_regions

    levels = prediction.small_unfamiliar_map
    assert levels is not None
    scores = 1 - 0.5 / np.maximum(levels, 1)
    regions = connected_regions((levels > 1).astype(np.int32), {1: UNFAMILIAR}, scores, 0, prediction.stretch)
    return tuple(sorted((replace(found, value=0) for found in regions), key=lambda found: found.area, reverse=True))


def _named(prediction: Prediction) -> list[str]:
    """The classes of which there is an object, or for one that has no objects, any pixel."""
    if not prediction.classes or not (prediction.box_votes or prediction.small_labels.any()):
        return []
    found = {item.value for item in prediction.objects}
    return [
        record.name
        for record in prediction.classes
        if record.value in found or (not record.countable and record.value in prediction.small_labels)
    ]
