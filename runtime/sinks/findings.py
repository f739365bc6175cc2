"""What a prediction shows, as JSON."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.arrays import Array, Labels
from cil.runtime.cameras.result import FrameResult
from cil.runtime.errors import CilError
from cil.runtime.scenes.measuring import millimetres

Document = dict[str, Any]
_Describer = Callable[[FoundObject], Document]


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
    labels, names, stretch = prediction.small_labels, prediction.names, prediction.segments and prediction.stretch
    if not stretch:
        return [{"class": names[int(labels)], "value": int(labels), "score": round(prediction.score or 0.0, 4)}]
    values, starts, lengths = runs(labels)
    order = np.argsort(values, kind="stable")
    present, firsts = np.unique(values[order], return_index=True)
    found = []
    for value, group in zip(present.tolist(), np.split(order, firsts[1:]), strict=True):
        if not value:
            continue
        rows, columns = np.divmod(starts[group], labels.shape[1])
        lefts, rights = stretch.column_edges[columns], stretch.column_edges[columns + lengths[group]]
        tops, bottoms = stretch.row_edges[rows], stretch.row_edges[rows + 1]
        areas = (rights - lefts) * (bottoms - tops)
        if not (area := int(areas.sum())):  # of a frame that is smaller than the model's size
            continue
        centre = (lefts + rights - 1) @ areas / (2 * area), (tops + bottoms - 1) @ areas / (2 * area)
        left, top = int(lefts[areas > 0].min()), int(tops[areas > 0].min())
        found.append(
            {
                "class": names[value],
                "value": value,
                "area": area,
                "centroid": [round(float(number), 1) for number in centre],
                "box": [left, top, int(rights[areas > 0].max()) - left, int(bottoms[areas > 0].max()) - top],
            }
        )
    return sorted(found, key=lambda item: item["area"], reverse=True)


def describe_object(found: FoundObject, *, outline: bool = True, mm_per_pixel: float | None = None) -> Document:
    document = {
        "id": found.id,
        "class": found.name,
        "value": found.value,
        "score": round(found.score, 4),
        "box": found.box,
        "area": found.area,
    }
    return document | millimetres(found, mm_per_pixel) | ({"outline": found.outline.tolist()} if outline else {})


def describe_verdict(prediction: Prediction | None, describe: _Describer = describe_object) -> Document:
    """By the model alone, without any camera's rules."""
    score = prediction.unfamiliarity if prediction else None
    return {
        "verdict": prediction and prediction.verdict,
        "reason": prediction and prediction.reason,
        "unfamiliarity": None if score is None else round(score, 4),
        "unfamiliar_places": [describe(place) for place in prediction.unfamiliar_places] if prediction else [],
    }


def describe_answer(step: LoadedStep, frame: Array, prediction: Prediction) -> Document:
    return _describe(step, frame, prediction, prediction.objects, describe_object)


def _describe(
    step: LoadedStep | None,
    frame: Array,
    prediction: Prediction | None,
    objects: Sequence[FoundObject],
    describe: _Describer,
) -> Document:
    return describe_step(step) | {
        "width": frame.shape[1],
        "height": frame.shape[0],
        "classes": found_classes(prediction) if prediction else [],
        "objects": [describe(found) for found in objects],
        **describe_verdict(prediction, describe),
    }


def describe_result(result: FrameResult, *, outlines: bool = False) -> Document:
    tally, prediction = result.tally, result.prediction
    describe = partial(describe_object, outline=outlines, mm_per_pixel=result.mm_per_pixel)
    document = {"time": round(result.frame.time, 3), "frame": result.number, "camera": result.camera}
    document |= _describe(result.step, result.frame.pixels, prediction, tally.objects if tally else (), describe)
    document |= {"state": result.state, "verdict": result.verdict, "reason": result.reason, "number": result.trigger}
    if prediction and prediction.segments:
        counts, zones, lines = (tally.counts, tally.zones, tally.lines) if tally else ({}, [], [])
        document |= msgspec.to_builtins({"counts": counts, "zones": zones, "lines": lines, "changes": result.changes})
    return document | {"still": bool(prediction and prediction.still)}
