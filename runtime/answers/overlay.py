"""Colours for mask values, and labels drawn as PNG masks and over images."""

import colorsys
import io
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.model.names import UNUSED_VALUE
from cil.runtime.vision.lettering import legible, lettered

Colour = tuple[int, ...]  # RGB

OPACITY = 0.5
MAX_LEGEND_LINES = 12
MAX_NAMED_OBJECTS = 100
MAX_LETTERS = 40
_PLATE = (20, 22, 28)
_LUMA, _MID_GREY = (0.299, 0.587, 0.114), 110
_GOLDEN_TURN = 0.381966  # keeps the hues of any run of values far apart


@cache
def palette(count: int) -> Pixels:
    """RGB [count, 3]. A value has the same colour in every step, and 0 is black."""
    shades = [(0.75, 1.0), (0.95, 0.8), (0.5, 0.95)]
    colours = [colorsys.hsv_to_rgb((0.53 + n * _GOLDEN_TURN) % 1, *shades[n // 5 % 3]) for n in range(count - 1)]
    return np.asarray((255 * np.array([(0, 0, 0), *colours])).round(), np.uint8)


def encode_mask(prediction: Prediction) -> bytes:
    """A palette PNG, or 16-bit grey once the model's values pass 254."""
    if len(prediction.names) > UNUSED_VALUE:
        mask = Image.fromarray(prediction.labels.astype(np.uint16))
    else:
        mask = Image.fromarray(prediction.labels.astype(np.uint8))
        mask.putpalette(palette(256).tobytes())
    return _encode_png(mask)


def encode_confidence(confidence: Array) -> bytes:
    """A grey PNG in which 255 is a probability of 1."""
    return _encode_png(Image.fromarray(np.rint(255 * confidence).astype(np.uint8)))


def _encode_png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


def encode_jpeg(image: Image.Image, quality: int = 90) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return file.getvalue()


def draw_overlay(frame: Pixels, prediction: Prediction, objects: Sequence[FoundObject] | None = None) -> Image.Image:
    """The frame with each class tinted, each object outlined and named, and a legend.

    `objects` stand in for the prediction's own, as those with a track's id do.
    """
    image, labels, colours = Image.fromarray(frame), prediction.labels, palette(len(prediction.names))
    objects = prediction.objects if objects is None else objects
    if labels.ndim:
        edges = _edges(_regions(labels, objects), stroke_width(image))
        opacity = np.where(edges, np.uint8(255), np.uint8(255 * OPACITY)) * (labels > 0)
        image = Image.composite(Image.fromarray(colours.take(labels, axis=0)), image, Image.fromarray(opacity))
        areas = np.bincount(labels.ravel())
        legend = [(value, areas[value] / labels.size) for value in np.argsort(-areas) if value and areas[value]]
    else:
        legend = [(int(labels), prediction.score or 0.0)]
    tags = Tags(image)
    for row, (value, share) in enumerate(legend[:MAX_LEGEND_LINES]):
        words = _class_name(prediction, value), "<1%" if share < 0.01 else f"{share:.0%}"
        tags.put(words, 0, row * tags.height, swatch=tuple(colours[value].tolist()))
    for found in objects[:MAX_NAMED_OBJECTS]:
        x, y, _, height = found.box
        words = _class_name(prediction, found.value), "" if found.id is None else f"#{found.id}"
        above, below = (y - tags.height, found.mask[: tags.height]), (y + height, found.mask[-tags.height :])
        for top, nearest_rows in (above, below):
            left = x + int(nearest_rows.any(axis=0).argmax())  # a sprawling object may be far from its box's corner
            if tags.put(words, left, top, colour=tuple(colours[found.value].tolist())):
                break
    return image


def stroke_width(image: Image.Image) -> int:
    return max(1, min(image.size) // 360)


class Tags:
    """Words on small plates, which stay within the picture. A plate that would cover an earlier one is left out."""

    def __init__(self, image: Image.Image) -> None:
        self._image, self._draw = image, ImageDraw.Draw(image)
        self._taken: list[tuple[int, int, int]] = []  # left, right, top
        self.height = max(16, min(image.size) // 28)

    def put(self, words: Sequence[str], x: int, y: int, *, colour: Colour = _PLATE, swatch: Colour = ()) -> bool:
        """Returns whether there was room. Each word may need a font of its own."""
        height, gap = self.height, self.height // 4
        masks = [lettered(word, height) for word in words if word]
        indent = height if swatch else gap
        width = indent + sum(mask.width + gap for mask in masks)
        left, top = max(0, min(x, self._image.width - width)), max(0, min(y, self._image.height - height))
        if any(left < right and start < left + width and abs(top - row) < height for start, right, row in self._taken):
            return False
        self._taken.append((left, left + width, top))
        self._draw.rectangle((left, top, left + width - 1, top + height - 1), fill=colour)
        if swatch:
            self._draw.rectangle((left + gap, top + gap, left + height - gap - 1, top + height - gap - 1), fill=swatch)
        ink = "black" if np.dot(colour, _LUMA) > _MID_GREY else "white"
        left += indent
        for mask in masks:
            self._image.paste(ink, (left, top), mask)
            left += mask.width + gap
        return True


def _class_name(prediction: Prediction, value: int) -> str:
    name = prediction.names[value]
    short = name if len(name) <= MAX_LETTERS else f"{name[: MAX_LETTERS - 3]}..."
    return legible(short, f"class {value}")


def _regions(labels: Labels, objects: Sequence[FoundObject]) -> Array:
    """The labels, with a negative number for each object, so that an edge runs between two that touch."""
    regions = labels.astype(np.int32)
    for number, found in enumerate(objects, start=1):
        x, y, width, height = found.box
        regions[y : y + height, x : x + width][found.mask] = -number
    return regions


def _edges(regions: Array, width: int) -> Array:
    padded, inner, far = np.pad(regions, width, mode="edge"), slice(width, -width), 2 * width
    neighbours = (padded[:-far, inner], padded[far:, inner], padded[inner, :-far], padded[inner, far:])
    return np.asarray(np.logical_or.reduce([regions != neighbour for neighbour in neighbours]))
