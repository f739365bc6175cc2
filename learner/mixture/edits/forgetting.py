"""Taking a class out of a model."""

from dataclasses import replace

import torch

from cil.learner.method import Edit, Outcome
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classifier.discriminant import replay_accuracies
from cil.learner.mixture.classifier.step import classification_outcome
from cil.learner.mixture.edits.settling import settled
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.segmenter.estimate import replay_scores
from cil.learner.mixture.segmenter.knowledge import Knowledge
from cil.learner.mixture.segmenter.storing import knowledge_tensors, segmentation_outcome, stored_knowledge
from cil.learner.mixture.tuning import Tuning
from cil.runtime.errors import CilError


def forget(edit: Edit, value: int) -> Outcome:
    settings, where, tuning = edit.manifest.settings, edit.device.where, Tuning()
    backbone = Backbone(settings, edit.previous, edit.device, resident=edit.resident)
    if settings.task == "classification":
        after = _without(Memory.from_tensors(edit.previous.tensors, where), value)
        outcome = classification_outcome(edit.manifest, backbone, after, edit.tensor_budget)
        scores = replay_accuracies(edit.previous, edit.manifest, outcome.tensors, edit.seed)
        return replace(outcome, replay_scores=scores)

    generator = torch.Generator(where).manual_seed(edit.seed)
    old = stored_knowledge(edit.previous, tuning, generator)
    values = [other for other in old.head.values if other != value]
    head = replace(old.head, inherited=tuple(part.without(value) for part in old.head.inherited)).only(values)
    known = Knowledge(head, _without(old.memory, value), {other: old.curvatures[other] for other in values})
    # The class's pixels become background. They would otherwise go to whichever class is most like it.
    known = settled(
        known, values, old.memory, lambda drawn: old.head.probs(drawn.rows, old.memory, values), tuning, generator
    )
    tensors = knowledge_tensors(known, settings, edit.tensor_budget, tuning)
    scores = replay_scores(known.memory, old.head, known.head, tuning, generator)
    return replace(segmentation_outcome(edit.manifest, backbone, tensors, known.head), replay_scores=scores)


def _without(memory: Memory, value: int) -> Memory:
    if not len(others := memory.prototypes[memory.prototypes.value != value]):
        raise CilError("The other classes were lost to --set replay=off. Go back with `cil undo`, or learn one first.")
    return replace(memory, prototypes=others)
