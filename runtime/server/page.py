"""What the live page draws. One message holds the picture, its labels and their names, so they cannot disagree."""

from base64 import b64encode
from functools import lru_cache
from importlib import resources

import numpy as np
from PIL import Image

from cil.runtime.answers.overlay import encode_jpeg, palette
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.arrays import Labels
from cil.runtime.cameras.result import FrameResult
from cil.runtime.scenes.rules import FAIL, judge
from cil.runtime.sinks.findings import Document, describe_result, runs
from cil.runtime.vision.images import resize_image

MAX_PICTURE_SIDE = 1280
JPEG_QUALITY = 80


def legend(step: LoadedStep | None) -> list[Document]:
    if step is None:
        return []
    colours = palette(len(step.names)).tolist()
    return [
        {
            "id": record.id,
            "value": record.value,
            "name": record.name,
            "colour": colours[record.value],
            "sensitivity": record.sensitivity,
            "countable": record.countable,
        }
        for record in step.manifest.classes
    ]


def sign_in_page() -> bytes:
    """What a browser shows when its user cancels the question for a password."""
    return (resources.files("cil.runtime.server") / "static" / "sign-in.html").read_bytes()


@lru_cache(maxsize=1)  # all open pages share the work
def picture(result: FrameResult) -> Document:
    pixels, prediction = result.frame.pixels, result.prediction
    scale = min(1, MAX_PICTURE_SIDE / max(pixels.shape[:2]))
    size_wh = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
    jpeg = encode_jpeg(Image.fromarray(resize_image(pixels, size_wh)), JPEG_QUALITY)
    document = describe_result(result, outlines=True) | {"jpeg": b64encode(jpeg).decode()}
    if prediction and prediction.segments:
        values, _, lengths = runs(_labels_at(prediction, size_wh))
        document |= {"values": values.tolist(), "lengths": lengths.tolist()}
    if prediction and result.tally and result.verdict == FAIL:
        document["culprits"] = [found.box for found in judge(prediction, result.tally.layout).culprits]
    return document


def _labels_at(prediction: Prediction, size_wh: tuple[int, int]) -> Labels:
    """From the model's size straight to the page's, without the frame's in between."""
    columns, rows = (
        np.searchsorted(edges, (np.arange(side) + 0.5) * edges[-1] / side, side="right") - 1
        for edges, side in zip((prediction.stretch.column_edges, prediction.stretch.row_edges), size_wh, strict=True)
    )
    return prediction.small_labels.take(columns, axis=1).take(rows, axis=0)
