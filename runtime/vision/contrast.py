"""From 16-bit and float values to the 8 bits that a model takes. See docs/data.md, "Deep images"."""

import logging
import math
from collections.abc import Sequence
from functools import cache
from typing import Literal

import numpy as np

from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError

Window = tuple[float, float]  # the values that become black and white
# "own" gives each image a window of its own. None, which the first models have, keeps the top 8 of 16 bits.
ValueRange = Window | Literal["own"] | None

FAINT_LEVELS = 20  # a picture with fewer grey levels has lost most of its contrast
_FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)
_MARGIN = 0.1  # of the span, on each side, for later images that are a little warmer or brighter

log = logging.getLogger(__name__)


def parse_value_range(value: str | Sequence[float]) -> ValueRange:
    if value == "own":
        return "own"
    try:
        low, high = map(float, value.split(",") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise CilError(f"--value-range {value} is not a range. Give LOW,HIGH such as 0,4095, or the word own.")
    return low, high


def show_value_range(value_range: ValueRange) -> str:
    return "own" if value_range == "own" else "{:g},{:g}".format(*value_range or (0, 65535))


def extent(values: Array) -> Window:
    """The lowest and the highest value that a 2x2 block reaches, so that dead pixels and dead lines do not count."""
    values = values.astype(np.float32)
    values[~np.isfinite(values)] = np.nan
    blocks = (values[:-1, :-1], values[:-1, 1:], values[1:, :-1], values[1:, 1:])
    brightest = np.maximum(np.maximum(*blocks[:2]), np.maximum(*blocks[2:]))
    darkest = np.minimum(np.minimum(*blocks[:2]), np.minimum(*blocks[2:]))
    for lows, highs in ((brightest, darkest), (values, values)):  # every pixel counts if the blocks are all alike
        low = float(np.fmin.reduce(lows, axis=None, initial=np.inf))
        high = float(np.fmax.reduce(highs, axis=None, initial=-np.inf))
        if low < high:
            break
    return (low, high) if low <= high else (0.0, 0.0)


def fit_window(extents: Sequence[Window]) -> Window:
    """A usual full scale if the images fill half of it, and otherwise just what they cover."""
    low, high = min(low for low, _ in extents), max(high for _, high in extents)
    span = high - low
    for full_scale in _FULL_SCALES:
        if low >= 0 and high <= full_scale and (span >= full_scale / 2 or (full_scale == 65535 and not span)):
            return 0.0, float(full_scale)
    margin = _MARGIN * span or 1
    floor = 0.0 if low >= 0 else -math.inf
    return max(low - margin, floor), high + margin


def levels_kept(image: Window, window: Window) -> float:
    """How many of the 255 grey levels an image of this extent spans."""
    return 255 * max(0, min(image[1], window[1]) - max(image[0], window[0])) / (window[1] - window[0])


def is_clipped(image: Window, window: Window) -> bool:
    """Whether most of the image's extent lies outside the window."""
    inside = min(image[1], window[1]) - max(image[0], window[0])
    return inside < (image[1] - image[0]) / 2


def is_deep_frame(array: Array, value_range: ValueRange) -> bool:
    """Floats count only under a fixed window: elsewhere they are more likely a photo that the caller has normalised."""
    deep_types = "uif" if isinstance(value_range, tuple) else "u" if value_range else ""
    is_picture = array.ndim >= 2 and array.shape[2:] in ((), (3,)) and array.size > 0
    return is_picture and array.dtype.kind in deep_types and array.itemsize > 1


def to_eight_bits(values: Array, value_range: ValueRange) -> Pixels:
    """`values` is grey [H, W] or RGB [H, W, 3]. Values that are not numbers become black."""
    if values.dtype == np.uint8:
        levels = values
    elif value_range is None:
        whole = np.nan_to_num(values).clip(0, 65535).astype(np.uint16)
        levels = whole.clip(0, 255) if values.dtype.kind == "f" else whole >> 8
    else:
        low, high = fit_window([extent(values)]) if value_range == "own" else value_range
        shares = (values.astype(np.float32).clip(low, high) - np.float32(low)) / np.float32(high - low)
        levels = np.rint(255 * np.nan_to_num(shares))
    levels = levels.astype(np.uint8, copy=False)
    return levels if levels.ndim == 3 else np.repeat(levels[..., None], 3, axis=2)


def to_pixels(values: Array, value_range: ValueRange) -> Pixels:
    """As `to_eight_bits`, for a frame to be answered. The first loss of each kind is logged as a warning."""
    pixels = to_eight_bits(values, value_range)
    if values.dtype != np.uint8 and value_range != "own":
        low, high = extent(values[::4, ::4])
        if value_range and is_clipped((low, high), value_range):
            _warn_once("lie mostly outside", show_value_range(value_range))
        elif not value_range and low < high and np.ptp(pixels) < FAINT_LEVELS:
            _warn_once("fill little of", show_value_range(value_range))
    return pixels


@cache
def _warn_once(fault: str, value_range: str) -> None:
    log.warning(
        "note: Some images %s the model's value range (%s), and lose their contrast. "
        "Teach a new model from such images, or with another --value-range.",
        fault,
        value_range,
    )
