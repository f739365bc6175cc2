"""Combining two models, from their stores and heads alone."""

from dataclasses import replace

import torch
from torch import Tensor

from cil.learner.method import Edit, Outcome
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classifier.discriminant import replay_accuracies
from cil.learner.mixture.classifier.step import classification_outcome
from cil.learner.mixture.edits.box_transfer import widened, with_their_boxes
from cil.learner.mixture.edits.distilling import distil
from cil.learner.mixture.edits.merge_plan import MergePlan
from cil.learner.mixture.head.network import Forward, Head
from cil.learner.mixture.memory.replay import Draws
from cil.learner.mixture.memory.statistics import Memory, Prototypes
from cil.learner.mixture.outcome import segmentation_outcome, stored_tensors
from cil.learner.mixture.segmenter.estimate import replay_scores
from cil.runtime.model.folder import Snapshot

UPDATES = 600
_PORTABLE = ("pixel_weight", "pixel_bias", "even_boost", "pooled_share", "gain", "boxed", "box_bias")


def merge(edit: Edit, other: Snapshot, plan: MergePlan) -> Outcome:
    settings, where = edit.manifest.settings, edit.device.where
    backbone = Backbone(settings, edit.previous, edit.device, resident=edit.resident)
    before, stored = (Memory.from_tensors(model.tensors, where) for model in (edit.previous, other))
    theirs = stored.in_units_of(before)
    kept, taken = _without_repeats(before.prototypes, theirs.prototypes, plan)
    if settings.task == "classification":
        memory = replace(before, prototypes=kept).joined(taken, theirs.covariance)
        outcome = classification_outcome(edit.manifest, backbone, memory, edit.tensor_budget)
        scores = replay_accuracies(edit.previous, edit.manifest, outcome.tensors, edit.seed)
        return replace(outcome, replay_scores=scores)

    our_head = Head.of(edit.previous, where)
    their_head = Head.of(other, where).in_units(stored, before)
    # A class that was forgotten here has no value, and counts as background.
    their_head = replace(their_head, values=tuple(plan.value_of.get(value, 0) for value in their_head.values))
    values = (0, *(record.value for record in edit.manifest.classes))
    our_own, their_own = (
        torch.tensor([value in own for value in values], device=where) for own in (plan.own, plan.news.keys() - {0})
    )
    kept = _released(kept, their_head(kept.means).probs(values), their_own)
    taken = _released(taken, our_head(taken.means).probs(values), our_own)
    memory = replace(before, prototypes=kept).joined(taken, theirs.covariance)

    incoming = sorted(plan.news.keys() - {0})
    new = [value for value in incoming if value not in plan.own]
    start = _with_their_classes(our_head.with_values(values), their_head, new)
    columns = [values.index(value) for value in (0, *incoming)]
    their_columns = [their_head.values.index(values[column]) for column in columns]
    # A class that both have extended keeps our boxes, if it has any.
    ours_only = start.classes.boxed[columns].bool() & our_own[columns]
    start = start.updated(
        columns, {"boxed": start.classes.boxed[columns].maximum(their_head.classes.boxed[their_columns])}
    )

    def teacher(outputs: Forward, chosen: Tensor) -> tuple[Tensor, Tensor | None]:
        other = their_head(outputs.features)
        ours, theirs = Forward(our_head, outputs.features, outputs.hidden).probs(values), other.probs(values)
        here, there = _combined(ours, theirs, our_own, their_own), _combined(theirs, ours, their_own, our_own)
        probs = torch.where((chosen < len(kept))[:, None, None], here, there)
        if not start.classes.boxed[columns].any():
            return probs, None
        return probs, torch.where(ours_only[:, None], outputs.boxes[:, :, columns], other.boxes[:, :, their_columns])

    draws = training_draws = Draws(memory, edit.device.dtype, torch.Generator(where).manual_seed(edit.seed))
    boxed = [
        v for v in incoming if their_head.classes.boxed[their_head.values.index(v)] and v in memory.prototypes.value
    ]
    if boxed and not _share_hidden_layer(our_head, their_head):
        training_draws = Draws(widened(memory, their_head, boxed), draws.dtype, draws.generator)
        for value in sorted(set(boxed) - plan.own):
            start = with_their_boxes(start, their_head, value, memory, training_draws)
    head = distil(start, columns, memory, teacher, training_draws, UPDATES, edit.progress)
    outcome = segmentation_outcome(edit.manifest, backbone, stored_tensors(memory, settings, edit.tensor_budget), head)
    judged = Prototypes.join(
        kept[kept.value == 0], before.prototypes[before.prototypes.value > 0]
    )  # replaced classes too
    return replace(outcome, replay_scores=replay_scores(replace(before, prototypes=judged), draws, our_head, head))


def _with_their_classes(ours: Head, theirs: Head, values: list[int]) -> Head:
    """Models that began as copies share their hidden layer, so a class's weights carry over whole.

    Otherwise only those carry over that do not read it, and training must find the rest.
    """
    weights = theirs.classes[[theirs.values.index(value) for value in values]].tensors
    if not _share_hidden_layer(ours, theirs):
        weights = {name: weights[name] for name in _PORTABLE}
    return ours.updated([ours.values.index(value) for value in values], weights)


def _share_hidden_layer(ours: Head, theirs: Head) -> bool:
    return torch.allclose(ours.hidden_weight, theirs.hidden_weight, atol=1e-4)


def _without_repeats(ours: Prototypes, theirs: Prototypes, plan: MergePlan) -> tuple[Prototypes, Prototypes]:
    """Shared steps count once. A class that the other model alone has extended is taken whole, in place of ours."""
    replaced = plan.news.keys() - plan.own - {0}
    values = [plan.value_of.get(value, -1) for value in theirs.value.tolist()]
    shares = theirs.count.new_tensor([1 if value in replaced else plan.news.get(value, 0) for value in values])
    theirs = replace(theirs, value=theirs.value.new_tensor(values), count=theirs.count * shares)
    return ours[~torch.isin(ours.value, ours.value.new_tensor(sorted(replaced)))], theirs[shares > 0]


def _released(prototypes: Prototypes, probs: Tensor, own: Tensor) -> Prototypes:
    """Without the background prototypes that the other model knows to be one of its own classes."""
    return prototypes[(prototypes.value > 0) | (probs[..., own].sum(-1).mean(1) <= 0.5)]


def _combined(home: Tensor, away: Tensor, home_own: Tensor, away_own: Tensor) -> Tensor:
    """Probabilities near a prototype of `home`. Its own classes come first, then the other's, then the rest."""
    first = home * home_own
    second = away * (away_own & ~home_own) * (1 - first.sum(-1, keepdim=True))
    rest = home * ~(home_own | away_own)
    rest[..., 0] += 1e-6
    return first + second + rest / rest.sum(-1, keepdim=True) * (1 - (first + second).sum(-1, keepdim=True))
