"""Camera frames and photos, made ready for marking, and what a model finds in them."""

import io

import numpy as np
from PIL import Image

from cil.runtime.answers.overlay import encode_jpeg
from cil.runtime.answers.prediction import Prediction
from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Settings
from cil.runtime.server.limits import check_image_size
from cil.runtime.sinks.findings import Document, runs
from cil.runtime.vision.images import image_size, read_image, resize_image, resize_labels
from cil.tools.teach import limits

JPEG_QUALITY = 90


def read_photo(data: bytes, settings: Settings | None) -> Pixels:
    if not data:
        raise CilError("The request holds no image. Send an image file as the body, or give ?moment=N.")
    width, height = image_size(data, "The photo")
    check_image_size(1, height, width)
    return read_image(io.BytesIO(data), "The photo", value_range=settings.value_range if settings else "own")


def held_size(pixels: Pixels, *, tiled: bool = False) -> Pixels:
    """A copy, so that a crop does not keep its whole frame alive. Tiles are in pixels, so they fix the scale."""
    height, width = pixels.shape[:2]
    scale = 1 if tiled else min(1, limits.MAX_SIDE / max(width, height))
    return resize_image(pixels, (max(1, round(width * scale)), max(1, round(height * scale)))).copy()


def fitted_mask(mask: Array, size_wh: tuple[int, int]) -> Array:
    return resize_labels(mask.astype(np.uint8), size_wh) > 0


def jpeg(pixels: Pixels) -> bytes:
    return encode_jpeg(Image.fromarray(pixels), JPEG_QUALITY)


def describe_found(prediction: Prediction) -> Document:
    """The labels as runs of `values` with their `lengths`, row by row, or a classifier's `answer`."""
    document: Document = {
        "names": prediction.names,
        "verdict": prediction.verdict,
        "unfamiliar": [place.outline.tolist() for place in prediction.unfamiliar_places],
    }
    if not prediction.segments:
        return document | {"answer": prediction.names[int(prediction.small_labels)]}
    values, _, lengths = runs(prediction.labels)
    objects = [{"class": found.name, "outline": found.outline.tolist()} for found in prediction.objects]
    return document | {"values": values.tolist(), "lengths": lengths.tolist(), "objects": objects}
