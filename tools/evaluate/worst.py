"""Choosing the images on which the model does worst, and showing them as small pictures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cil.learner.data.dataset import Dataset, LabelledObject
from cil.learner.data.scoring import Scorer, count_pairs
from cil.runtime.arrays import Array
from cil.tools.evaluate.answered import AnsweredImage
from cil.tools.evaluate.objects import Matching
from cil.tools.evaluate.parts import Part
from cil.tools.evaluate.pictures import ErrorKind, Painter, Panel

Pairs = tuple[Array, Array, Array]  # true labels, answers, and how often they meet
_MOST_FINDINGS = 3


@dataclass(frozen=True)
class WorstImage:
    name: str  # within the folder
    findings: tuple[str, ...]
    panels: tuple[Panel, ...]


class WorstImages:
    """It keeps what each image costs, and draws the chosen ones when they are answered again."""

    def __init__(self, data: Dataset, scorer: Scorer) -> None:
        self._data, self._scorer, self._names = data, scorer, scorer.names
        pixels = np.zeros(len(self._names))
        pixels[: len(data.pixel_counts)] = data.pixel_counts
        # Against each class's own size, as in the mean IoU, or a small class would never show.
        self._weights = np.divide(1, pixels, out=np.zeros_like(pixels), where=pixels > 0)
        self._costs: list[float] = []
        self._worst_of = dict[int, tuple[float, int]]()  # by label: its largest error, and that image's index

    def add(self, example: AnsweredImage, pairs: Pairs, matching: Matching) -> None:
        truths, answers, counts = (column[pairs[0] != pairs[1]] for column in pairs)
        errors = np.zeros(len(self._names))
        if self._data.task == "classification":
            errors[truths] = 1 + (example.prediction.score or 0)  # the surest mistakes first
            cost = errors.sum()
        elif self._data.boxes_only:
            np.add.at(errors, [found.label for found in (*matching.missed, *matching.false)], 1)
            cost = errors.sum()
        else:
            np.add.at(errors, np.concatenate([truths, answers]), np.tile(counts, 2))
            cost = errors @ self._weights
        for label in np.flatnonzero(errors).tolist():
            if errors[label] > self._worst_of.get(label, (0, 0))[0]:
                self._worst_of[label] = errors[label], len(self._costs)
        self._costs.append(float(cost))

    def chosen(self, count: int, class_scores: dict[str, float]) -> dict[int, list[int]]:
        """Each class's worst image, from the weakest class up, and then the costliest. None is without errors.

        Each image's index comes with the labels that it was chosen for, and the costliest image comes first.
        """
        chosen: dict[int, list[int]] = {}
        for label in sorted(self._worst_of.keys() - {0}, key=lambda label: class_scores.get(self._names[label], 100)):
            if (index := self._worst_of[label][1]) in chosen or len(chosen) < count:
                chosen.setdefault(index, []).append(label)
        by_cost = np.argsort(np.negative(self._costs), kind="stable").tolist()
        for index in by_cost:
            if self._costs[index] and len(chosen) < count:
                chosen.setdefault(index, [])
        return {index: chosen[index] for index in by_cost if index in chosen}

    def show(self, example: AnsweredImage, name: str, matching: Matching, chosen_for: Sequence[int]) -> WorstImage:
        painter, prediction = Painter(example, self._names), example.prediction
        found = self._scorer.label_of_value[prediction.labels]
        if self._data.task == "classification":
            score = f" at {prediction.score:.0%}" if prediction.labels and prediction.score else ""
            texts = f"Labelled {self._names[example.truth.item()]}", f"Answered {self._names[found]}{score}"
            return WorstImage(name, texts, (painter.photo(),))
        if self._data.boxes_only:
            findings = [*self._count_objects(matching.missed, "missed"), *self._count_objects(matching.false, "false")]
            panels = (
                painter.boxes("Labels", example.objects),
                painter.boxes("Model", [*matching.found, *matching.false]),
                painter.wrong_boxes({ErrorKind.MISSED: matching.missed, ErrorKind.FALSE: matching.false}),
            )
        else:
            findings = self._confusions(count_pairs(example.truth, found, len(self._names)))
            panels = painter.areas("Labels", example.truth), painter.areas("Model", found), painter.wrong_pixels(found)
        largest = [next(text for labels, text in findings if label in labels) for label in chosen_for]
        shown = list(dict.fromkeys([*largest, *(text for _, text in findings)]))
        return WorstImage(name, tuple(shown[: max(_MOST_FINDINGS, len(set(largest)))]), panels)

    def show_part(self, example: AnsweredImage, part: Part) -> WorstImage:
        painter, prediction = Painter(example, self._names), example.prediction
        labelled = f"Labelled {', '.join(part.defects) or 'good'}"
        score = [] if part.score is None else [f"Score {part.score:.2f}"]
        findings = (str(part.mistake), labelled, *score, *filter(None, [part.reason]))
        if not prediction.segments:
            return WorstImage(part.name, findings, (painter.photo(),))
        found = self._scorer.label_of_value[prediction.labels]
        model = painter.areas("Model", found, prediction.unfamiliar_places)
        return WorstImage(part.name, findings, (painter.photo("Photo"), painter.areas("Labels", example.truth), model))

    def _count_objects(self, objects: Sequence[LabelledObject], mistake: str) -> list[tuple[set[int], str]]:
        counts = Counter(found.label for found in objects)
        return [({label}, f"{self._names[label]}: {count} {mistake}") for label, count in counts.most_common()]

    def _confusions(self, pairs: Pairs) -> list[tuple[set[int], str]]:
        """The largest first, each with the labels that it concerns."""
        truths, _, counts = pairs
        findings = []
        for truth, answer, count in sorted(zip(*pairs, strict=True), key=lambda pair: -pair[2]):
            if truth and answer != truth:
                share = 100 * count / counts[truths == truth].sum()
                mistake = f"taken for {self._names[answer]}" if answer else "missed"
                findings.append(({truth, answer}, f"{self._names[truth]}: {share:.1f}% {mistake}"))
            elif answer != truth:
                findings.append(({answer}, f"{self._names[answer]}: {count:,} false pixels"))
        return findings
