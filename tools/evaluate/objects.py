"""Scoring objects: each answer is matched with at most one labelled object of its class, by their boxes."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from cil.learner.data.dataset import IGNORE, Dataset, LabelledObject
from cil.learner.data.scoring import percent
from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.arrays import Array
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
class ObjectScores:
    all: Detection
    by_class: dict[str, Detection]


@dataclass(frozen=True)
class Matching:
    """One image's objects, by their fate. `found` has the answers' boxes."""

    found: list[LabelledObject] = field(default_factory=list)
    missed: list[LabelledObject] = field(default_factory=list)
    false: list[LabelledObject] = field(default_factory=list)


class ObjectScorer:
    """It scores the classes of which the folder has at least one object, except `uncountable` labels."""

    def __init__(self, data: Dataset, label_of_value: Array, uncountable: Collection[int]) -> None:
        self._names, self._label_of_value = data.names, label_of_value
        self._labels = sorted(
            {found.label for sample in data.samples for found in sample.objects}.difference(uncountable)
        )
        self._found, self._missed, self._false = Counter[int](), Counter[int](), Counter[int]()

    def add(self, example: AnsweredImage) -> Matching:
        matching = Matching()
        for label in self._labels:
            answers = [found for found in example.prediction.objects if self._label_of_value[found.value] == label]
            _match(example, label, answers, matching)
        self._found.update(item.label for item in matching.found)
        self._missed.update(item.label for item in matching.missed)
        self._false.update(item.label for item in matching.false)
        return matching

    def scores(self) -> ObjectScores | None:
        counts = (self._found, self._missed, self._false)
        by_class = {self._names[label]: Detection.of(*(count[label] for count in counts)) for label in self._labels}
        return ObjectScores(Detection.of(*(count.total() for count in counts)), by_class) if by_class else None


def _match(example: AnsweredImage, label: int, answers: list[FoundObject], matching: Matching) -> None:
    """The surest answer chooses first, as in COCO's scoring."""
    labelled = [item for item in example.objects if item.label == label]
    boxes = np.array([item.box_xyxy for item in labelled], np.float64).reshape(-1, 4)
    is_free = np.ones(len(labelled), bool)
    for answer in sorted(answers, key=lambda answer: -answer.score):
        x, y, width, height = answer.box
        claim = LabelledObject(label, (x, y, x + width, y + height))
        overlaps = _iou(boxes, claim.box_xyxy) * is_free
        if overlaps.max(initial=0) >= LEAST_IOU:
            is_free[overlaps.argmax()] = False
            matching.found.append(claim)
        elif not _cannot_be_judged(example, label, answer, boxes):
            matching.false.append(claim)
    matching.missed.extend(item for item, free in zip(labelled, is_free, strict=True) if free)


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
