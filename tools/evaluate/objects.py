"""Scoring objects: each answer is matched with at most one labelled object of its class, by their boxes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from cil.learner.data.dataset import IGNORE, Dataset, LabelledObject
from cil.learner.data.scoring import percent
from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.arrays import Array
from cil.runtime.scenes.layout import Layout
from cil.tools.evaluate.answered import AnsweredImage, Box

LEAST_IOU = 0.5


@dataclass(frozen=True)
class Detection:
    """Shares are in percent, and None where there is nothing to take a share of."""

    labelled: int
    found: int  # of those
    false: int  # answers that match none
    precision: float | None
    recall: float | None
    f1: float | None

    @classmethod
    def of(cls, found: int, missed: int, false: int) -> "Detection":
        labelled, answered = found + missed, found + false
        f1 = percent(2 * found, labelled + answered)
        return cls(labelled, found, false, percent(found, answered), percent(found, labelled), f1)


@dataclass(frozen=True)
class Threshold:
    """The least score that would give a class its highest F1 on this folder."""

    min_score: float
    f1: float


@dataclass(frozen=True)
class ObjectScores:
    all: Detection
    by_class: dict[str, Detection]
    best_thresholds: dict[str, Threshold]


@dataclass(frozen=True)
class Matching:
    """One image's objects, by their fate. `found` has the answers' boxes."""

    found: list[LabelledObject] = field(default_factory=list)
    missed: list[LabelledObject] = field(default_factory=list)
    false: list[LabelledObject] = field(default_factory=list)


class ObjectScorer:
    """Where a folder has objects, an answer of a class that it does not label is false like any other.

    `uncountable` labels are left out, and so are those that the folder paints without telling objects apart.
    """

    def __init__(
        self, data: Dataset, label_of_value: Array, names: Sequence[str], uncountable: Collection[int], layout: Layout
    ) -> None:
        self._names, self._label_of_value, self._layout = names, label_of_value, layout
        with_objects = {found.label for sample in data.samples for found in sample.objects}
        painted = {0}.union(*(sample.labels for sample in data.samples))
        unlabelled = set(label_of_value.tolist()) - painted if with_objects else set()
        self._labels = (with_objects | unlabelled).difference(uncountable)
        self._labelled, self._found, self._false = Counter[int](), Counter[int](), Counter[int]()
        self._candidates = defaultdict[int, list[tuple[float, bool]]](list)  # each one's score, and whether it is right

    def match(self, example: AnsweredImage) -> Matching:
        return self._match(example)[0]

    def add(self, example: AnsweredImage) -> Matching:
        matching, judged = self._match(example)
        self._labelled.update(item.label for item in (*matching.found, *matching.missed))
        self._found.update(item.label for item in matching.found)
        self._false.update(item.label for item in matching.false)
        for label, score, is_right in judged:
            self._candidates[label].append((score, is_right))
        return matching

    def scores(self) -> ObjectScores | None:
        counts = (self._found, self._labelled - self._found, self._false)
        labels = sorted(self._labelled + self._false)
        by_class = {self._names[label]: Detection.of(*(count[label] for count in counts)) for label in labels}
        thresholds = {
            self._names[label]: _best_threshold(self._candidates[label], self._labelled[label])
            for label in labels
            if any(is_right for _, is_right in self._candidates[label])
        }
        total = Detection.of(*(count.total() for count in counts))
        return ObjectScores(total, by_class, thresholds) if by_class else None

    def _match(self, example: AnsweredImage) -> tuple[Matching, list[tuple[int, float, bool]]]:
        """The surest answer chooses first, as in COCO's scoring. So those under a threshold change no other's fate."""
        matching, judged = Matching(), []
        labelled = [item for item in example.objects if item.label in self._labels]
        labels = np.array([item.label for item in labelled])
        boxes = np.array([item.box_xyxy for item in labelled], np.float64).reshape(-1, 4)
        is_free, is_found = np.ones(len(labelled), bool), np.zeros(len(labelled), bool)
        prediction = example.prediction
        candidates = self._layout.admitted(prediction.candidates, *example.sample.size_wh) if self._labels else []
        for answer in sorted(candidates, key=lambda answer: -answer.score):
            if (label := int(self._label_of_value[answer.value])) not in self._labels:
                continue
            x, y, width, height = answer.box
            claim = LabelledObject(label, (x, y, x + width, y + height))
            overlaps = _iou(boxes, claim.box_xyxy) * is_free * (labels == label)
            if is_right := bool(overlaps.max(initial=0) >= LEAST_IOU):
                is_free[overlaps.argmax()], is_found[overlaps.argmax()] = False, answer in prediction.objects
            elif _cannot_be_judged(example, label, answer, boxes[labels == label]):
                continue
            judged.append((label, answer.score, is_right))
            if answer in prediction.objects:
                (matching.found if is_right else matching.false).append(claim)
        matching.missed.extend(item for item, found in zip(labelled, is_found, strict=True) if not found)
        return matching, judged


def _best_threshold(candidates: Sequence[tuple[float, bool]], labelled: int) -> Threshold:
    """In hundredths. Of equally good ones it takes 0, or else the middle one, which leaves a margin on both sides."""
    scores, rights = np.array(candidates).T
    thresholds = np.arange(101) / 100
    kept = scores >= thresholds[:, None]  # [thresholds, candidates]
    f1 = 200 * (kept @ rights) / (labelled + kept.sum(1))
    best = np.flatnonzero(f1 == f1.max())
    return Threshold(float(thresholds[best[len(best) // 2]]) if best[0] else 0.0, float(f1.max()))


def _iou(boxes: Array, box: Box) -> Array:
    corners = np.array(box, np.float64)
    shared = (np.minimum(boxes[:, 2:], corners[2:]) - np.maximum(boxes[:, :2], corners[:2])).clip(0).prod(axis=1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (corners[2:] - corners[:2]).prod()
    return np.asarray(shared / (areas - shared))


def _cannot_be_judged(example: AnsweredImage, label: int, answer: FoundObject, boxes: Array) -> bool:
    """Whether it lies mostly on ignored pixels, or on pixels of its class that are in no object, such as a crowd's."""
    x, y, width, height = answer.box
    truth = example.truth[y : y + height, x : x + width]
    unjudged = (truth == IGNORE) | (truth == label)
    for left, top, right, bottom in (boxes - (x, y, x, y)).clip(0).round().astype(int):
        unjudged[top:bottom, left:right] = False
    return bool(2 * (unjudged & answer.mask).sum() > answer.mask.sum())
