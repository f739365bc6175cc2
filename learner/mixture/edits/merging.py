"""Combining two models, from their stores and heads alone."""

from dataclasses import replace

import torch
from torch import Tensor

from cil.learner.method import Edit, Outcome
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classifier.discriminant import replay_accuracies
from cil.learner.mixture.classifier.step import classification_outcome
from cil.learner.mixture.edits.merge_plan import MergePlan
from cil.learner.mixture.edits.settling import settled
from cil.learner.mixture.head.head import ONE, Head, with_one
from cil.learner.mixture.head.inherited import Inherited
from cil.learner.mixture.memory.curvature import Curvature
from cil.learner.mixture.memory.replay import Replay
from cil.learner.mixture.memory.statistics import Memory, Prototypes
from cil.learner.mixture.segmenter.estimate import replay_scores
from cil.learner.mixture.segmenter.knowledge import Knowledge
from cil.learner.mixture.segmenter.storing import knowledge_tensors, segmentation_outcome, stored_knowledge
from cil.learner.mixture.tuning import Tuning
from cil.runtime.model.folder import Snapshot


def merge(edit: Edit, other: Snapshot, plan: MergePlan) -> Outcome:
    backbone = Backbone(edit.manifest.settings, edit.previous, edit.device, resident=edit.resident)
    if edit.manifest.settings.task == "segmentation":
        return _merge_segmenters(edit, other, plan, backbone)
    before, stored = (Memory.from_tensors(model.tensors, edit.device.where) for model in (edit.previous, other))
    theirs = stored.in_units_of(before)
    kept, taken = _without_repeats(before.prototypes, theirs.prototypes, plan)
    memory = replace(before, prototypes=kept).joined(taken, theirs.covariance)
    outcome = classification_outcome(edit.manifest, backbone, memory, edit.tensor_budget)
    return replace(outcome, replay_scores=replay_accuracies(edit.previous, edit.manifest, outcome.tensors, edit.seed))


def _merge_segmenters(edit: Edit, other: Snapshot, plan: MergePlan, backbone: Backbone) -> Outcome:
    """Each class comes whole, with its curvature. Then classes that never met settle which of them gets what."""
    tuning, generator = Tuning(), torch.Generator(edit.device.where).manual_seed(edit.seed)
    ours, theirs = (stored_knowledge(model, tuning, generator) for model in (edit.previous, other))
    units, values = ours.memory, (0, *sorted(record.value for record in edit.manifest.classes))
    # A class that was forgotten here has no value, and is left out.
    source_of = {value: source for source, value in plan.value_of.items()}
    sources = [source_of.get(value, -1) for value in values]
    is_ours, is_theirs = (
        torch.tensor([value in own for value in values], device=edit.device.where)
        for own in (plan.own, plan.news.keys() - {0})
    )

    their_memory = theirs.memory.in_units_of(units)
    kept, taken = _without_repeats(units.prototypes, their_memory.prototypes, plan)
    kept = _released(kept, theirs.head.probs(with_one(kept.means), units, sources), is_theirs)
    taken = _released(taken, ours.head.probs(with_one(taken.means), units, values), is_ours)
    known = replace(ours, memory=replace(units, prototypes=kept).joined(taken, their_memory.covariance))
    for value in sorted(plan.changed_there):
        known = _with_their_class(known, theirs, source_of[value], value, plan, tuning)
    joined = known.head

    def teacher(drawn: Replay) -> Tensor:
        here, there = ours.head.probs(drawn.rows, units, values), theirs.head.probs(drawn.rows, units, sources)
        at_home = (drawn.prototype < len(kept))[:, None]
        wanted = torch.where(
            at_home, _combined(here, there, is_ours, is_theirs), _combined(there, here, is_theirs, is_ours)
        )
        # Only a rival's claim is settled. What either side corrected stays so.
        answer = joined.probs(drawn.rows, units, values)
        return (wanted[:, 1:] + 1e-6) / (wanted[:, 1:] + 1e-6).sum(1, keepdim=True) * answer[:, 1:].sum(1, keepdim=True)

    known = settled(known, {*plan.own, *plan.news}, known.memory, teacher, tuning, generator)
    tensors = knowledge_tensors(known, edit.manifest.settings, edit.tensor_budget, tuning)
    judged = Prototypes.join(
        kept[kept.value == 0], units.prototypes[units.prototypes.value > 0]
    )  # replaced classes too
    scores = replay_scores(replace(units, prototypes=judged), ours.head, known.head, tuning, generator)
    return replace(segmentation_outcome(edit.manifest, backbone, tensors, known.head), replay_scores=scores)


