"""From one prediction and a camera's rules to a verdict. The station, `cil predict` and `cil eval` all ask here."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec.structs import replace as replace_record

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.scenes.geometry import centre_of, depth, fill
from cil.runtime.scenes.layout import Layout, Rule
from cil.runtime.scenes.measuring import frame_size, length_and_width
from cil.runtime.wording import some

PASS, FAIL, CANNOT_JUDGE = "pass", "fail", "cannot judge"


class Judgement(NamedTuple):
    verdict: str | None  # None if there is no rule, and the model knows no good parts
    reason: str | None
    culprits: tuple[FoundObject, ...] = ()  # the objects and unfamiliar places that failed the part


def judge(prediction: Prediction, layout: Layout, roi_xywh: Sequence[int] | None = None) -> Judgement:
    """A model with good parts also fails what no rule speaks of, so a new rule or class lets nothing else through."""
    if prediction.verdict == CANNOT_JUDGE:
        return Judgement(CANNOT_JUDGE, prediction.reason)
    knows_good_parts = prediction.unfamiliarity is not None
    if not layout.rules and not (knows_good_parts and (layout.min_score or layout.min_area)):
        if prediction.verdict == FAIL:
            return Judgement(FAIL, prediction.reason, (*prediction.objects, *prediction.unfamiliar_places))
        return Judgement(PASS, "Nothing fails the part.") if prediction.verdict == PASS else Judgement(None, None)
    if obstacles := rule_problems(prediction, layout, roi_xywh):
        return Judgement(CANNOT_JUDGE, " ".join(obstacles))
    part = _Part(prediction, layout)
    failures = [(f"{rule.name}: ", part.failure(rule)) for rule in layout.rules]
    if knows_good_parts:
        failures += [("Found: ", part.failure(rule)) for rule in _unspoken_rules(prediction, layout)]
    reasons = [f"{label}{failure.what}." for label, failure in failures if failure]
    if not (reasons or prediction.segments or prediction.labels):
        return Judgement(CANNOT_JUDGE, "The picture is like none of the model's classes.")
    if not reasons:
        return Judgement(PASS, "No rule is broken.")
    culprits = tuple(dict.fromkeys(found for _, failure in failures if failure for found in failure.culprits))
    return Judgement(FAIL, " ".join(reasons), culprits)


def rule_problems(prediction: Prediction, layout: Layout, roi_xywh: Sequence[int] | None = None) -> list[str]:
    """Why rules cannot be applied to this picture."""
    if layout.rules and all(rule.allow for rule in layout.rules) and prediction.unfamiliarity is None:
        return ["Nothing can fail a part: the rules only allow classes, and the model has learned no good parts."]
    return [
        f"{rule.title} cannot be applied: {obstacle}."
        for rule in layout.rules
        if (obstacle := _obstacle(rule, prediction, layout, roi_xywh))
    ]


def _obstacle(rule: Rule, prediction: Prediction, layout: Layout, roi_xywh: Sequence[int] | None) -> str | None:
    if (missing := rule.missing(prediction.classes)) and not rule.allow:
        return f"the model has no class {missing[0]!r}"
    if rule.unfamiliarity is not None and prediction.unfamiliarity is None:
        return "the model has learned no good parts"
    if rule.zone is None and not rule.has_sizes:
        return None
    if not prediction.segments:
        return "the model classifies whole images, so it gives no places or sizes"
    frame_wh = frame_size(prediction)
    if rule.has_sizes and rule.unit == "mm" and layout.mm_per_pixel(*frame_wh) is None:
        return "the known length was marked on a frame of other proportions" if layout.scale else "no length is marked"
    if rule.zone is not None:
        if (zone := layout.zone(rule.zone)) is None:
            return f"there is no zone {rule.zone!r}"
        if not layout.sees(zone, frame_wh, roi_xywh):
            return f"the zone {rule.zone!r} lies outside what the model sees"
    return None


def _unspoken_rules(prediction: Prediction, layout: Layout) -> list[Rule]:
    about_classes = [rule for rule in layout.rules if rule.unfamiliarity is None]
    spoken = {record.id for rule in about_classes if rule.classes for record in rule.watched(prediction.classes)}
    rules = [
        Rule(name="named", classes=(record.name,), class_ids=(record.id,))
        for record in prediction.classes
        if record.id not in spoken and all(rule.classes for rule in about_classes)
    ]
    if len(about_classes) == len(layout.rules):
        rules.append(Rule(name="unfamiliar", unfamiliarity=1.0))
    return rules


class _Failure(NamedTuple):
    what: str
    culprits: Sequence[FoundObject]


class _Part:
    def __init__(self, prediction: Prediction, layout: Layout) -> None:
        self._prediction, self._layout = prediction, layout
        self._frame_wh = frame_size(prediction) if prediction.segments else (1, 1)
        self._objects = layout.admitted([*prediction.objects, *_surfaces(prediction)], *self._frame_wh)

    def failure(self, rule: Rule) -> _Failure | None:
        if rule.allow:
            return None
        if rule.unfamiliarity is not None:
            return self._unfamiliar(rule, rule.unfamiliarity)
        prediction, where = self._prediction, f" in {rule.zone}" if rule.zone else ""
        watched = {record.value: record.name for record in rule.watched(prediction.classes)}
        if not prediction.segments:
            answer = int(prediction.labels)
            return _Failure(f"it is {prediction.names[answer]}", ()) if _miscounted(rule, answer in watched) else None
        chosen = [found for found in self._objects if found.value in watched and self._chooses(rule, found)]
        if not (limit := _miscounted(rule, len(chosen))):
            return None
        if rule.counts:
            names = some(watched.values()) if rule.classes else "objects"
            return _Failure(f"{len(chosen)} {names}{where}, {limit}", chosen)
        described = dict.fromkeys(f"{found.name}{self._size(rule, found)}" for found in chosen)
        return _Failure(f"{some(described, 3)}{where}", chosen)

    def _unfamiliar(self, rule: Rule, limit: float) -> _Failure | None:
        score, places = self._prediction.unfamiliarity or 0.0, self._prediction.unfamiliar_places
        chosen = [place for place in places if self._chooses(rule, place)]
        # A picture that is odd in no one place is not excused by a zone or a size.
        if score <= limit or (places and not chosen):
            return None
        size = self._size(rule, chosen[0]) if chosen else ""
        where = f" in {rule.zone}" if rule.zone and chosen else ""
        return _Failure(f"an unfamiliar place{size}{where}, scoring {score:.2f} against {limit:g}", chosen)

    def _chooses(self, rule: Rule, found: FoundObject) -> bool:
        if zone := self._layout.zone(rule.zone):
            corners = self._layout.corners(zone, *self._frame_wh)
            # Any part of a defect is too much, but what is counted must not count in two zones.
            if rule.counts and depth(centre_of(found.box), corners) < 0:
                return False
            if not rule.counts and not (fill(corners, found.box) & found.mask).any():
                return False
        if not rule.has_sizes:
            return True
        length, area = self._measure(rule, found)
        by_length = _beyond(length, rule.longer_than, rule.shorter_than)
        return by_length and _beyond(area, rule.larger_than, rule.smaller_than)

    def _measure(self, rule: Rule, found: FoundObject) -> tuple[float, float]:
        """Length and area in the rule's unit. Its pixels are those of the frame that the layout was drawn on."""
        pixel = 1 / math.sqrt(math.prod(self._layout.stretch(*self._frame_wh)))
        if rule.unit == "mm":
            pixel = self._layout.mm_per_pixel(*self._frame_wh) or math.nan
        return length_and_width(found)[0] * pixel, found.area * pixel**2

    def _size(self, rule: Rule, found: FoundObject) -> str:
        if not rule.has_sizes:
            return ""
        length, area = (f"{float(f'{size:.3g}'):,g}" for size in self._measure(rule, found))
        by_length = rule.longer_than is not None or rule.shorter_than is not None
        return f" of {length} {rule.unit}" if by_length else f" of {area} {rule.unit}²"


def _surfaces(prediction: Prediction) -> Sequence[FoundObject]:
    """A class that is not countable has no objects, yet rust or a spill must be able to fail a part."""
    surfaces = tuple(replace_record(record, countable=True) for record in prediction.classes if not record.countable)
    return replace(prediction, classes=surfaces).objects if surfaces else ()


def _miscounted(rule: Rule, found: int) -> str | None:
    if rule.fewer_than is not None and found < rule.fewer_than:
        return f"fewer than {rule.fewer_than}"
    most = rule.more_than if rule.counts else 0
    return f"more than {most}" if most is not None and found > most else None


def _beyond(size: float, above: float | None, below: float | None) -> bool:
    """With both limits, either the range between them or all that lies outside a tolerance."""
    over, under = above is None or size > above, below is None or size < below
    return over or under if above is not None and below is not None and below <= above else over and under
