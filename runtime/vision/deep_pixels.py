"""Decoding the images of more than 8 bits that Pillow would cut short or misread."""

import io
import math
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import ExifTags, ImageFile

from cil.runtime.arrays import Array
from cil.runtime.vision.exif import FLIPPED_AXES, turn_upright

TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY, _RGB = 1, 2  # a TIFF's photometric interpretations


def deep_tiff(file: IO[bytes], max_pixels: int) -> tuple[Array, bool] | None:
    """The first page, upright, and whether more follow. None for a file that Pillow reads well, or is too large."""
    file.seek(0)
    if file.read(4) not in TIFF_MARKS:
        return None
    import tifffile

    file.seek(0)
    try:
        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages.first
            # Pillow reads these greys in every compression. It lacks other types, and swaps big-endian ones twice.
            is_usual = page.dtype == np.uint16 or (
                tiff.byteorder == "<" and str(page.dtype) in ("int16", "int32", "float32")
            )
            is_deep = page.photometric == _RGB or (page.photometric == _GREY and not is_usual)
            fits = (
                page.imagewidth * page.imagelength <= max_pixels
                and max(page.size, math.prod(page.chunks)) <= 4 * max_pixels
            )
            if page.bitspersample <= 8 or not is_deep or not fits:
                return None
            planes, orientation = page.asarray(squeeze=False), page.tags.valueof(ExifTags.Base.Orientation)
            values = np.concatenate(list(planes[:, 0]), axis=2)  # [H, W, channels], however they are stored
            return _upright(
                values[..., :3] if page.photometric == _RGB else values[..., 0], orientation
            ), tiff.pages.is_multipage
    except Exception as error:  # each codec has errors of its own
        if "imagecodecs" in str(error):
            raise OSError(
                'its compression needs a package. In a checkout of cil, run: pip install ".[tiff]"'
            ) from error
        raise OSError(f"it is a damaged TIFF ({error})") from error


def tiff_size(data: bytes) -> tuple[int, int] | None:
    """Width and height. None for another kind of file, or a damaged one."""
    if data[:4] in TIFF_MARKS:
        import tifffile

        with suppress(Exception), tifffile.TiffFile(io.BytesIO(data)) as tiff:
            return tiff.pages.first.imagewidth, tiff.pages.first.imagelength
    return None


def has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """For PNG and PNM. Only the description of an image that is not yet decoded tells."""
    if image.mode not in ("RGB", "RGBA") or not image.tile or image.format not in ("PNG", "PPM"):
        return False
    decoder, _, _, arguments = image.tile[0]
    return bool(arguments[-1] > 255) if decoder == "ppm" and isinstance(arguments, tuple) else ";16" in str(arguments)


def deep_colour(image: ImageFile.ImageFile, file: IO[bytes]) -> Array:
    """Upright RGB of 16 bits. Pillow keeps only the top 8, which leaves a 12-bit camera's picture nearly black."""
    import av

    decoder = av.CodecContext.create(str(image.format).lower(), "r")
    assert isinstance(decoder, av.VideoCodecContext)
    file.seek(0)
    try:
        (frame,) = decoder.decode(av.Packet(file.read()))
    except av.FFmpegError as error:
        raise OSError(error.strerror) from error
    return _upright(frame.to_ndarray(format="rgb48le"), image.getexif().get(ExifTags.Base.Orientation))


def _upright(values: Array, orientation: int | None) -> Array:
    return np.ascontiguousarray(turn_upright(values, orientation) if orientation in FLIPPED_AXES else values)
