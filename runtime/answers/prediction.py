"""What a model says of one image."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.stitching import TileVotes
from cil.runtime.answers.stretch import Stretch
from cil.runtime.arrays import Array, Labels
from cil.runtime.model.manifest import ClassRecord

Verdict = Literal["pass", "fail", "cannot judge"]


@dataclass(frozen=True, eq=False)
class Prediction:
    """The small planes are at the model's size. They are stretched to the image's only when that is read."""

    small_labels: Labels  # 0-d for classification
    names: tuple[str, ...]  # item i names value i
    score: float | None  # classification only: the confidence, from 0 to 1
    model_hash: str  # SHA-256 of the store that answered
    classes: tuple[ClassRecord, ...] = ()
    area_scale: float = 1.0  # the image's pixels for each of the model's
    small_confidence: Array | None = None
    box_votes: tuple[TileVotes, ...] = ()  # from which the objects of classes with learned boxes come
    given_stretch: Stretch | None = None  # None if the small planes have the image's size
    unfamiliarity: float | None = None  # above 1, the image shows what no good part did. None without good parts
    small_unfamiliar_map: Array | None = None
    unfamiliar_places: tuple[FoundObject, ...] = ()  # largest first, and none unless the image is unfamiliar
    verdict: Verdict | None = None  # without good parts it is None, or "cannot judge"
    reason: str | None = None  # why it fails, or cannot be judged
    computed: float = 1.0  # the share of the patches that went through the backbone; the others were reused
    still: bool = False  # no patch had changed since the camera's last frame
    fit_boxes: bool = True  # False for a head of an earlier release, whose boxes stay as they were

    @property
    def segments(self) -> bool:
        """False for a classifier's answer. Unlike `labels.ndim`, it stretches nothing."""
        return bool(self.small_labels.ndim)

    @cached_property
    def stretch(self) -> Stretch:
        return self.given_stretch or Stretch.none(self.small_labels.shape)

    @cached_property
    def labels(self) -> Labels:
        """Mask values: [H, W] at the image's own size, or 0-d for classification."""
        return self._stretched(self.small_labels)

    @cached_property
    def confidence(self) -> Array | None:
        """Segmentation only: [H, W] the probability of each pixel's label."""
        return None if self.small_confidence is None else self._stretched(self.small_confidence)

    @cached_property
    def unfamiliar_map(self) -> Array | None:
        """[H, W] each pixel's unfamiliarity."""
        return None if self.small_unfamiliar_map is None else self._stretched(self.small_unfamiliar_map)

    @cached_property
    def objects(self) -> tuple[FoundObject, ...]:
        """Largest first, without those under their class's `min_score`. A classifier has none."""
        least = {record.value: record.min_score for record in self.classes}
        return tuple(found for found in self.candidates if found.score >= least[found.value])

    @cached_property
    def candidates(self) -> tuple[FoundObject, ...]:
        """The objects, whatever their scores."""
        if not self.segments:
            return ()
        # SciPy is slow to import, and masks alone do not need it.
        from cil.runtime.answers.objects.finding import find_objects

        planes = self.small_labels, self.small_confidence, self.stretch
        return find_objects(*planes, self.classes, self.box_votes, self.area_scale, fit=self.fit_boxes)

    def _stretched(self, plane: Array) -> Array:
        return self.given_stretch.of(plane) if self.given_stretch else plane
