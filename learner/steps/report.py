"""What a step tells its caller."""

import time
from dataclasses import dataclass, field
from typing import Any

from cil.learner.steps.corrections import MarkResult
from cil.learner.steps.guard import Judgement, Objection, Pair
from cil.learner.steps.lookalikes import Lookalike
from cil.runtime.model.folder import Snapshot


@dataclass(frozen=True)
class StepReport:
    step: int
    changed: bool  # False if the model already held this
    classes: tuple[str, ...]  # all of the model's
    store_bytes: int
    model_hash: str
    seconds: float
    device: str | None = None
    added: tuple[str, ...] = ()
    extended: tuple[str, ...] = ()
    images: int = 0
    export_agreement: float | None = None  # percent of labels on which graph and learner agreed
    old_classes: dict[str, Pair] = field(default_factory=dict)  # percent before and after
    judged_on: str | None = None  # where `old_classes` was measured
    validation: dict[str, object] | None = None  # scores on the folder's own validation split
    notes: tuple[str, ...] = ()
    early_notes: tuple[str, ...] = ()  # those of `notes` that a step with progress bars prints before it trains
    unjudged: tuple[str, ...] = ()  # the old classes of which `old_classes` says nothing that can be trusted
    fit: dict[str, float] = field(default_factory=dict)  # today's classes on today's images, in percent
    size: tuple[int, int] | None = None  # the model's
    tile: tuple[int, int] | None = None
    class_sizes: dict[str, float] = field(default_factory=dict)  # of new classes: a typical object's side at `size`
    judged_by_class: dict[str, str] = field(default_factory=dict)  # `judged_on`, for each old class
    false_alarms: dict[str, Pair] = field(default_factory=dict)  # percent of the images without the class
    objections: tuple[Objection, ...] = ()
    marks: tuple[MarkResult, ...] = ()
    growth: dict[str, float] = field(default_factory=dict)  # percent by which a known class's outlines swelled
    lookalikes: tuple[Lookalike, ...] = ()


def step_report(
    model: Snapshot | None,
    started: float,
    *,
    changed: bool,
    learned: bool = False,
    judgement: Judgement | None = None,
    **details: Any,
) -> StepReport:
    """`started` is a reading of `time.perf_counter`. `learned` names the classes that the last step touched."""
    if model is None:
        return StepReport(0, changed, (), 0, "", time.perf_counter() - started, **details)
    manifest = model.manifest
    step, last = len(manifest.steps), manifest.steps[-1]
    if learned:
        touched = [record for record in manifest.classes if record.value in last.values]
        details["added"] = tuple(record.name for record in touched if record.step == step)
        details["extended"] = tuple(record.name for record in touched if record.step < step)
    if judgement:
        changes = judgement.old_classes
        alarms = {name: change.false_alarms for name, change in changes.items() if change.false_alarms}
        details |= {
            "old_classes": {name: (change.before, change.after) for name, change in changes.items()},
            "judged_by_class": {name: change.where for name, change in changes.items()},
            "judged_on": " and ".join(sorted({change.where for change in changes.values()})) or None,
            "false_alarms": details.get("false_alarms", {}) | alarms,
            "unjudged": judgement.unjudged,
            "objections": (*details.get("objections", ()), *judgement.objections),
            "notes": (*details.get("notes", ()), *judgement.notes),
        }
    details |= {"size": manifest.settings.size, "tile": manifest.settings.tile}
    names = tuple(record.name for record in manifest.classes)
    return StepReport(step, changed, names, len(model.data), model.hash, time.perf_counter() - started, **details)
