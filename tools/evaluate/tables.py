"""What the terminal and the page both say."""

from collections.abc import Sequence
from dataclasses import dataclass

from cil.tools.evaluate.objects import LEAST_IOU, Detection
from cil.tools.evaluate.run import Evaluation

MOST_CONFUSIONS = 10
Cell = str | int | float | None  # a float is in percent


@dataclass(frozen=True)
class Table:
    title: str
    explanation: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def tables_of(result: Evaluation) -> list[Table]:
    """The one that matters most comes first."""
    pixels, objects = [_classes(result), *_confusions(result)], _objects(result)
    return [*objects, *pixels] if result.boxes_only else [*pixels, *objects]


def _classes(result: Evaluation) -> Table:
    scores = result.scores
    rows: list[Sequence[Cell]] = []
    if scores.task == "classification":
        for name, item in scores.details.items():
            rows.append((name, item.recall, item.precision, item.images, item.falsely_found_in))
        rows.append(("(all images)", scores.overall, None, scores.images, None))
        explanation = (
            "Accuracy is the share of a class's images that are answered rightly, and precision the share of its "
            "answers that are right. Falsely in is the share of the other images that are given its name."
        )
        return Table("Classes", explanation, ["Class", "Accuracy", "Precision", "Images", "Falsely in"], rows)
    for name, item in scores.details.items():
        iou = scores.by_class.get(name)
        rows.append((name, iou, item.precision, item.recall, item.images, item.found_in, item.falsely_found_in))
    rows.append(("(mean)", scores.overall, None, None, scores.images, None, None))
    explanation = (
        "Precision is the share of a class's answered pixels that are right, recall the share of its labelled pixels "
        "that are found, and IoU their overlap. Found in is the share of its images in which some of it is found. "
        "Falsely in is the share of the other images in which any pixel is given its name."
    )
    return Table(
        "Pixels", explanation, ["Class", "IoU", "Precision", "Recall", "Images", "Found in", "Falsely in"], rows
    )


def _confusions(result: Evaluation) -> list[Table]:
    confusions = result.scores.confusions
    unit = "Pixels" if result.scores.task == "segmentation" else "Images"
    title = "Confusions" if len(confusions) <= MOST_CONFUSIONS else f"The {MOST_CONFUSIONS} largest confusions"
    rows = [(item.truth, item.answer, item.share, item.count) for item in confusions[:MOST_CONFUSIONS]]
    explanation = f"Share is of all the {unit.lower()} that bear the label."
    return [Table(title, explanation, ["Labelled", "Answered", "Share", unit], rows)] if rows else []


def _objects(result: Evaluation) -> list[Table]:
    if result.objects is None:
        return []
    named: list[tuple[str, Detection]] = [*result.objects.by_class.items(), ("(all objects)", result.objects.all)]
    rows = [(name, item.f1, item.precision, item.recall, item.labelled, item.found, item.false) for name, item in named]
    explanation = (
        f"An object is found if an answer of its class overlaps its box with an IoU of {LEAST_IOU} or more. "
        "An answer that finds none is false. F1 is the harmonic mean of precision and recall."
    )
    return [Table("Objects", explanation, ["Class", "F1", "Precision", "Recall", "Labelled", "Found", "False"], rows)]
