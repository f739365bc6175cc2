"""Scoring a draft beside the step before it, and putting that to the guard."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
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
from cil.runtime.model.names import name_key
from cil.runtime.wording import some

_MERGE_ADVICE = "The other model may know it under another name, or as background. If so, rename or correct it there."
_PLAIN_ADVICE = "This step may show it under another name. If they are one class, give them one name."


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
    old, estimates = _old_classes(draft), _estimates(draft)
    changes = {name: evidence.changes(value, estimates.get(value)) for value, name in old.items()}
    advice = {name: evidence.advice(value) if checked else _PLAIN_ADVICE for value, name in old.items()}
    if (step.good or step.view) and not estimates:
        changes = {}  # the classes were not touched
    on_val, validation = (
        _score(serving.proposed, data, step.progress) if data else None for data in (val, step.data.validation)
    )
    fit = draft.outcome.fit | evidence.fit()
    found = {
        names[value]: [
            Found(fit[value], step.data.images_with(label), OWN_IMAGES),
            *_found_in(validation, names[value], "the validation split"),
            *_found_in(on_val, names[value], "--val"),
        ]
        for label, value in enumerate(step.values)
        if value in fit and value not in old
    }
    alike = lookalikes.found()
    return {
        "judgement": _judge(guard, draft, changes, advice, _measured(serving, val, on_val, step.progress)),
        "objections": guard.unlearned(found, task),
        "validation": validation.document() if validation else None,
        "fit": {names[value]: score for value, score in sorted(fit.items())},
        "false_alarms": {names[value]: shares for value, shares in evidence.false_alarms().items()},
        "marks": corrections.results,
        "growth": corrections.growth,
        "lookalikes": alike,
        "notes": (*corrections.notes, *lookalike_notes(alike)),
    }


def review_edit(serving: Serving, guard: Guard, val: Dataset | None, progress: Progress) -> Judgement:
    draft, estimates = serving.draft, _estimates(serving.draft)
    changes = {name: [estimates[value]] if value in estimates else [] for value, name in _old_classes(draft).items()}
    measured = _measured(serving, val, _score(serving.proposed, val, progress) if val else None, progress)
    return _judge(guard, draft, changes, dict.fromkeys(changes, _MERGE_ADVICE), measured)


def _old_classes(draft: Draft) -> dict[int, str]:
    known = {record.value for record in draft.previous.manifest.classes} if draft.previous else set()
    return {record.value: record.name for record in draft.manifest.classes if record.value in known}


def _estimates(draft: Draft) -> dict[int, Change]:
    return {
        value: Change(*scores, REPLAYED, erasure_only=True) for value, scores in draft.outcome.replay_scores.items()
    }


def _found_in(scores: Scores | None, name: str, where: str) -> list[Found]:
    if scores is None:
        return []
    own = [other for other in scores.by_class if name_key(other) == name_key(name)]
    return [Found(scores.by_class[other], scores.details[other].images, where) for other in own]


def _measured(serving: Serving, val: Dataset | None, after: Scores | None, progress: Progress) -> dict[str, Change]:
    """The old classes that `val` labels. `after` is the proposed model's score there."""
    if val is None or after is None or serving.previous is None:
        return {}
    before, measured = _score(serving.previous, val, progress), {}
    for name, score in before.by_class.items():
        if record := serving.previous.manifest.find(name):
            old, new = before.details[name].falsely_found_in, after.details[name].falsely_found_in
            alarms = (old, new) if before.task == "segmentation" and old is not None and new is not None else None
            measured[record.name] = Change(score, after.by_class[name], val.where, alarms)
    return measured


def _judge(
    guard: Guard,
    draft: Draft,
    changes: Mapping[str, Sequence[Change]],
    advice: Mapping[str, str],
    measured: Mapping[str, Change],
) -> Judgement:
    """What --val labels is judged there alone."""
    changes = {**changes, **{name: [change] for name, change in measured.items()}}
    judgement = guard.judge(changes, advice, draft.manifest.settings.task)
    lacking = [repr(name) for name in changes if name not in (*measured, *judgement.unjudged)]
    if measured and lacking:
        note = f"--val has no labels of {some(lacking)}. They are judged without it."
        return replace(judgement, notes=(note, *judgement.notes))
    return judgement


def _score(model: LoadedStep, data: Dataset, progress: Progress) -> Scores:
    return score_dataset(
        data, model.names, lambda image: model.predict(image).labels, progress, others_are_background=True
    )
