"""What a model says of one image."""

from dataclasses import dataclass
from functools import cached_property

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.arrays import Array, Labels
from cil.runtime.model.manifest import ClassRecord


@dataclass(frozen=True, eq=False)
class Prediction:
    labels: Labels  # mask values: [H, W] at the image's own size, or 0-d for classification
    names: tuple[str, ...]  # item i names value i
    score: float | None  # classification only: the confidence, from 0 to 1
    model_hash: str  # SHA-256 of the store that answered
    classes: tuple[ClassRecord, ...] = ()
    area_scale: float = 1.0  # the image's pixels for each of the model's
    confidence: Array | None = None  # segmentation only: [H, W] the probability of each pixel's label
    box_votes: Array | None = None  # [n, 6] from which `objects` come: mask value, score, left, top, right, bottom

    @cached_property
    def objects(self) -> tuple[FoundObject, ...]:
        """Largest first. A classifier has none."""
        # SciPy is slow to import, and masks alone do not need it.
        from cil.runtime.answers.objects.finding import find_objects

        return find_objects(self.labels, self.classes, self.confidence, self.box_votes, self.area_scale)
