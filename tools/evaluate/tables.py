"""What the terminal and the page both say."""

from collections.abc import Sequence
from dataclasses import dataclass

from cil.runtime.model.names import BACKGROUND, name_key
from cil.runtime.wording import some
from cil.tools.evaluate.objects import LEAST_IOU, Detection, ObjectScores
from cil.tools.evaluate.parts import PartScores, worst_parts
from cil.tools.evaluate.run import Evaluation

MOST_CONFUSIONS = 10
MOST_PARTS = 12
_BACKGROUND = BACKGROUND, "segmentation"  # a classifier may have a class of that name
Cell = str | int | float | None  # a float is in percent


@dataclass(frozen=True)
class Table:
    title: str
    explanation: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def tables_of(result: Evaluation) -> list[Table]:
    """The one that matters most comes first. A model without classes is judged by its verdicts alone."""
    pixels, objects = [_classes(result), *_confusions(result)], _objects(result)
    of_classes = [] if not result.min_scores else [*objects, *pixels] if result.boxes_only else [*pixels, *objects]
    if result.parts is None:
        return of_classes
    return [*_parts(result.parts), *of_classes] if result.parts.has_verdicts else [*of_classes, *_parts(result.parts)]


def headline(result: Evaluation) -> dict[str, Cell]:
    scores, parts, figures = result.scores, result.parts, dict[str, Cell]()
    if parts and parts.has_verdicts:
        rates = {"Escapes": parts.escapes, "False rejects": parts.false_rejects, "Declined": parts.declined}
        figures = {f"{name}: {rate.count:,} of {rate.of:,}": rate.share for name, rate in rates.items()}
        figures["AUROC"] = parts.auroc
    if result.min_scores:
        figures |= _class_figures(result)
    if result.calibration:
        figures["Calibration error"] = result.calibration.error
    figures["Images"] = scores.images
    return {name: value for name, value in figures.items() if value is not None}


def _class_figures(result: Evaluation) -> dict[str, Cell]:
    scores, figures = result.scores, dict[str, Cell]()
    by_class = {name: score for name, score in scores.by_class.items() if (name, scores.task) != _BACKGROUND}
    if result.objects and result.boxes_only:
        total = result.objects.all
        figures = {"F1 of objects": total.f1, "Precision": total.precision, "Recall": total.recall}
        by_class = {name: item.f1 or 0.0 for name, item in result.objects.by_class.items()}
    elif scores.task == "segmentation":
        figures = {"Mean IoU without background": scores.without_background, "With background": scores.overall}
    else:
        figures = {"Accuracy": scores.overall}
    if len(by_class) > 1:
        least = min(by_class.values())
        weakest = [name for name, score in by_class.items() if round(score, 1) == round(least, 1)]  # as they are shown
        figures[f"Weakest {'class' if len(weakest) == 1 else 'classes, tied'}: {some(weakest)}"] = least
    return figures


def _parts(parts: PartScores) -> list[Table]:
    by_defect = parts.escapes_by_defect if len(parts.escapes_by_defect) > 1 else {}
    rates = {
        "Escapes": parts.escapes,
        **{f"Escapes with {name}": rate for name, rate in by_defect.items()},
        "False rejects": parts.false_rejects,
        "Declined": parts.declined,
    }
    rows = [(name, rate.count, rate.of, rate.share, rate.low, rate.high) for name, rate in rates.items()]
    explanation = (
        "Each image is one part. An escape is a bad part that passes, and a false reject a good part that fails. A "
        "declined part gets “cannot judge”, and is neither. The true share lies between Low and High, with 95% "
        "confidence. More parts narrow that range. "
    ) + what_is_bad(parts)
    tables = [Table("Parts", explanation, ["Outcome", "Parts", "Of", "Share", "Low", "High"], rows)]
    if wrong := worst_parts(parts, MOST_PARTS):
        listed = [(p.name, p.mistake, ", ".join(p.defects) or "good", _score(p.score)) for p in wrong]
        more = len(parts.wrong) - len(wrong)
        explanation = "These parts got no right verdict." + f" The JSON lists {more:,} more." * (more > 0)
        tables.append(Table("The worst parts", explanation, ["Part", "Outcome", "Labelled", "Score"], listed))
    return tables


def what_is_bad(parts: PartScores) -> str:
    if parts.has_verdicts:
        return "A part is bad if it shows a labelled class or, under a camera's rules, if its labels break one."
    return "The model gives no verdict, so here a part is bad if any class is labelled, and fails if any is found."


def _score(score: float | None) -> str | None:
    return None if score is None else f"{score:.2f}"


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
    rows.append(("(mean without background)", scores.without_background, *[None] * 5))
    rows.append(("(mean with background)", scores.overall, None, None, scores.images, None, None))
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
    columns = ["Class", "F1", "Precision", "Recall", "Labelled", "Found", "False"]
    return [Table("Objects", explanation, columns, rows), *_thresholds(result.objects, result.min_scores)]


def _thresholds(objects: ObjectScores, min_scores: dict[str, float]) -> list[Table]:
    now = {name_key(name): score for name, score in min_scores.items()}
    rows = [
        (name, _score(now[name_key(name)]), objects.by_class[name].f1, _score(best.min_score), best.f1)
        for name, best in objects.best_thresholds.items()
        if now[name_key(name)] or best.min_score
    ]
    explanation = (
        "Objects under a class's least score are left out. The best one is chosen on these very images, so expect a "
        "smaller gain on others. Try one with --min-score CLASS=SCORE, and store it with cil adjust."
    )
    columns = ["Class", "Least score", "F1", "Best least score", "F1 then"]
    return [Table("Score thresholds", explanation, columns, rows)] if rows else []
