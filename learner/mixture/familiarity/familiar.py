"""A model's views and good parts, and how they join what its classes make of a step."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from cil.export.graphs.familiarity import with_familiarity
from cil.export.graphs.vit import patch_grid
from cil.learner.method import Outcome
from cil.learner.mixture.familiarity.absorbing import Absorber
from cil.learner.mixture.familiarity.good_parts import GoodParts
from cil.learner.mixture.familiarity.good_step import threshold, worst_patches
from cil.learner.mixture.familiarity.tuning import GoodTuning
from cil.learner.mixture.familiarity.views import Views, merged
from cil.runtime.arrays import Array
from cil.runtime.model.manifest import Settings

_GROUPS = ("good/", "scene/")


@dataclass(frozen=True)
class Familiar:
    views: Views | None  # a model from an earlier release has none until it next sees images
    good: GoodParts | None

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> "Familiar":
        return cls(Views.from_tensors(tensors), GoodParts.from_tensors(tensors))

    def to_tensors(self) -> dict[str, Array]:
        return (self.views.to_tensors() if self.views else {}) | (self.good.to_tensors() if self.good else {})

    def merged(self, other: "Familiar", good_share: float, absorber: Absorber) -> "Familiar":
        """`good_share` of the other model's good images are new to this one."""
        views, good = self.views or other.views, self.good or other.good
        if self.views and other.views:
            views = merged(self.views, other.views, absorber.min_images)
        if self.good and other.good and good_share:
            good = absorber.with_parts(self.good, other.good, good_share)
        return Familiar(views, good)


def own_tensors(tensors: Mapping[str, Array]) -> dict[str, Array]:
    return {name: tensor for name, tensor in tensors.items() if name.startswith(_GROUPS)}


def added_to(outcome: Outcome, tensors: Mapping[str, Array], settings: Settings, tuning: GoodTuning) -> Outcome:
    """With `tensors` in place of its own views and good parts. The graph comes from the stored numbers alone."""
    weights = None
    if good := GoodParts.from_tensors(tensors):
        patches = math.prod(patch_grid(settings.size))
        weights = good.weights(threshold(good, settings, tuning), worst_patches(patches, tuning))
    head = with_familiarity(outcome.objects["head"], settings, "scene/centre" in tensors, weights)
    others = {name: tensor for name, tensor in outcome.tensors.items() if not name.startswith(_GROUPS)}
    return replace(outcome, tensors=others | dict(tensors), objects={**outcome.objects, "head": head})
