"""Whether a part is bad by its labels: whether a model that answered exactly those would fail it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from cil.learner.data.dataset import IGNORE, RULED_OUT, Dataset, LabelledObject
from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.arrays import Array
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.rules import CANNOT_JUDGE, FAIL, judge
from cil.tools.evaluate.answered import AnsweredImage


@dataclass(frozen=True, eq=False)
class _PerfectAnswer(Prediction):
    told_apart: tuple[FoundObject, ...] = ()  # objects that the labels list, which may touch

    @cached_property
    def candidates(self) -> tuple[FoundObject, ...]:
        countable = {record.value for record in self.classes if record.countable}
        listed = {found.value for found in self.told_apart}
        regions = [found for found in super().candidates if found.value not in listed]
        return (*regions, *(found for found in self.told_apart if found.value in countable))


def defects(example: AnsweredImage, data: Dataset) -> tuple[str, ...]:
    """The labelled classes within the region of interest."""
    if example.sample.unmasked_defect:
        return (example.sample.unmasked_defect,)
    labels = np.setdiff1d(example.truth, (0, IGNORE, RULED_OUT))
    return tuple(data.names[label] for label in labels)


def is_bad(example: AnsweredImage, data: Dataset, label_of_value: Array, layout: Layout) -> bool:
    """Without rules, any labelled class makes it so. A class that the model lacks always does: no rule can name it."""
    shown, learned = defects(example, data), label_of_value[label_of_value < len(data.names)]
    if not layout.rules or not set(shown) <= {data.names[label] for label in learned}:
        return bool(shown)
    left, top, right, bottom = example.roi_xyxy
    perfect = _perfect_answer(example, label_of_value)
    verdict = judge(perfect, layout, (left, top, right - left, bottom - top)).verdict
    return bool(shown) if verdict == CANNOT_JUDGE else verdict == FAIL


def _perfect_answer(example: AnsweredImage, label_of_value: Array) -> Prediction:
    prediction = example.prediction
    value_of_label = np.zeros(IGNORE + 1, np.int32)
    value_of_label[label_of_value[::-1]] = np.arange(len(label_of_value))[::-1]
    values = value_of_label[example.truth]
    objects = (_as_found(item, values, int(value_of_label[item.label]), prediction) for item in example.objects)
    return _PerfectAnswer(
        values if prediction.segments else values.reshape(()),
        prediction.names,
        None,
        prediction.model_hash,
        classes=tuple(replace(record, boxed=False, min_score=0.0) for record in prediction.classes),
        area_scale=0.0,  # so that no labelled speck is dropped
        unfamiliarity=None if prediction.unfamiliarity is None else 0.0,
        told_apart=tuple(found for found in objects if found.area),
    )


def _as_found(item: LabelledObject, values: Array, value: int, prediction: Prediction) -> FoundObject:
    left, top, right, bottom = map(round, item.box_xyxy)
    mask = values[top:bottom, left:right] == value
    height, width = mask.shape
    return FoundObject(prediction.names[value], value, 1.0, (left, top, width, height), int(mask.sum()), mask)
