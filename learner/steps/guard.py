"""What counts as harm, and the refusal of a step that does it. docs/development/guard.md has the method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cil.runtime.errors import CheckFailed
from cil.runtime.model.manifest import Task
from cil.runtime.wording import some

OWN_IMAGES = "this step's images"
REPLAYED = "replayed samples"
MOST_TOLD = 5
Pair = tuple[float, float]  # percent before and after


@dataclass(frozen=True)
class Objection:
    name: str  # of the class
    kind: Literal["fall", "not found", "too small"]
    text: str  # what is wrong, and what to do about it


class Change(NamedTuple):
    """One measure of an old class, in percent."""

    before: float
    after: float
    where: str
    false_alarms: Pair | None = None  # of held-out images without the class, the share in which it is found
    erasure_only: bool = False  # a harmless step can lower this measure a good deal

    @property
    def fall(self) -> float:
        return self.before - self.after


class Found(NamedTuple):
    """How a new class fares in images that show it."""

    score: float  # IoU or accuracy, in percent
    images: int
    where: str


@dataclass(frozen=True)
class Judgement:
    old_classes: dict[str, Change] = field(default_factory=dict)  # of each class, the measure that counted
    unjudged: tuple[str, ...] = ()
    objections: tuple[Objection, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Guard:
    max_drop: float | None = None  # the user's limit, in place of the next three
    usual_drop: float = 10  # points
    estimated_drop: float = 10  # the same, of replay's rougher estimate
    erased_share: float = 0.5  # a class that keeps less of its score is erased, however low that was
    least_judged: float = 5  # a score under this has too little to lose to show a loss
    traded_share: float = 0.25  # the most of its score that a class may give for fewer false alarms
    least_found: float = 3  # a new class that scores less is not learned
    least_tried: int = 20  # held-out images, of which a hard class may miss fewer by chance

    def judge(self, changes: Mapping[str, Sequence[Change]], advice: Mapping[str, str], task: Task) -> Judgement:
        """`changes` has an entry for each old class, and `advice` says what would mend its fall."""
        counted = {
            name: max(measures, key=lambda change: (self._is_harm(change, task), change.fall))
            for name, measures in changes.items()
            if measures
        }
        harmed = {name: change for name, change in counted.items() if self._is_harm(change, task)}
        objections = [self._fallen(name, change, advice[name]) for name, change in harmed.items()]
        unjudged = tuple(name for name in changes if name not in counted or self._says_nothing(counted[name]))
        if not unjudged:
            return Judgement(counted, objections=tuple(objections))
        note = f"This step has no way to judge {some(map(repr, unjudged))}. Give --val DIR with labels of them."
        if self.max_drop is not None and self.max_drop < 100:
            objections.append(Objection(unjudged[0], "fall", f"--max-drop {self.max_drop:g} cannot be held. {note}"))
        return Judgement(counted, unjudged, tuple(objections), (note,))

    def unlearned(self, found: Mapping[str, Sequence[Found]], task: Task) -> tuple[Objection, ...]:
        """The new classes that the model hardly finds."""
        objections = []
        for name, results in found.items():
            for score, images, where in results:
                is_trained_on = where == OWN_IMAGES and task == "segmentation"
                if score < self.least_found and (is_trained_on or images >= self.least_tried):
                    text = (
                        f"{name!r} is hardly found in {where}: it scores {score:.1f} of 100. Check that its labels "
                        "lie on the things, and that one name stands for one kind of thing."
                    )
                    objections.append(Objection(name, "not found", text))
                    break
        return tuple(objections)

    def _says_nothing(self, change: Change) -> bool:
        return change.where == REPLAYED and change.before < self.least_judged

    def _is_harm(self, change: Change, task: Task) -> bool:
        fewer_alarms = change.false_alarms[0] - change.false_alarms[1] if change.false_alarms else 0
        is_trade = fewer_alarms > 0 and change.fall <= self.traded_share * change.before
        fall = change.fall - fewer_alarms if is_trade else change.fall
        if self.max_drop is not None:
            return fall > self.max_drop
        is_erased = change.before >= self.least_judged and change.after < self.erased_share * change.before
        # A classifier's old class always gives up some of its images to a new one that is much like it.
        limit = self.estimated_drop if change.where == REPLAYED else self.usual_drop
        return is_erased or (fall > limit and task == "segmentation" and not change.erasure_only)

    def _fallen(self, name: str, change: Change, advice: str) -> Objection:
        text = f"{name!r} falls from {change.before:.1f} to {change.after:.1f} on {change.where}"
        if self.max_drop is not None:
            text += f", by more than --max-drop {self.max_drop:g}"
        if change.false_alarms and change.false_alarms[1] < change.false_alarms[0]:
            text += ", and its false alarms only from {:.0f}% to {:.0f}% of images".format(*change.false_alarms)
        return Objection(name, "fall", f"{text}. {advice}")


def refusal(objections: Sequence[Objection]) -> CheckFailed:
    lines = [objection.text for objection in objections[:MOST_TOLD]]
    if rest := objections[MOST_TOLD:]:
        lines.append(f"There are objections to {some(repr(objection.name) for objection in rest)} too.")
    ending = "The model is unchanged. To commit the step all the same, give --force"
    if any(objection.kind == "fall" for objection in objections):
        ending += ", or allow the fall with --max-drop POINTS"
    return CheckFailed("\n".join([*lines, f"{ending}."]))