def _with_their_class(
    known: Knowledge, theirs: Knowledge, source: int, value: int, plan: MergePlan, tuning: Tuning
) -> Knowledge:
    """Where both sides have changed a class, each direction follows the side that holds it more firmly."""
    their_head, units = theirs.head.only([source]), known.memory
    firmness = _in_units(theirs.curvatures[source].matrix(), theirs.memory, units)
    head, boxes = known.head.with_classes([value], their_head.weights), dict(known.head.boxes)
    if source in their_head.boxes and not (value in boxes and value in plan.own):
        boxes[value] = their_head.boxes[source]
    inherited = _with_their_inherited(known.head, their_head, source, value, 0.5 if value in plan.changed_here else 1)
    if value in plan.changed_here:
        here, there = (side.standard(units)[0] for side in (known.head.only([value]), their_head))
        both = firmness + known.curvatures[value].matrix()
        # Weights that add to different inherited heads can only be averaged, as those are.
        is_comparable = sum(value in old.shares for old in inherited) <= min(
            len(known.head.only([value]).inherited), len(their_head.inherited)
        )
        moved = torch.linalg.solve(both, firmness @ (there - here).cpu()) if is_comparable else (there - here) / 2
        moved = moved.to(here.device)
        # What both sides learned before they parted counts once.
        head, firmness = (
            head.with_standard([value], (here + moved)[None], units),
            both * (1 + plan.news.get(value, 0)) / 2,
        )
    curvatures = {**known.curvatures, value: Curvature.of(firmness, tuning.curvature_axes)}
    return replace(known, head=replace(head, boxes=boxes, inherited=inherited), curvatures=curvatures)


def _with_their_inherited(ours: Head, theirs: Head, source: int, value: int, share: float) -> tuple[Inherited, ...]:
    kept = [old.serving({own: (own, 1 - share * (own == value)) for own in ours.values}) for old in ours.inherited]
    for brought in (old.serving({source: (value, share)}) for old in theirs.inherited):
        joined = [old.joined(brought) for old in kept]
        kept = [new or old for new, old in zip(joined, kept, strict=True)] + [brought] * (not any(joined))
    return tuple(old for old in kept if old.shares)


def _in_units(curvature: Tensor, own: Memory, other: Memory) -> Tensor:
    """[W, W] for the standard rows of `other`."""
    scale, shift = (own.std / other.std).cpu(), other.standard(own.mean).cpu()
    change = torch.block_diag(scale.diag(), torch.ones(1, 1))
    change[:-1, -1] = shift / ONE
    return change @ curvature @ change.T


def _without_repeats(ours: Prototypes, theirs: Prototypes, plan: MergePlan) -> tuple[Prototypes, Prototypes]:
    """Shared steps count once. A class that the other model alone has extended is taken whole, in place of ours."""
    replaced = plan.news.keys() - plan.own - {0}
    values = [plan.value_of.get(value, -1) for value in theirs.value.tolist()]
    shares = theirs.count.new_tensor([1 if value in replaced else plan.news.get(value, 0) for value in values])
    theirs = replace(theirs, value=theirs.value.new_tensor(values), count=theirs.count * shares)
    return ours[~torch.isin(ours.value, ours.value.new_tensor(sorted(replaced)))], theirs[shares > 0]


def _released(prototypes: Prototypes, probs: Tensor, own: Tensor) -> Prototypes:
    """Without the background prototypes that the other model knows to be one of its own classes."""
    return prototypes[(prototypes.value > 0) | (probs[..., own].sum(-1) <= 0.5)]


def _combined(home: Tensor, away: Tensor, home_own: Tensor, away_own: Tensor) -> Tensor:
    """Probabilities near a prototype of `home`. Its own classes come first, then the other's, then the rest."""
    first = home * home_own
    second = away * (away_own & ~home_own) * (1 - first.sum(-1, keepdim=True))
    rest = home * ~(home_own | away_own)
    rest[..., 0] += 1e-6
    return first + second + rest / rest.sum(-1, keepdim=True) * (1 - (first + second).sum(-1, keepdim=True))
