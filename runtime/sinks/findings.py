"""What a prediction shows, as JSON."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.arrays import Array, Labels
from cil.runtime.cameras.result import FrameResult
from cil.runtime.errors import CilError

Document = dict[str, Any]


def describe_step(step: LoadedStep | None) -> Document:
    if step is None:
        return {"model_hash": None, "step": 0, "engine": None}
    return {"model_hash": step.hash, "step": step.number, "engine": step.engine.name}


def require_confidence(prediction: Prediction) -> Array:
    if prediction.confidence is None:
        raise CilError("This model's head gives no confidence. Ask for the labels alone.")
    return prediction.confidence


def runs(labels: Labels) -> tuple[Array, Array, Array]:
    """Each stretch of one value within a row: its value, its start in the flattened mask, and its length."""
    begins = np.ones(labels.shape, bool)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=begins[:, 1:])
    starts = np.flatnonzero(begins)
    return labels.ravel()[starts], starts, np.diff(starts, append=labels.size)


def found_classes(prediction: Prediction) -> list[Document]:
    """One item for each class in the picture, largest first. A classifier's one answer has a score and no place."""
    labels, names = prediction.labels, prediction.names
    if not labels.ndim:
        return [{"class": names[int(labels)], "value": int(labels), "score": round(prediction.score or 0.0, 4)}]
    values, starts, lengths = runs(labels)
    order = np.argsort(values, kind="stable")
    present, firsts = np.unique(values[order], return_index=True)
    found = []
    for value, group in zip(present.tolist(), np.split(order, firsts[1:]), strict=True):
        if not value:
            continue
        (rows, lefts), widths = np.divmod(starts[group], labels.shape[1]), lengths[group]
        area, left, top = int(widths.sum()), int(lefts.min()), int(rows[0])
        centre = ((lefts + (widths - 1) / 2) * widths).sum() / area, (rows * widths).sum() / area
        found.append(
            {
                "class": names[value],
                "value": value,
                "area": area,
                "centroid": [round(float(number), 1) for number in centre],
                "box": [left, top, int((lefts + widths).max()) - left, int(rows[-1]) + 1 - top],
            }
        )
    return sorted(found, key=lambda item: item["area"], reverse=True)


def describe_object(found: FoundObject) -> Document:
    return {
        "id": found.id,
        "class": found.name,
        "value": found.value,
        "score": round(found.score, 4),
        "box": found.box,
        "area": found.area,
        "outline": found.outline.tolist(),
    }


def describe_answer(step: LoadedStep, frame: Array, prediction: Prediction) -> Document:
    return _describe(step, frame, prediction, prediction.objects)


def _describe(
    step: LoadedStep | None, frame: Array, prediction: Prediction | None, objects: Sequence[FoundObject]
) -> Document:
    return describe_step(step) | {
        "width": frame.shape[1],
        "height": frame.shape[0],
        "classes": found_classes(prediction) if prediction else [],
        "objects": [describe_object(found) for found in objects],
    }


def describe_result(result: FrameResult) -> Document:
    tally = result.tally
    document = {"time": round(result.frame.time, 3), "frame": result.number, "camera": result.camera}
    document |= _describe(result.step, result.frame.pixels, result.prediction, tally.objects if tally else ())
    if tally:
        counted = {"counts": tally.counts, "zones": tally.zones, "lines": tally.lines, "changes": tally.changes}
        document |= msgspec.to_builtins(counted)
    return document | {"still": result.still}
