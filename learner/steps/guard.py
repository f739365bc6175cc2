"""How the old classes fare in a step, and the refusal of a step that costs them too much."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cil.runtime.errors import CheckFailed
from cil.runtime.model.manifest import Manifest
from cil.runtime.wording import some

REPLAYED = "replayed samples"
LEAST_JUDGED = 30.0  # an estimate that starts below this has too little to lose to show a loss
LOST_SHARE = 0.5  # a class that falls to this share of its score gets a note, with or without --max-drop
Change = tuple[float, float]  # percent before and after


@dataclass(frozen=True)
class Judgement:
    old_classes: dict[str, Change] = field(default_factory=dict)
    judged_on: str | None = None
    unjudged: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.remarks)
        if self.unjudged:
            notes.append(
                f"The estimate cannot judge {some(map(repr, self.unjudged))}, whose prototypes the model hardly tells "
                "from the rest. Judge with --val DIR or `cil eval`."
            )
        judged = {name: change for name, change in self.old_classes.items() if name not in self.unjudged}
        if lost := [repr(name) for name, (old, new) in judged.items() if new < LOST_SHARE * old]:
            notes.append(
                f"This step took most of {some(lost)}, because its images show such things under another name, or as "
                "background. If that is not what you meant, run `cil undo` and mend the labels."
            )
        return tuple(notes)

    def check(self, max_drop: float | None) -> None:
        if max_drop is None:
            return
        changes = self.old_classes.items()
        if fallen := [f"{name!r} ({old:.1f} to {new:.1f})" for name, (old, new) in changes if old - new > max_drop]:
            raise CheckFailed(
                f"Judged on {self.judged_on}, these classes fell by more than --max-drop {max_drop:g}: "
                f"{', '.join(fallen)}. The model is unchanged. "
                "Label them in the step's images too, or raise --max-drop."
            )
        if self.unjudged and max_drop < 100:
            raise CheckFailed(
                f"--max-drop {max_drop:g} cannot vouch for {some(map(repr, self.unjudged))}, which this step has no "
                "way to judge. The model is unchanged. Give --val DIR with labels of them, or leave --max-drop out."
            )


def judge(
    previous: Manifest,
    manifest: Manifest,
    estimates: Mapping[int, Change],
    measured: Mapping[int, Change] | None = None,
    where: str | None = None,
) -> Judgement:
    """By mask value: `estimates` from replayed samples, and those `measured` on the images in `where`, which win."""
    known = {record.value for record in previous.classes}
    names = {record.value: record.name for record in manifest.classes if record.value in known}
    if measured is None and not estimates:
        return Judgement()
    changes = {**estimates, **(measured or {})}
    missing = [value for value in names if value not in (measured or {})]
    unjudged = tuple(names[value] for value in missing if estimates.get(value, (0, 0))[0] < LEAST_JUDGED)
    old_classes = {name: changes[value] for value, name in names.items() if value in changes}
    if measured is None:
        return Judgement(old_classes, REPLAYED, unjudged)
    instead = f"They are judged on {REPLAYED}." if estimates else "They are not judged."
    remark = f"{where} has no labels of {some(repr(names[value]) for value in missing)}. {instead}"
    return Judgement(old_classes, where, unjudged if estimates else (), (remark,) if missing else ())
