"""Decoding the images of more than 8 bits that Pillow alone would cut short or misread."""

import io
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin
from PIL.TiffImagePlugin import TiffImageFile

from cil.runtime.arrays import Array
from cil.runtime.vision.exif import FLIPPED_AXES, turn_upright

_NATIVE_ORDER = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF", "F;64BF": "F;64NF"}

log = logging.getLogger(__name__)

# NumPy's floats have 64 bits. Pillow can unpack them, and only lacks the entries for such TIFFs.
TiffImagePlugin.OPEN_INFO.setdefault((TiffImagePlugin.II, 1, (3,), 1, (64,), ()), ("F", "F;64F"))
TiffImagePlugin.OPEN_INFO.setdefault((TiffImagePlugin.MM, 1, (3,), 1, (64,), ()), ("F", "F;64BF"))


def mend_byte_order(image: Image.Image) -> None:
    """libtiff hands over floats and signed numbers in this machine's byte order, and Pillow would swap them again."""
    if isinstance(image, TiffImageFile) and image.use_load_libtiff:
        _change_raw_mode(image, lambda mode: _NATIVE_ORDER.get(mode, mode))


def has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Only the description of an image that is not yet decoded tells."""
    if image.mode not in ("RGB", "RGBA") or not image.tile:
        return False
    if isinstance(image, TiffImageFile):
        return 16 in image.tag_v2[TiffImagePlugin.BITSPERSAMPLE]
    decoder, _, _, arguments = image.tile[0]
    if decoder == "ppm" and isinstance(arguments, tuple):
        return bool(arguments[-1] > 255)
    return ";16" in str(arguments) and image.format != "BMP"  # where it counts the bits of a whole pixel


def deep_colour(image: ImageFile.ImageFile) -> Array:
    """Upright RGB of 16 bits. Pillow keeps only the top 8, which leaves a 12-bit camera's picture nearly black."""
    assert image.fp is not None
    image.fp.seek(0)
    data = image.fp.read()
    if not isinstance(image, TiffImageFile):
        return _by_ffmpeg(image, data)
    if image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) != 2:
        return _high_bytes(image) | _low_bytes(data)
    if TiffImagePlugin.TILEOFFSETS not in image.tag_v2:  # for tiles FFmpeg gives a blank picture, and no error
        with suppress(OSError):
            return _by_ffmpeg(image, data)
    if not image.use_load_libtiff:
        raise OSError("it stores its 16-bit channels apart, and must be saved in strips with them interleaved")
    _warn_of_lost_bits()
    return _high_bytes(image)


def _high_bytes(image: Image.Image) -> Array:
    return np.asarray(ImageOps.exif_transpose(image).convert("RGB"), np.uint16) << 8


def _low_bytes(tiff: bytes) -> Array:
    """Told that the byte order is the other one, Pillow takes them for the high ones."""
    with TiffImageFile(io.BytesIO(tiff)) as image:
        _change_raw_mode(image, lambda mode: mode[:-1] + ("L" if mode.endswith("B") else "B"))
        return _high_bytes(image) >> 8


def _change_raw_mode(image: TiffImageFile, change: Callable[[str], str]) -> None:
    tiles: list[Any] = image.tile
    for index, tile in enumerate(tiles):
        *place, (mode, *arguments) = tile
        rebuild = getattr(tile, "_make", tuple)  # a named tuple in later versions of Pillow
        tiles[index] = rebuild((*place, (change(mode), *arguments)))


def _by_ffmpeg(image: ImageFile.ImageFile, data: bytes) -> Array:
    import av

    decoder = av.CodecContext.create(str(image.format).lower(), "r")
    assert isinstance(decoder, av.VideoCodecContext)
    try:
        (frame,) = decoder.decode(av.Packet(data))
    except av.FFmpegError as error:
        raise OSError(error.strerror) from error
    values = frame.to_ndarray(format="rgb48le")
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return np.ascontiguousarray(turn_upright(values, orientation) if orientation in FLIPPED_AXES else values)


@cache
def _warn_of_lost_bits() -> None:
    log.warning(
        "note: Some TIFFs store their 16-bit channels apart in a way of which only the top 8 bits can be read. "
        "Save them with the channels interleaved."
    )
