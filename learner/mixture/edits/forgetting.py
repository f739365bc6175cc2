"""Taking a class out of a model."""

from dataclasses import replace

import torch
from torch import Tensor

from cil.learner.method import Edit, Outcome
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classifier.discriminant import replay_accuracies
from cil.learner.mixture.classifier.step import classification_outcome
from cil.learner.mixture.edits.distilling import distil
from cil.learner.mixture.head.network import Forward, Head
from cil.learner.mixture.memory.replay import Draws
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.outcome import segmentation_outcome, stored_tensors
from cil.learner.mixture.segmenter.estimate import replay_scores
from cil.runtime.errors import CilError

UPDATES = 300


def forget(edit: Edit, value: int) -> Outcome:
    settings, where = edit.manifest.settings, edit.device.where
    backbone = Backbone(settings, edit.previous, edit.device, resident=edit.resident)
    before = Memory.from_tensors(edit.previous.tensors, where)
    after = replace(before, prototypes=before.prototypes[before.prototypes.value != value])
    if not len(after.prototypes):
        raise CilError("The other classes were lost to --set replay=off. Go back with `cil undo`, or learn one first.")
    if settings.task == "classification":
        outcome = classification_outcome(edit.manifest, backbone, after, edit.tensor_budget)
        scores = replay_accuracies(edit.previous, edit.manifest, outcome.tensors, edit.seed)
        return replace(outcome, replay_scores=scores)
    # Background learns to take the class's pixels, which would otherwise go to whichever class is most like it.
    old = Head.of(edit.previous, where)
    values = [other for other in old.values if other != value]
    draws = Draws(before, edit.device.dtype, torch.Generator(where).manual_seed(edit.seed))

    def teacher(outputs: Forward, _: Tensor) -> tuple[Tensor, None]:
        return Forward(old, outputs.features, outputs.hidden).probs(values), None

    head = distil(old.with_values(values), [0], before, teacher, draws, UPDATES, edit.progress)
    outcome = segmentation_outcome(edit.manifest, backbone, stored_tensors(after, settings, edit.tensor_budget), head)
    return replace(outcome, replay_scores=replay_scores(after, draws, old, head))
