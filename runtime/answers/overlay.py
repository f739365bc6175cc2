"""Labels drawn as PNG masks and over images."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.palette import palette as palette
from cil.runtime.answers.prediction import Prediction
from cil.runtime.arrays import Array, Pixels
from cil.runtime.model.names import UNUSED_VALUE
from cil.runtime.vision.lettering import legible, lettered

Colour = tuple[int, ...]  # RGB

OPACITY = 0.5
MAX_LEGEND_LINES = 12
MAX_NAMED_OBJECTS = 100
MAX_LETTERS = 40
_PLATE, _UNFAMILIAR = (20, 22, 28), (255, 255, 255)
_LUMA, _MID_GREY = (0.299, 0.587, 0.114), 110


def encode_mask(prediction: Prediction) -> bytes:
    """A palette PNG, or 16-bit grey once the model's values pass 254."""
    if len(prediction.names) > UNUSED_VALUE:
        mask = Image.fromarray(prediction.stretch.of(prediction.small_labels.astype(np.uint16)))
    else:
        mask = Image.fromarray(prediction.stretch.of(prediction.small_labels.astype(np.uint8)))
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


def draw_overlay(
    frame: Pixels,
    prediction: Prediction,
    objects: Sequence[FoundObject] | None = None,
    annotate: Callable[[Image.Image, "Tags"], None] | None = None,
) -> Image.Image:
    """The frame with each class tinted, each object and unfamiliar place outlined and named, and a legend.

    `objects` stand in for the prediction's own, as those with a track's id do. `annotate` draws before they are named.
    """
    image, colours = Image.fromarray(frame), palette(len(prediction.names))
    objects = prediction.objects if objects is None else objects
    if prediction.segments:
        _tint(image, prediction, objects)
        shares = prediction.stretch.areas(prediction.small_labels) / (image.width * image.height)
        legend = [(value, shares[value]) for value in np.argsort(-shares) if value and shares[value]]
    else:
        legend = [(int(prediction.labels), prediction.score or 0.0)]
    for place in prediction.unfamiliar_places:
        _ring(image, place)
    tags = Tags(image)
    for row, (value, share) in enumerate(legend[:MAX_LEGEND_LINES]):
        words = _class_name(prediction, value), "<1%" if share < 0.01 else f"{share:.0%}"
        tags.put(words, 0, row * tags.height, swatch=tuple(colours[value].tolist()))
    if annotate:
        annotate(image, tags)
    for place in prediction.unfamiliar_places[:MAX_NAMED_OBJECTS]:
        _name(tags, place, ["unfamiliar"], _UNFAMILIAR)
    for found in objects[:MAX_NAMED_OBJECTS]:
        words = _class_name(prediction, found.value), "" if found.id is None else f"#{found.id}"
        _name(tags, found, words, tuple(colours[found.value].tolist()))
    return image


def _tint(image: Image.Image, prediction: Prediction, objects: Sequence[FoundObject]) -> None:
    """Only the part of the frame that holds a class is visited."""
    rows, columns = (np.flatnonzero(prediction.small_labels.any(axis=axis)) for axis in (1, 0))
    if not len(rows):
        return
    margin = stroke_width(image)  # of background, in which the edges end
    window = tuple(slice(max(0, lines[0] - margin), lines[-1] + 1 + margin) for lines in (rows, columns))
    stretch = prediction.stretch.within((window[0], window[1]))
    labels, (left, top, _, _) = stretch.of(prediction.small_labels[window]), stretch.box
    regions = labels.copy()  # with a negative number for each object, so that an edge runs between two that touch
    for number, found in enumerate(objects, start=1):
        down, across = np.nonzero(found.mask)
        regions[down + (found.box[1] - top), across + (found.box[0] - left)] = -number
    opacity = np.where(_edges(regions, margin), np.uint8(255), np.uint8(255 * OPACITY)) * (labels > 0)
    small_colours = palette(len(prediction.names)).take(prediction.small_labels[window], axis=0)
    image.paste(Image.fromarray(stretch.of(small_colours)), (left, top), Image.fromarray(opacity))


def _ring(image: Image.Image, place: FoundObject) -> None:
    """White on black, which is no class's colour, and leaves what is inside to be seen."""
    corners, width = [(x, y) for x, y in place.outline.tolist()], stroke_width(image)
    for colour, extra in ("black", 3), (_UNFAMILIAR, 1):
        ImageDraw.Draw(image).line([*corners, corners[0]], fill=colour, width=width + extra, joint="curve")


def _name(tags: "Tags", found: FoundObject, words: Sequence[str], colour: Colour) -> None:
    x, y, _, height = found.box
    for top, nearest_rows in (y - tags.height, found.mask[: tags.height]), (y + height, found.mask[-tags.height :]):
        left = x + int(nearest_rows.any(axis=0).argmax())  # a sprawling object may be far from its box's corner
        if tags.put(words, left, top, colour=colour):
            return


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


def _edges(regions: Array, width: int) -> Array:
    padded, inner, far = np.pad(regions, width, mode="edge"), slice(width, -width), 2 * width
    neighbours = (padded[:-far, inner], padded[far:, inner], padded[inner, :-far], padded[inner, far:])
    return np.asarray(np.logical_or.reduce([regions != neighbour for neighbour in neighbours]))
