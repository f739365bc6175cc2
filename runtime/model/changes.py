"""Steps in words: a line of the log, or what lies between two states of a model."""

from cil.runtime.model.manifest import ClassRecord, Manifest, Settings, StepRecord
from cil.runtime.model.timeline import steps_beyond
from cil.runtime.wording import count, some

_VERBS = {"learn": "learning", "merge": "merging in", "rename": "renaming", "adjust": "adjusting"}
_WITHOUT_CLASSES = {"learn": "correcting false alarms", "merge": "merging in another model"}


def class_names(manifest: Manifest, step: StepRecord) -> list[str]:
    """Those that the step touched, by today's names. The log keeps no name of a forgotten class."""
    names = {record.value: record.name for record in manifest.classes}
    forgotten = sum(value not in names for value in step.values)
    known = [names[value] for value in step.values if value in names]
    return known + [f"{count(forgotten, 'class', 'classes')} since forgotten"] * (forgotten > 0)


def describe_step(manifest: Manifest, step: StepRecord) -> str:
    """Such as "learning car, bus"."""
    if step.kind == "forget":
        return "forgetting a class"
    if step.view:
        return "learning a view"
    if things := class_names(manifest, step) + ["good parts"] * bool(step.good):
        return f"{_VERBS[step.kind]} {some(things)}"
    return _WITHOUT_CLASSES.get(step.kind, "changing a setting")


def describe_change(before: Manifest | None, after: Manifest | None) -> str:
    """What leads from one state to the next, such as "renaming car to auto". None is the empty model."""
    if after is None:
        return "starting again"
    steps = steps_beyond(after, before)
    if not steps or steps_beyond(before, after):
        return f"installing a pack of step {len(after.steps)}"
    if len(steps) > 1:
        deeds = some(dict.fromkeys(describe_step(after, step) for step in steps), 3)
        return f"steps {len(after.steps) - len(steps) + 1} to {len(after.steps)} ({deeds})"
    if before and steps[0].kind in ("rename", "adjust"):
        old = {record.value: record for record in before.classes}
        details = [text for new in after.classes for text in _class_changes(old.get(new.value, new), new)]
        if details := details + _setting_changes(before.settings, after.settings):
            return " and ".join(details)
    return describe_step(after, steps[0])


def _setting_changes(old: Settings, new: Settings) -> list[str]:
    unknown = "auto" if new.unknown is None else f"{new.unknown:g}" if new.unknown else "off"
    texts = {
        "false_rejects": f"setting the false rejects to {new.false_rejects or 0:g}%",
        "unknown": f'setting "unknown" to {unknown}',
    }
    return [text for field, text in texts.items() if getattr(old, field) != getattr(new, field)]


def _class_changes(old: ClassRecord, new: ClassRecord) -> list[str]:
    texts = {
        "name": f"renaming {old.name} to {new.name}",
        "sensitivity": f"changing the sensitivity of {new.name} from {old.sensitivity} to {new.sensitivity}",
        "min_score": f"changing the least score of {new.name} from {old.min_score:g} to {new.min_score:g}",
        "countable": f"making {new.name} {'countable' if new.countable else 'uncountable'}",
    }
    return [text for field, text in texts.items() if getattr(old, field) != getattr(new, field)]
