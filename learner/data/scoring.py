"""Scoring answers against a labelled folder. Classes are matched by name, and scores are in percent."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
from rich.progress import Progress

from cil.learner.data.dataset import IGNORE, RULED_OUT, Dataset
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task
from cil.runtime.model.names import BACKGROUND, name_key
from cil.runtime.prefetch import prefetch


@dataclass(frozen=True)
class ClassScores:
    """None where there is nothing to take a share of."""

    precision: float | None
    recall: float | None
    images: int  # that show the class
    found_in: float | None  # of those, the share in which some of it is answered rightly
    falsely_found_in: float | None  # of the other images, the share in which it is answered


@dataclass(frozen=True)
class Confusion:
    truth: str
    answer: str
    count: int  # pixels or images
    share: float  # of the true class


@dataclass(frozen=True)
class Scores:
    """`overall` and `by_class` are IoU for segmentation, and accuracy for classification."""

    task: Task
    overall: float
    by_class: dict[str, float]  # the classes that occur in the folder
    images: int
    details: dict[str, ClassScores] = field(default_factory=dict)  # those, and any other that was answered
    confusions: tuple[Confusion, ...] = ()  # the largest share first

    @property
    def without_background(self) -> float | None:
        """The mean IoU of the classes alone. `overall` has background in it, which is easy and flatters the mean."""
        ious = [iou for name, iou in self.by_class.items() if name != BACKGROUND]
        return sum(ious) / len(ious) if ious and self.task == "segmentation" else None

    def document(self) -> dict[str, object]:
        overall, by_class = ("miou", "iou") if self.task == "segmentation" else ("accuracy", "class_accuracy")
        measures = ("precision", "recall", "found_in", "falsely_found_in")
        return {
            overall: self.overall,
            **({"miou_without_background": self.without_background} if self.task == "segmentation" else {}),
            by_class: self.by_class,
            "images": self.images,
            **{key: {name: getattr(scores, key) for name, scores in self.details.items()} for key in measures},
            "confusions": [asdict(confusion) for confusion in self.confusions],
        }


def percent(part: float, whole: float) -> float | None:
    return float(100 * part / whole) if whole else None


def count_pairs(truth: Array, found: Array, size: int) -> tuple[Array, Array, Array]:
    """Each true label and answer that meet in one image, and how often. Labels are below `size`."""
    keep = truth != IGNORE
    truths = np.where(truth == RULED_OUT, 0, truth)[keep].astype(np.int64)
    pairs, counts = np.unique(truths * size + found[keep], return_counts=True)
    return pairs // size, pairs % size, counts


def confusion_matrix(pairs: Iterable[tuple[Array, Array]], size: int) -> Array:
    """[truth, answer], from each image's true labels and answers."""
    confusion = np.zeros((size, size), np.int64)
    for truth, found in pairs:
        truths, answers, counts = count_pairs(truth, found, size)
        confusion[truths, answers] += counts
    return confusion


def score_of(confusion: Array, labels: Iterable[int], task: Task) -> float | None:
    """The mean IoU, or the pooled accuracy, of those labels that occur."""
    occurring = [label for label in labels if confusion[label].any()]
    if not occurring:
        return None
    hits, present = confusion[occurring, occurring], confusion[occurring].sum(1)
    if task == "classification":
        return percent(hits.sum(), present.sum())
    unions = present + confusion[:, occurring].sum(0) - hits
    return float(np.mean(100 * hits / unions))


class Scorer:
    """Adds up one image after another. Its labels are the folder's, and then the model's other classes.

    A step's folder labels its own classes only. `others_are_background` scores it so: a class that the folder
    does not name is a right answer where the folder says "none of these".
    """

    def __init__(self, data: Dataset, model_names: Sequence[str], *, others_are_background: bool = False) -> None:
        self._data = data
        self.names = list(data.names)
        known = {name_key(name): label for label, name in enumerate(data.names) if label}
        # A classifier's rejection is right for a folder that bears its name.
        labels = [known.get(model_names[0], 0) if data.task == "classification" else 0]
        if labels == [0]:
            self.names[0] = model_names[0]
        for name in model_names[1:]:
            if name_key(name) in known or (others_are_background and data.task == "segmentation"):
                labels.append(known.get(name_key(name), 0))
            else:
                labels.append(len(self.names))
                self.names.append(name)
        self.label_of_value = np.array(labels)
        size = len(self.names)
        self._confusion = np.zeros((size, size), np.int64)
        self._images = 0
        self._showing, self._found, self._falsely_found = np.zeros((3, size), np.int64)  # images, by label

    def add(self, truth: Array, values: Labels) -> tuple[Array, Array, Array]:
        """`values` is the model's answer. Returns the image's `count_pairs`."""
        found = self.label_of_value[values].reshape(truth.shape)
        truths, answers, counts = count_pairs(truth, found, len(self.names))
        self._confusion[truths, answers] += counts
        self._images += 1
        self._showing[np.unique(truths)] += 1
        self._found[truths[truths == answers]] += 1
        self._falsely_found[np.setdiff1d(answers, truths)] += 1
        return truths, answers, counts

    def scores(self) -> Scores:
        task, labels = self._data.task, range(len(self.names))
        overall = score_of(self._confusion, labels, task)
        if overall is None:
            raise CilError(f"{self._data.where} has only ignored pixels where the model looks. Label more of it.")
        by_label = ((label, score_of(self._confusion, [label], task)) for label in labels)
        by_class = {self.names[label]: score for label, score in by_label if score is not None}
        occurs = self._confusion.sum(0) + self._confusion.sum(1)
        details = {self.names[label]: self._class_scores(label) for label in labels if occurs[label]}
        return Scores(task, overall, by_class, self._images, details, self._confusions())

    def _class_scores(self, label: int) -> ClassScores:
        hits, showing = self._confusion[label, label], int(self._showing[label])
        return ClassScores(
            precision=percent(hits, self._confusion[:, label].sum()),
            recall=percent(hits, self._confusion[label].sum()),
            images=showing,
            found_in=percent(self._found[label], showing),
            falsely_found_in=percent(self._falsely_found[label], self._images - showing),
        )

    def _confusions(self) -> tuple[Confusion, ...]:
        present, found = self._confusion.sum(1), []
        for truth, answer in np.argwhere(self._confusion):
            if truth != answer:
                count = int(self._confusion[truth, answer])
                found.append(
                    Confusion(self.names[truth], self.names[answer], count, float(100 * count / present[truth]))
                )
        return tuple(sorted(found, key=lambda confusion: -confusion.share))


def score_dataset(
    data: Dataset,
    names: Sequence[str],
    answer: Callable[[Pixels], Labels],
    progress: Progress,
    *,
    others_are_background: bool = False,
) -> Scores:
    """`answer` gives an image's mask values, which `names` names."""
    scorer = Scorer(data, names, others_are_background=others_are_background)
    loaded = prefetch(lambda sample: sample.load(), data.samples, ahead=4)
    for image, truth in progress.track(loaded, len(data.samples), description="Scoring"):
        scorer.add(truth, answer(image))
    return scorer.scores()
