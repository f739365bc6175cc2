"""Scoring verdicts: each image is a part, which is good or bad, and is passed, failed or declined."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import replace as replace_record
from scipy.special import betaincinv

from cil.learner.data.dataset import Dataset
from cil.learner.data.scoring import percent
from cil.runtime.answers.prediction import Prediction
from cil.runtime.arrays import Array
from cil.runtime.scenes.layout import Layout, Rule
from cil.runtime.scenes.rules import CANNOT_JUDGE, FAIL, PASS, judge
from cil.tools.evaluate.answered import AnsweredImage
from cil.tools.evaluate.bad_parts import defects, is_bad

_ANY_CLASS = (Rule(name="Any class"),)


@dataclass(frozen=True)
class Part:
    name: str
    bad: bool
    defects: tuple[str, ...]
    verdict: str
    reason: str | None
    score: float | None  # what a threshold is set on
    fails_regardless: bool  # of that threshold, by a named class or a rule

    @property
    def rank(self) -> float:
        return math.inf if self.fails_regardless else self.score or 0.0

    @property
    def mistake(self) -> str | None:
        if self.verdict == CANNOT_JUDGE:
            return "Declined"
        return {(True, PASS): "Escape", (False, FAIL): "False reject"}.get((self.bad, self.verdict))


@dataclass(frozen=True)
class Rate:
    """In percent, with the exact binomial interval of 95%. None without parts."""

    count: int
    of: int
    share: float | None
    low: float | None
    high: float | None

    @classmethod
    def among(cls, parts: Sequence[Part], verdict: str) -> "Rate":
        count = sum(part.verdict == verdict for part in parts)
        if not parts:
            return cls(0, 0, None, None, None)
        others = len(parts) - count
        low = betaincinv(count, others + 1, 0.025) if count else 0
        high = betaincinv(count + 1, others, 0.975) if others else 1
        return cls(count, len(parts), percent(count, len(parts)), float(100 * low), float(100 * high))


@dataclass(frozen=True)
class Trade:
    """What would happen if parts failed above this score. A declined part stays declined."""

    threshold: float
    escapes: float
    false_rejects: float


@dataclass(frozen=True)
class PartScores:
    escapes: Rate  # bad parts that pass
    false_rejects: Rate  # good parts that fail
    declined: Rate
    escapes_by_defect: dict[str, Rate]
    auroc: float | None
    score: str | None  # what the parts are ranked by
    has_verdicts: bool  # False if neither the model nor a rule gives one, so that any class was taken to fail a part
    trade: tuple[Trade, ...]
    wrong: tuple[Part, ...]  # the worst first, and the declined last


class PartScorer:
    def __init__(self, data: Dataset, label_of_value: Array, layout: Layout) -> None:
        self._data, self._label_of_value, self._layout = data, label_of_value, layout
        self._with_a_rule = replace_record(layout, rules=layout.rules or _ANY_CLASS)
        self._knows_good_parts = False
        self.parts: list[Part] = []

    def add(self, example: AnsweredImage, name: str) -> None:
        prediction, (left, top, right, bottom) = example.prediction, example.roi_xyxy
        roi = (left, top, right - left, bottom - top)
        self._knows_good_parts = prediction.unfamiliarity is not None
        judgement = judge(prediction, self._layout, roi)
        if judgement.verdict is None:
            if not prediction.segments:
                return
            judgement = judge(prediction, self._with_a_rule, roi)
        score, fails_regardless = prediction.unfamiliarity, False
        if score is None:
            score = None if self._layout.rules else _highest_score(prediction)
        elif judgement.verdict == FAIL:
            familiar = replace(prediction, unfamiliarity=0.0, unfamiliar_places=())
            fails_regardless = judge(familiar, self._with_a_rule, roi).verdict == FAIL
        bad, shown = is_bad(example, self._data, self._label_of_value, self._layout), defects(example, self._data)
        self.parts.append(Part(name, bad, shown, str(judgement.verdict), judgement.reason, score, fails_regardless))

    def scores(self) -> PartScores | None:
        """None where nothing suggests parts: no verdicts, and no image that is free of classes."""
        has_verdicts = self._knows_good_parts or bool(self._layout.rules)
        good, bad = ([part for part in self.parts if part.bad == wanted] for wanted in (False, True))
        if not (has_verdicts or good):
            return None
        ranked = bool(good and bad) and all(part.score is not None for part in self.parts)
        kinds = sorted({kind for part in bad for kind in part.defects})
        return PartScores(
            escapes=Rate.among(bad, PASS),
            false_rejects=Rate.among(good, FAIL),
            declined=Rate.among(self.parts, CANNOT_JUDGE),
            escapes_by_defect={kind: Rate.among([p for p in bad if kind in p.defects], PASS) for kind in kinds},
            auroc=_auroc(good, bad) if ranked else None,
            score=("unfamiliarity" if self._knows_good_parts else "highest object score") if ranked else None,
            has_verdicts=has_verdicts,
            trade=_trade(good, bad) if ranked else (),
            wrong=_worst_first(self.parts),
        )


def _highest_score(prediction: Prediction) -> float:
    surfaces = [record.value for record in prediction.classes if not record.countable]
    if surfaces and np.isin(prediction.small_labels, surfaces).any():
        everything = tuple(replace_record(record, countable=True) for record in prediction.classes)
        prediction = replace(prediction, classes=everything)
    return max((found.score for found in prediction.candidates), default=0.0)


def _auroc(good: Sequence[Part], bad: Sequence[Part]) -> float:
    """The chance that a bad part ranks above a good one. A tie counts half."""
    good_ranks, bad_ranks = np.sort([part.rank for part in good]), [part.rank for part in bad]
    under, not_over = good_ranks.searchsorted(bad_ranks, "left"), good_ranks.searchsorted(bad_ranks, "right")
    return float(100 * (under + not_over).mean() / 2 / len(good))


def _trade(good: Sequence[Part], bad: Sequence[Part]) -> tuple[Trade, ...]:
    good_ranks, bad_ranks = (np.sort([p.rank for p in side if p.verdict != CANNOT_JUDGE]) for side in (good, bad))
    thresholds = np.unique([0.0, *good_ranks, *bad_ranks])
    thresholds = thresholds[np.isfinite(thresholds)]
    escapes = 100 * bad_ranks.searchsorted(thresholds, "right") / len(bad)
    false_rejects = 100 * (len(good_ranks) - good_ranks.searchsorted(thresholds, "right")) / len(good)
    return tuple(Trade(*point) for point in np.stack([thresholds, escapes, false_rejects], 1).tolist())


def _worst_first(parts: Sequence[Part]) -> tuple[Part, ...]:
    escapes = sorted((part for part in parts if part.mistake == "Escape"), key=lambda part: part.rank)
    rejects = sorted((part for part in parts if part.mistake == "False reject"), key=lambda part: -part.rank)
    return (*escapes, *rejects, *(part for part in parts if part.mistake == "Declined"))


def worst_parts(scores: PartScores, count: int) -> list[Part]:
    """The worst of each kind of mistake, taken in turns so that no kind crowds out another."""
    places: dict[Part, int] = {}
    for mistake in {part.mistake for part in scores.wrong}:
        places |= {part: place for place, part in enumerate(p for p in scores.wrong if p.mistake == mistake)}
    chosen = set(sorted(scores.wrong, key=places.__getitem__)[:count])
    return [part for part in scores.wrong if part in chosen]
