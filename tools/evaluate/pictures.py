"""Drawing an image's labels, the model's answer, and where the two differ."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from cil.learner.data.dataset import IGNORE, LabelledObject
from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.overlay import encode_jpeg, palette
from cil.runtime.arrays import Array, Pixels
from cil.runtime.vision.images import resize_image, resize_labels
from cil.tools.evaluate.answered import AnsweredImage

LONG_SIDE = 560
Colour = tuple[int, int, int]
_IGNORED_COLOUR = (150, 150, 150)
_UNFAMILIAR = "unfamiliar", (255, 60, 220)
_TINT, _MISTAKE_TINT = 0.35, 0.85


class ErrorKind(Enum):
    """Its words and its colour. People who confuse red and green can tell these apart."""

    MISSED = "missed", (60, 170, 255)
    FALSE = "false alarm", (255, 120, 20)
    CONFUSED = "wrong class", (255, 240, 90)


@dataclass(frozen=True)
class Panel:
    title: str
    jpeg: bytes
    key: tuple[tuple[str, Colour], ...] = ()  # what its colours mean

    @property
    def base64(self) -> str:
        return b64encode(self.jpeg).decode()


class Painter:
    """The region of interest of one image, at the page's size."""

    def __init__(self, example: AnsweredImage, names: Sequence[str]) -> None:
        left, top, right, bottom = example.roi_xyxy
        self._example, self._names, self._colours = example, names, palette(len(names))
        self._window = np.s_[top:bottom, left:right]
        self._scale = LONG_SIDE / max(right - left, bottom - top)
        self._size_wh = max(1, round((right - left) * self._scale)), max(1, round((bottom - top) * self._scale))
        self._photo = resize_image(np.ascontiguousarray(example.image[self._window]), self._size_wh)

    def photo(self, title: str = "") -> Panel:
        return _panel(title, self._photo, ())

    def areas(self, title: str, labels: Array, unfamiliar: Sequence[FoundObject] = ()) -> Panel:
        regions = {
            ("ignored", _IGNORED_COLOUR) if label >= len(self._names) else self._key_of(label): labels == label
            for label in np.unique(labels[self._window])
            if label
        }
        for place in unfamiliar:
            x, y, width, height = place.box
            regions.setdefault(_UNFAMILIAR, np.zeros(labels.shape, bool))[y : y + height, x : x + width] |= place.mask
        picture = self._photo.copy()
        for (_, colour), region in regions.items():
            inside = self._shrink(region)
            _tint(picture, inside, colour, _TINT)
            picture[inside & ~ndimage.binary_erosion(inside, iterations=2, border_value=1)] = colour
        return _panel(title, picture, regions)

    def wrong_pixels(self, found: Array) -> Panel:
        truth = self._example.truth
        wrong = (truth != found) & (truth != IGNORE)
        places = {
            ErrorKind.FALSE: wrong & (truth == 0),
            ErrorKind.MISSED: wrong & (found == 0),
            ErrorKind.CONFUSED: wrong & (truth != 0) & (found != 0),
        }
        picture = self._faded()
        for mistake, inside in places.items():
            _tint(picture, self._shrink(inside), mistake.value[1], _MISTAKE_TINT)
        return _panel("Errors", picture, [mistake.value for mistake in ErrorKind if places[mistake].any()])

    def boxes(self, title: str, objects: Sequence[LabelledObject]) -> Panel:
        key = {label: self._key_of(label) for label in sorted({found.label for found in objects})}
        return _panel(
            title, self._framed(self._photo, ((found, key[found.label][1]) for found in objects)), key.values()
        )

    def wrong_boxes(self, mistakes: Mapping[ErrorKind, Sequence[LabelledObject]]) -> Panel:
        coloured = ((found, mistake.value[1]) for mistake, objects in mistakes.items() for found in objects)
        key = [mistake.value for mistake, objects in mistakes.items() if objects]
        return _panel("Errors", self._framed(self._faded(), coloured), key)

    def _key_of(self, label: int) -> tuple[str, Colour]:
        red, green, blue = self._colours[label].tolist()
        return self._names[label], (red, green, blue)

    def _faded(self) -> Pixels:
        grey = (0.55 * self._photo.mean(axis=2)).astype(np.uint8)
        return np.dstack([grey] * 3)

    def _shrink(self, inside: Array) -> Array:
        """A pixel of the picture is set if any that it covers is, so that the smallest error stays visible."""
        part = inside[self._window]
        if self._scale >= 1:
            return resize_labels(part, self._size_wh)
        for axis, length in enumerate(self._size_wh[::-1]):
            part = np.logical_or.reduceat(part, np.arange(length) * part.shape[axis] // length, axis)
        return part

    def _framed(self, picture: Pixels, objects: Iterable[tuple[LabelledObject, Colour]]) -> Pixels:
        image = Image.fromarray(picture)
        draw = ImageDraw.Draw(image)
        for found, colour in objects:
            corners = (np.array(found.box_xyxy) - self._example.roi_xyxy[:2] * 2) * self._scale
            draw.rectangle(corners.tolist(), outline=colour, width=3)
        return np.asarray(image)


def _tint(picture: Pixels, inside: Array, colour: Colour, strength: float) -> None:
    picture[inside] = (1 - strength) * picture[inside] + strength * np.array(colour)


def _panel(title: str, picture: Pixels, key: Iterable[tuple[str, Colour]]) -> Panel:
    return Panel(title, encode_jpeg(Image.fromarray(picture)), tuple(key))
