"""Scoring a draft beside the step before it, and putting that to the guard."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.progress import Progress

from cil.learner.data.dataset import Dataset, Sample
from cil.learner.data.frames import Frame
from cil.learner.data.scoring import Scores, score_dataset
from cil.learner.method import Step
from cil.learner.steps.corrections import Corrections
from cil.learner.steps.draft import Draft
from cil.learner.steps.evidence import Evidence
from cil.learner.steps.guard import OWN_IMAGES, REPLAYED, Change, Found, Guard, Judgement
from cil.learner.steps.lookalikes import Lookalikes, lookalike_notes
from cil.learner.steps.replies import replies
from cil.learner.steps.serving import Serving
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.wording import some

_MERGE_ADVICE = "The other model may know it under another name, or as background. If so, rename or correct it there."
_CLASSIFIER_ADVICE = "This step may show it under another name. If they are one class, give them one name."


def review_step(
    step: Step, serving: Serving, guard: Guard, checked: Sequence[Sample], frames: Sequence[Frame], val: Dataset | None
) -> dict[str, Any]:
    """The fields of a learning step's report. `checked` are those of its images that are answered."""
    draft, names, task = serving.draft, step.manifest.names, step.manifest.settings.task
    evidence, corrections, lookalikes = Evidence(step), Corrections(step, frames), Lookalikes(step, serving.features)
    for reply in replies(step, checked, serving) if checked else ():
        evidence.add(reply)
        corrections.add(reply)
        if frames:
            lookalikes.add(reply)
    old = _old_classes(draft)
    changes = {name: evidence.changes(value, _estimate(draft, value)) for value, name in old.items()}
    advice = {
        name: evidence.advice(value) if task == "segmentation" else _CLASSIFIER_ADVICE for value, name in old.items()
    }
    fit = {
        value: (score, step.data.images_with(step.values.index(value))) for value, score in draft.outcome.fit.items()
    }
    fit |= evidence.fit()
    found = {names[value]: [Found(*result, OWN_IMAGES)] for value, result in fit.items() if value not in old}
    held_out = _score(serving.proposed, step.data.validation, step.progress) if step.data.validation else None
    for name in found.keys() & held_out.by_class.keys() if held_out else ():
        assert held_out is not None
        found[name].append(Found(held_out.by_class[name], held_out.details[name].images, "the validation split"))
    alike = lookalikes.found()
    return {
        "judgement": _judge(serving, guard, changes, advice, val, step.progress),
        "objections": guard.unlearned(found, task),
        "validation": held_out.document() if held_out else None,
        "fit": {names[value]: score for value, (score, _) in sorted(fit.items())},
        "false_alarms": {names[value]: shares for value, shares in evidence.false_alarms().items()},
        "marks": corrections.results,
        "growth": corrections.growth,
        "lookalikes": alike,
        "notes": (*corrections.notes, *lookalike_notes(alike)),
    }


def review_edit(serving: Serving, guard: Guard, val: Dataset | None, progress: Progress) -> Judgement:
    old = _old_classes(serving.draft)
    estimates = {name: _estimate(serving.draft, value) for value, name in old.items()}
    changes = {name: [estimate] if estimate else [] for name, estimate in estimates.items()}
    return _judge(serving, guard, changes, dict.fromkeys(changes, _MERGE_ADVICE), val, progress)


def _old_classes(draft: Draft) -> dict[int, str]:
    known = {record.value for record in draft.previous.manifest.classes} if draft.previous else set()
    return {record.value: record.name for record in draft.manifest.classes if record.value in known}


def _estimate(draft: Draft, value: int) -> Change | None:
    scores = draft.outcome.replay_scores.get(value)
    return Change(*scores, REPLAYED, erasure_only=True) if scores else None


def _judge(
    serving: Serving,
    guard: Guard,
    changes: Mapping[str, Sequence[Change]],
    advice: Mapping[str, str],
    val: Dataset | None,
    progress: Progress,
) -> Judgement:
    """What `val` labels is judged there alone."""
    task = serving.draft.manifest.settings.task
    if val is None or serving.previous is None:
        return guard.judge(changes, advice, task)
    before, after = _score(serving.previous, val, progress), _score(serving.proposed, val, progress)
    measured = {}
    for name, score in before.by_class.items():
        if record := serving.previous.manifest.find(name):
            old, new = before.details[name].falsely_found_in, after.details[name].falsely_found_in
            alarms = (old, new) if task == "segmentation" and old is not None and new is not None else None
            measured[record.name] = [Change(score, after.by_class[name], val.where, alarms)]
    judgement = guard.judge({**changes, **measured}, advice, task)
    if lacking := [repr(name) for name in changes if name not in (*measured, *judgement.unjudged)]:
        note = f"{val.where} has no labels of {some(lacking)}. They are judged without it."
        return Judgement(judgement.old_classes, judgement.unjudged, judgement.objections, (note, *judgement.notes))
    return judgement


def _score(model: LoadedStep, data: Dataset, progress: Progress) -> Scores:
    return score_dataset(
        data, model.names, lambda image: model.predict(image).labels, progress, others_are_background=True
    )
