"""What the live page draws. One message holds the picture, its labels and their names, so they cannot disagree."""

from base64 import b64encode
from functools import lru_cache

from PIL import Image

from cil.runtime.cameras.result import FrameResult
from cil.runtime.images import resize_image, resize_labels
from cil.runtime.overlay import encode_jpeg, palette
from cil.runtime.predictor import LoadedStep
from cil.runtime.server.findings import Document, describe_result, runs

MAX_PICTURE_SIDE = 1280
JPEG_QUALITY = 80


def legend(step: LoadedStep | None) -> list[Document]:
    if step is None:
        return []
    colours = palette(len(step.names))
    return [
        {"value": record.value, "name": record.name, "colour": colours[record.value].tolist()}
        for record in step.manifest.classes
    ]


@lru_cache(maxsize=1)  # all open pages share the work
def picture(result: FrameResult) -> Document:
    pixels, prediction = result.frame.pixels, result.prediction
    scale = min(1, MAX_PICTURE_SIDE / max(pixels.shape[:2]))
    size_wh = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
    jpeg = encode_jpeg(Image.fromarray(resize_image(pixels, size_wh)), JPEG_QUALITY)
    document = describe_result(result) | {"jpeg": b64encode(jpeg).decode()}
    if prediction and prediction.labels.ndim:
        values, _, lengths = runs(resize_labels(prediction.labels, size_wh))
        document |= {"values": values.tolist(), "lengths": lengths.tolist()}
    return document
