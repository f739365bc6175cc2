"""Decoding and preparing images. The learner and the runtime share this, so they cannot differ."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError
from cil.runtime.vision.contrast import ValueRange, to_pixels
from cil.runtime.vision.deep_pixels import TIFF_MARKS, deep_colour, deep_tiff, has_deep_colour, tiff_size

MAX_PIXELS = 120_000_000
IMAGE_SUFFIXES = frozenset({".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")

log = logging.getLogger(__name__)

# MAX_PIXELS is the limit here, and it comes with a message of its own.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class ImageTooLarge(CilError):
    pass


@contextmanager
def open_image(source: Path | IO[bytes], where: object, *, max_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    """The image as stored, not yet decoded. A decoding fault inside the block becomes a CilError."""
    too_large = ImageTooLarge(f"{where} has more than {max_pixels:,} pixels. Scale it down.")
    try:
        with Image.open(source, formats=_FORMATS) as image:
            if image.width * image.height > max_pixels:
                raise too_large
            # A phone's JPEG may carry a preview or a depth map, which is no further picture.
            if getattr(image, "is_animated", False) and image.format != "MPO":
                _warn_of_further_pages()
            yield image
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise _unreadable(
            where, _cause_of_refusal(source) if type(error) is UnidentifiedImageError else error
        ) from error


def _unreadable(where: object, cause: object) -> CilError:
    return CilError(f"{where} cannot be read as an image: {cause}. Replace or remove the file.")


@cache
def _warn_of_further_pages() -> None:
    log.warning("note: Some images hold several pages or frames, and only the first is read. Give each its own file.")


def _cause_of_refusal(source: Path | IO[bytes]) -> str:
    with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
        file.seek(0)
        if file.read(4) in TIFF_MARKS:
            return "it is a TIFF that is damaged, too large, or of a rare kind"
    return "it is not a JPEG, PNG, BMP, TIFF, WebP or PNM"


def image_size(data: bytes, where: object) -> tuple[int, int]:
    """Width and height as stored, without decoding."""
    if size_wh := tiff_size(data):
        return size_wh
    with open_image(io.BytesIO(data), where) as image:
        return image.size


def _values(image: Image.Image) -> Array:
    if image.mode in ("RGB", "F") or image.mode.startswith("I"):
        return np.asarray(image)
    rgba = image.convert("RGBA")
    return np.asarray((_on_plain_ground(rgba) if image.has_transparency_data else rgba).convert("RGB"))


def _on_plain_ground(image: Image.Image) -> Image.Image:
    """Alpha is dropped, unless that would hide the picture, as it hides black ink on a transparent black ground."""
    rgba = np.asarray(image)
    hidden, shown = rgba[rgba[..., 3] == 0, :3], rgba[rgba[..., 3] > 0, :3]
    if not (hidden.size and shown.size):
        return image
    ground = np.median(hidden, axis=0)
    if np.mean((np.abs(shown - ground) < 32).all(axis=1)) < 0.5 or (hidden != ground).any(axis=1).mean() > 0.5:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white" if ground.mean() < 128 else "black"), image)


def upright_values(image: Image.Image, value_range: ValueRange = "own", *, in_place: bool = True) -> Array:
    """RGB [H, W, 3] of 8 or 16 bits, or grey [H, W] of more than 8, turned as the EXIF orientation says."""
    if isinstance(image, ImageFile.ImageFile) and image.tile and image.fp:  # it is not decoded yet
        if value_range and has_deep_colour(image):
            return deep_colour(image, image.fp)
        if not in_place and (deep := deep_tiff(image.fp, MAX_PIXELS)):
            return deep[0]
    if not in_place:
        return _values(ImageOps.exif_transpose(image))
    ImageOps.exif_transpose(image, in_place=True)  # which spares a copy
    return _values(image)


def read_values(
    source: Path | IO[bytes], where: object = None, *, value_range: ValueRange = "own", max_pixels: int = MAX_PIXELS
) -> Array:
    """An image at its own depth, as `upright_values` gives it."""
    try:
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
            deep = deep_tiff(file, max_pixels)
    except OSError as error:
        raise _unreadable(where or source, error) from error
    if deep:
        values, has_more_pages = deep
        if has_more_pages:
            _warn_of_further_pages()
        return values
    with open_image(source, where or source, max_pixels=max_pixels) as image:
        return upright_values(image, value_range)


def read_image(
    source: Path | IO[bytes], where: object = None, *, value_range: ValueRange = None, max_pixels: int = MAX_PIXELS
) -> Pixels:
    """RGB [H, W, 3], upright. Whoever shows it to a model must give that model's `settings.value_range`."""
    return to_pixels(read_values(source, where, value_range=value_range, max_pixels=max_pixels), value_range)


def resize_image(image: Pixels, size_wh: tuple[int, int]) -> Pixels:
    """Format 1's whole preprocessing outside the graph: a stretch, with antialiasing."""
    if image.shape[1::-1] == size_wh:
        return image
    # Bilinear enlargement leaves creases between a thumbnail's pixels, which a backbone takes for texture.
    resampling = Image.Resampling.LANCZOS if is_thumbnail(image, size_wh) else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(image).resize(size_wh, resampling))


def is_thumbnail(image: Pixels, size_wh: tuple[int, int]) -> bool:
    return bool(2 * image.shape[1] < size_wh[0] and 2 * image.shape[0] < size_wh[1])


def resize_labels(labels: Array, size_wh: tuple[int, int]) -> Array:
    """[..., H, W] to [..., height, width]: each pixel takes the label under its centre."""
    height, width = labels.shape[-2:]
    rows = (2 * np.arange(size_wh[1]) + 1) * height // (2 * size_wh[1])
    columns = (2 * np.arange(size_wh[0]) + 1) * width // (2 * size_wh[0])
    return labels.take(columns, axis=-1).take(rows, axis=-2)
