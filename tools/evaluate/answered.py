"""One image with its labels and the model's answer, within the region of interest."""

from dataclasses import dataclass, replace

import numpy as np

from cil.learner.data.dataset import IGNORE, LabelledObject, Mask, Sample
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True, eq=False)
class AnsweredImage:
    sample: Sample
    image: Pixels
    truth: Mask  # ignored outside the region of interest
    objects: tuple[LabelledObject, ...]  # those that lie mostly inside it, cut to it
    prediction: Prediction
    roi_xyxy: tuple[int, int, int, int]


def answer_image(step: LoadedStep, sample: Sample, image: Pixels, truth: Mask) -> AnsweredImage:
    try:
        x, y, width, height = step.region.box(image)
        prediction = step.predict(image)
    except CilError as error:
        raise CilError(f"{sample.name}: {error}") from error
    roi = (x, y, x + width, y + height)
    if step.region.roi_xywh and prediction.segments:
        inside = truth[y : y + height, x : x + width]
        truth = np.full_like(truth, IGNORE)
        truth[y : y + height, x : x + width] = inside
    cut = ((found, intersection(found.box_xyxy, roi)) for found in sample.objects)
    objects = tuple(replace(found, box_xyxy=box) for found, box in cut if 2 * area(box) >= area(found.box_xyxy))
    return AnsweredImage(sample, image, truth, objects, prediction, roi)


def intersection(one: Box, other: Box) -> Box:
    return max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])


def area(box: Box) -> float:
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])
