"""Combining two models, from their stores and heads alone."""

from dataclasses import replace

import torch
from torch import Tensor

from cil.learner.merge_plan import MergePlan
from cil.learner.method import Edit, Outcome
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classification import classification_outcome
from cil.learner.mixture.discriminant import replay_accuracies
from cil.learner.mixture.distilling import distil
from cil.learner.mixture.estimate import replay_scores
from cil.learner.mixture.head import Head
from cil.learner.mixture.memory import Memory, Rows
from cil.learner.mixture.outcome import segmentation_outcome
from cil.learner.mixture.replay import Draws
from cil.runtime.folder import Snapshot

UPDATES = 600


def merge(edit: Edit, other: Snapshot, plan: MergePlan) -> Outcome:
    settings, where = edit.manifest.settings, edit.device.where
    backbone = Backbone(settings, edit.previous, edit.device, resident=edit.resident)
    before, stored = (Memory.from_tensors(model.tensors, where) for model in (edit.previous, other))
    theirs = stored.in_units_of(before)
    kept, taken = _without_repeats(before.rows, theirs.rows, plan)
    if settings.task == "classification":
        memory = replace(before, rows=kept).joined(taken, theirs.covariance)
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
    kept = _released(kept, their_head.chances(kept.centre, values), their_own)
    taken = _released(taken, our_head.chances(taken.centre, values), our_own)
    memory = replace(before, rows=kept).joined(taken, theirs.covariance)

    def answers(features: Tensor, rows: Tensor) -> Tensor:
        ours, theirs = our_head.chances(features, values), their_head.chances(features, values)
        here, there = _combined(ours, theirs, our_own, their_own), _combined(theirs, ours, their_own, our_own)
        return torch.where((rows < len(kept))[:, None, None], here, there)

    gains = {v: gain for head in (their_head, our_head) for v, gain in zip(head.values, head.gain, strict=True)}
    start = max(our_head, their_head, key=lambda head: len(set(head.values))).with_values(values)
    start = replace(start, gain=torch.stack([gains[value] for value in values]))
    draws = Draws(memory, edit.device.dtype, torch.Generator(where).manual_seed(edit.seed))
    head = distil(start, memory, answers, draws, UPDATES, edit.progress)
    outcome = segmentation_outcome(edit.manifest, backbone, memory, head, edit.tensor_budget)
    judged = Rows.join(kept[kept.value == 0], before.rows[before.rows.value > 0])  # replaced classes too
    return replace(outcome, replay_scores=replay_scores(replace(before, rows=judged), draws, our_head, head))


def _without_repeats(ours: Rows, theirs: Rows, plan: MergePlan) -> tuple[Rows, Rows]:
    """Shared steps count once. A class that the other model alone has extended is taken whole, in place of ours."""
    replaced = plan.news.keys() - plan.own - {0}
    values = [plan.value_of.get(value, -1) for value in theirs.value.tolist()]
    shares = theirs.count.new_tensor([1 if value in replaced else plan.news.get(value, 0) for value in values])
    theirs = replace(theirs, value=theirs.value.new_tensor(values), count=theirs.count * shares)
    return ours[~torch.isin(ours.value, ours.value.new_tensor(sorted(replaced)))], theirs[shares > 0]


def _released(rows: Rows, chances: Tensor, own: Tensor) -> Rows:
    """Without the background centres that the other model knows to be one of its own classes."""
    return rows[(rows.value > 0) | (chances[..., own].sum(-1).mean(1) <= 0.5)]


def _combined(home: Tensor, away: Tensor, home_own: Tensor, away_own: Tensor) -> Tensor:
    """Chances near a centre of `home`. Its own classes come first, then the other's own, and it shares out the rest."""
    first = home * home_own
    second = away * (away_own & ~home_own) * (1 - first.sum(-1, keepdim=True))
    rest = home * ~(home_own | away_own)
    rest[..., 0] += 1e-6
    return first + second + rest / rest.sum(-1, keepdim=True) * (1 - (first + second).sum(-1, keepdim=True))
