"""Camera frames and photos, made ready for marking."""

import io

from PIL import Image

from cil.runtime.answers.overlay import encode_jpeg
from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Settings
from cil.runtime.server.limits import check_image_size
from cil.runtime.vision.images import open_image, read_image, resize_image
from cil.tools.teach import limits

JPEG_QUALITY = 90


def read_photo(data: bytes, settings: Settings | None) -> Pixels:
    if not data:
        raise CilError("The request holds no image. Send an image file as the body, or give ?moment=N.")
    with open_image(io.BytesIO(data), "The photo") as image:
        check_image_size(1, image.height, image.width)
    return read_image(io.BytesIO(data), "The photo", value_range=settings.value_range if settings else "own")


def held_size(pixels: Pixels, *, tiled: bool = False) -> Pixels:
    """A copy, so that a crop does not keep its whole frame alive. Tiles are in pixels, so they fix the scale."""
    height, width = pixels.shape[:2]
    scale = 1 if tiled else min(1, limits.MAX_SIDE / max(width, height))
    return resize_image(pixels, (max(1, round(width * scale)), max(1, round(height * scale)))).copy()


def jpeg(pixels: Pixels) -> bytes:
    return encode_jpeg(Image.fromarray(pixels), JPEG_QUALITY)
