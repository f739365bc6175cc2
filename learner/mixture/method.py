"""The mixture method, behind the interface of learner/method.py.

Classes are learned by the segmenter or the classifier. Views and good parts are kept beside them, and joined here.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from torch import Tensor

from cil.learner.method import Edit, Outcome, Step
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classifier.step import learn_classification, with_ratios
from cil.learner.mixture.edits import adjusting, forgetting, merging
from cil.learner.mixture.edits.merge_plan import MergePlan
from cil.learner.mixture.familiarity.absorbing import Absorber
from cil.learner.mixture.familiarity.familiar import Familiar, added_to, own_tensors
from cil.learner.mixture.familiarity.good_step import GoodStep
from cil.learner.mixture.familiarity.room import Room
from cil.learner.mixture.familiarity.tuning import GoodTuning
from cil.learner.mixture.familiarity.views import with_sightings
from cil.learner.mixture.familiarity.watching import Watcher
from cil.learner.mixture.recipe import Recipe, configure
from cil.learner.mixture.segmenter.step import learn_segmentation
from cil.learner.mixture.segmenter.views import View
from cil.learner.mixture.tuning import Tuning
from cil.runtime.arrays import Array
from cil.runtime.errors import CilError
from cil.runtime.model.folder import Snapshot

__all__ = ["adjust", "configure", "forget", "learn", "merge"]


def learn(step: Step) -> Outcome:
    _check_options(step)
    settings, stored = step.manifest.settings, step.previous.tensors if step.previous else {}
    room = Room.of(step, has_good=step.good or "good/centre" in stored)
    good = GoodStep(step, stored, room.tuning) if step.good else None
    watcher = Watcher(step, good)
    with step.device.explaining_full_memory():
        outcome = _learn_classes(room.left_of(step), watcher)
    before = Familiar.from_tensors(stored)
    views = with_sightings(before.views, watcher.sightings(), settings.min_images, vary=not step.view)
    tensors = room.fitted(own_tensors(stored) | Familiar(views, good.parts if good else None).to_tensors())
    notes = () if step.epochs is None else ("mixture has no epochs, so --epochs changes nothing.",)
    outcome = replace(outcome, notes=(*outcome.notes, *notes, *(good.notes if good else ())))
    return added_to(outcome, tensors, settings, room.tuning)


def adjust(edit: Edit) -> Outcome:
    return _keeping(edit, edit.previous.tensors, _adjust_classes)


def forget(edit: Edit, value: int) -> Outcome:
    def forget_class(edit: Edit) -> Outcome:
        return with_ratios(forgetting.forget(edit, value), edit.manifest, edit.previous.tensors)

    return _keeping(edit, edit.previous.tensors, forget_class)


def merge(edit: Edit, other: Snapshot, plan: MergePlan) -> Outcome:
    def merge_classes(edit: Edit) -> Outcome:
        return with_ratios(merging.merge(edit, other, plan), edit.manifest, edit.previous.tensors, other.tensors)

    ours, theirs = (Familiar.from_tensors(model.tensors) for model in (edit.previous, other))
    share = plan.record.good / max(1, sum(step.good for step in other.manifest.steps))
    both = ours.merged(theirs, share, Absorber.of(edit.manifest.settings, GoodTuning(), edit.seed))
    return _keeping(edit, both.to_tensors(), merge_classes)


def _adjust_classes(edit: Edit) -> Outcome:
    return with_ratios(adjusting.adjust(edit), edit.manifest, edit.previous.tensors)


def _keeping(edit: Edit, tensors: Mapping[str, Array], change: Callable[[Edit], Outcome]) -> Outcome:
    """An edit of the classes, with the views and good parts in `tensors`."""
    room = Room.of(edit, has_good="good/centre" in tensors)
    return added_to(change(room.left_of(edit)), room.fitted(tensors), edit.manifest.settings, room.tuning)


def _learn_classes(step: Step, watcher: Watcher) -> Outcome:
    backbone = Backbone(step.manifest.settings, step.previous, step.device, step.weights, step.resident)
    tuning = Tuning.of(step.options)
    if step.previous and (step.view or (step.good and not step.manifest.classes)):
        watcher.see_all(backbone)
        edit = Edit(
            step.manifest, step.previous, step.device, step.progress, step.seed, step.tensor_budget, step.resident
        )
        return _adjust_classes(edit)
    if step.data.task == "classification":
        return learn_classification(step, backbone, replay=tuning.replay == "on", watch=watcher.see)

    def watch(features: Tensor, view: View) -> None:
        if not view.cut.is_zoomed:
            watcher.see(features, view.image, view.number)

    return learn_segmentation(step, backbone, tuning, watch)


def _check_options(step: Step) -> None:
    fixed = "blended" if Recipe.of(step.manifest.settings).neighbour_share else "plain"
    if (asked := Tuning.of(step.options).features or fixed) != fixed:
        raise CilError(
            f"--set features={asked} contradicts this model, whose features are {fixed}. "
            "Leave it out, or start another segmentation model with --model."
        )
