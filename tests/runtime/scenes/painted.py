"""Predictions that are painted by hand."""

import numpy as np

from cil.runtime.answers.prediction import Prediction
from cil.runtime.model.manifest import ClassRecord

BALL = ClassRecord(id="a" * 16, name="ball", value=1, step=1, images=1)
CRATE = ClassRecord(id="b" * 16, name="crate", value=2, step=1, images=1)


def painted(*boxes, size=(600, 100), classes=(BALL, CRATE), **fields):
    """Each box is x, y, width, height and mask value."""
    labels = np.zeros(size[::-1], np.int32)
    for x, y, width, height, value in boxes:
        labels[round(y) : round(y + height), max(0, round(x)) : max(0, round(x + width))] = value
    return Prediction(labels, ("background", *(record.name for record in classes)), None, "", classes, **fields)


def rectangle(left, right, top=0, bottom=100):
    return (left, top), (right, top), (right, bottom), (left, bottom)
