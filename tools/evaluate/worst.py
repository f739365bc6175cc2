"""Keeping the images on which the model does worst, as small pictures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cil.learner.data.dataset import Dataset, LabelledObject
from cil.learner.data.readers.layout import shared_depth
from cil.learner.data.scoring import Scorer
from cil.runtime.arrays import Array
from cil.tools.evaluate.answered import AnsweredImage
from cil.tools.evaluate.objects import Matching
from cil.tools.evaluate.pictures import ErrorKind, Painter, Panel

Pairs = tuple[Array, Array, Array]  # true labels, answers, and how often they meet
_MOST_FINDINGS = 3


@dataclass(frozen=True)
class WorstImage:
    name: str  # within the folder
    cost: float  # it orders them
    findings: tuple[str, ...]
    panels: tuple[Panel, ...]


class WorstImages:
    """An image without errors is never among them."""

    def __init__(self, data: Dataset, scorer: Scorer, count: int) -> None:
        self._data, self._scorer, self._count = data, scorer, count
        self._names = scorer.names
        self._shared_folders = shared_depth(Path(sample.name).parent.parts for sample in data.samples)
        self._pixels = np.zeros(len(self._names))
        self._pixels[: len(data.pixel_counts)] = data.pixel_counts
        self._kept: list[WorstImage] = []

    def ranked(self) -> tuple[WorstImage, ...]:
        return tuple(self._kept)

    def consider(self, example: AnsweredImage, pairs: Pairs, matching: Matching) -> None:
        if not self._count:
            return
        cost = self._cost(example, pairs, matching)
        if cost > (self._kept[-1].cost if len(self._kept) == self._count else 0):
            findings, panels = self._show(example, pairs, matching)
            name = "/".join(Path(example.name).parts[self._shared_folders :])
            self._kept.append(WorstImage(name, cost, tuple(findings), panels))
            self._kept = sorted(self._kept, key=lambda image: -image.cost)[: self._count]

    def _cost(self, example: AnsweredImage, pairs: Pairs, matching: Matching) -> float:
        truths, answers, counts = pairs
        wrong = counts * (truths != answers)
        if self._data.task == "classification":
            return float(wrong.sum() * (1 + (example.prediction.score or 0)))  # the surest mistakes first
        if self._data.boxes_only:
            return len(matching.missed) + len(matching.false)
        # Against each class's own size, as in the mean IoU, or a small class would never show.
        weights = np.divide(1, self._pixels, out=np.zeros_like(self._pixels), where=self._pixels > 0)
        return float(wrong @ (weights[truths] + weights[answers]))

    def _show(self, example: AnsweredImage, pairs: Pairs, matching: Matching) -> tuple[list[str], tuple[Panel, ...]]:
        painter = Painter(example, self._names)
        if self._data.task == "classification":
            truth, answer = (self._names[labels.item()] for labels in pairs[:2])
            score = (
                f" at {example.prediction.score:.0%}" if example.prediction.labels and example.prediction.score else ""
            )
            return [f"Labelled {truth}", f"Answered {answer}{score}"], (painter.photo(),)
        if self._data.boxes_only:
            findings = [*self._count_objects(matching.missed, "missed"), *self._count_objects(matching.false, "false")]
            mistakes = {ErrorKind.MISSED: matching.missed, ErrorKind.FALSE: matching.false}
            answered = [*matching.found, *matching.false]
            return findings, (
                painter.boxes("Labels", example.objects),
                painter.boxes("Model", answered),
                painter.wrong_boxes(mistakes),
            )
        found = self._scorer.label_of_value[example.prediction.labels]
        panels = (painter.areas("Labels", example.truth), painter.areas("Model", found), painter.wrong_pixels(found))
        return self._largest_confusions(pairs), panels

    def _count_objects(self, objects: Sequence[LabelledObject], mistake: str) -> list[str]:
        counts = Counter(self._names[found.label] for found in objects)
        return [f"{name}: {count} {mistake}" for name, count in counts.most_common(_MOST_FINDINGS)]

    def _largest_confusions(self, pairs: Pairs) -> list[str]:
        truths, _, counts = pairs
        findings = []
        for truth, answer, count in sorted(zip(*pairs, strict=True), key=lambda pair: -pair[2]):
            if truth and answer != truth:
                share = 100 * count / counts[truths == truth].sum()
                mistake = f"taken for {self._names[answer]}" if answer else "missed"
                findings.append(f"{self._names[truth]}: {share:.1f}% {mistake}")
            elif answer != truth:
                findings.append(f"{self._names[answer]}: {count:,} false pixels")
        return findings[:_MOST_FINDINGS]
