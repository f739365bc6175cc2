"""Sharing a store's `--budget` between its classes, its views and its good parts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from cil.export.graphs.familiarity import COLOURS, SIGNATURE_WIDTH
from cil.learner.method import Edit, Step
from cil.learner.mixture.familiarity.absorbing import Absorber
from cil.learner.mixture.familiarity.familiar import Familiar, own_tensors
from cil.learner.mixture.familiarity.tuning import GoodTuning
from cil.learner.mixture.familiarity.views import KEPT_GAPS, MOST_VIEWS, clustered
from cil.learner.mixture.recipe import Recipe
from cil.runtime.arrays import Array
from cil.runtime.model.manifest import Settings

Change = TypeVar("Change", Step, Edit)
_ENTRY = 85  # bytes of a tensor's line in the store's header
_VIEW_BYTES, _VIEWS_SHARE = SIGNATURE_WIDTH + 12, 0.03
_RATIO_BYTES = 600  # a classifier's held-out ratios
_GOOD_SHARE = 0.5


@dataclass(frozen=True)
class Room:
    tuning: GoodTuning
    views: int  # the most
    taken: int  # bytes, at most
    settings: Settings

    @classmethod
    def of(cls, change: Step | Edit, *, has_good: bool) -> "Room":
        settings, budget, tuning = change.manifest.settings, change.tensor_budget, GoodTuning()
        if budget is None:
            return cls(tuning, MOST_VIEWS, 0, settings)
        views = min(MOST_VIEWS, max(1, int(_VIEWS_SHARE * budget) // _VIEW_BYTES))
        taken = views * _VIEW_BYTES + 4 * (KEPT_GAPS + 4) + 5 * _ENTRY
        if settings.task == "classification":
            taken += _RATIO_BYTES
        if has_good:
            width = sum(Recipe.of(settings).channels) + len(COLOURS)
            tuning = _scaled(tuning, min(1.0, _GOOD_SHARE * budget / _good_bytes(tuning, width)))
            taken += _good_bytes(tuning, width)
        return cls(tuning, views, taken, settings)

    def left_of(self, change: Change) -> Change:
        """With the budget that is left for the classes."""
        budget = change.tensor_budget
        return change if budget is None else replace(change, tensor_budget=budget - self.taken)

    def fitted(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        """The views and good parts in `tensors`. Those that fit keep their bytes."""
        fitted, familiar = own_tensors(tensors), Familiar.from_tensors(tensors)
        if familiar.views and len(familiar.views.images) > self.views:
            fitted |= clustered(familiar.views, self.settings.min_images, self.views)[0].to_tensors()
        absorber = Absorber.of(self.settings, self.tuning, seed=0)
        if familiar.good and (smaller := absorber.within_size(familiar.good)) is not familiar.good:
            fitted |= smaller.to_tensors()
        return fitted


def _good_bytes(tuning: GoodTuning, width: int) -> int:
    rows = tuning.prototypes + tuning.accepted_prototypes
    return rows * (width + 16) + 6 * width + 4 * tuning.kept_scores + 9 * _ENTRY


def _scaled(tuning: GoodTuning, share: float) -> GoodTuning:
    return replace(
        tuning,
        prototypes=max(1, int(share * tuning.prototypes)),
        accepted_prototypes=max(1, int(share * tuning.accepted_prototypes)),
        kept_scores=max(16, int(share * tuning.kept_scores)),
    )
