"""One image's objects, outlined from clicks and boxes."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from cil.learner.data.outlines.windows import Box, Window, bounding_box
from cil.runtime.arrays import Array, Pixels

if TYPE_CHECKING:
    from cil.learner.data.outlines.sam import Embedding, Sam

# A first click may mean a wheel or its car. The largest candidate wins, unless its expected IoU is this far behind.
SCORE_MARGIN = 0.25
SPECK_SHARE = 0.05  # of an outline's area. Smaller islands and holes are noise
_CROPS_KEPT, _ANSWERS_KEPT = 2, 32


class Click(NamedTuple):
    x: float
    y: float
    inside: bool = True


@dataclass(frozen=True)
class Prompt:
    clicks: tuple[Click, ...] = ()  # in the order in which they were made
    box: Box | None = None


class Outliner:
    """Keeps the image's embedding, so that each further prompt is quick."""

    def __init__(self, sam: "Sam", image: Pixels) -> None:
        self._sam, self._image = sam, image
        self._whole = Window(0, 0, image.shape[1], image.shape[0])
        self._embeddings: dict[Window, Embedding] = {}
        self._answers: dict[tuple[Window, Prompt], Array] = {}

    def prepare(self) -> None:
        self._embedding(self._whole)

    def outline(self, prompt: Prompt, window: Window | None = None) -> Array:
        """A boolean mask [H, W]. With a box and no clicks, it stays within the box and is never empty."""
        window = window or self._window(prompt)
        logits = Image.fromarray(self._logits(window, prompt))
        mask = np.zeros(self._image.shape[:2], bool)
        mask[window.slices] = np.asarray(logits.resize((window.width, window.height), Image.Resampling.BILINEAR)) > 0
        if prompt.box and not prompt.clicks:
            filled = np.zeros_like(mask)
            filled[Window.covering(prompt.box).slices] = True
            mask = mask & filled if (mask & filled).any() else filled
        return _without_specks(mask, prompt.clicks)

    def _window(self, prompt: Prompt) -> Window:
        """The whole image, or a crop around an object that would be too small in it."""
        extent = prompt.box or self._extent_of_first_click(prompt)
        corners = np.array([extent[:2], extent[2:], *(click[:2] for click in prompt.clicks)])
        box: Box = (*corners.min(0), *corners.max(0))
        wanted = self._whole.crop_for(box)
        for window in (self._whole, *self._embeddings):
            if window.serves(box, wanted):
                return window
        return wanted

    def _extent_of_first_click(self, prompt: Prompt) -> Box:
        first = prompt.clicks[0]
        found = self._logits(self._whole, Prompt((first,))) > 0
        if not found.any():
            return first.x, first.y, first.x, first.y
        across, down = self._whole.width / found.shape[1], self._whole.height / found.shape[0]
        left, top, right, bottom = bounding_box(found)
        return left * across, top * down, right * across, bottom * down

    def _logits(self, window: Window, prompt: Prompt) -> Array:
        if (window, prompt) not in self._answers:
            self._answers[window, prompt] = self._decode(window, prompt)
            if len(self._answers) > _ANSWERS_KEPT:
                del self._answers[next(iter(self._answers))]
        return self._answers[window, prompt]

    def _decode(self, window: Window, prompt: Prompt) -> Array:
        """Each click corrects the answer to the clicks before it, which is how the network was trained."""
        earlier = replace(prompt, clicks=prompt.clicks[:-1])
        corrects = prompt.clicks and (earlier.clicks or earlier.box)
        previous = self._logits(window, earlier) if corrects else None
        candidates, scores = self._candidates(window, prompt, previous)
        logits = candidates[np.argmax(np.where(scores >= scores.max() - SCORE_MARGIN, _areas(candidates), -1))].copy()
        for click in prompt.clicks if corrects else ():
            if not _obeys(logits, window, click):
                logits = self._made_to_obey(logits, window, click, prompt.clicks)
        return logits

    def _made_to_obey(self, logits: Array, window: Window, click: Click, clicks: tuple[Click, ...]) -> Array:
        """The network may ignore a click, such as one outside its box. The part there is then added or cut away."""
        parts, scores = self._candidates(window, Prompt((click._replace(inside=True),)), None)
        if click.inside:
            mended = np.maximum(logits, parts[scores.argmax()])
        else:
            mended = np.minimum(logits, -parts[_areas(parts).argmin()])
        before, after = (sum(_obeys(answer, window, each) for each in clicks) for answer in (logits, mended))
        return mended if after > before else logits

    def _candidates(self, window: Window, prompt: Prompt, previous: Array | None) -> tuple[Array, Array]:
        corners = [(*prompt.box[:2], 2), (*prompt.box[2:], 3)] if prompt.box else []
        rows = np.array([*corners, *prompt.clicks], float)
        points = (rows[:, :2] - (window.left, window.top)) / (window.width, window.height)
        labels = rows[:, 2].astype(int)
        return self._sam.decode(self._embedding(window), points, labels, previous=previous, several=len(rows) == 1)

    def _embedding(self, window: Window) -> "Embedding":
        if window not in self._embeddings:
            crops = [kept for kept in self._embeddings if kept != self._whole]
            if len(crops) >= _CROPS_KEPT:
                del self._embeddings[crops[0]]
            self._embeddings[window] = self._sam.embed(self._image[window.slices])
        return self._embeddings[window]


def _areas(candidates: Array) -> Array:
    return (candidates > 0).sum((1, 2))


def _obeys(logits: Array, window: Window, click: Click) -> bool:
    shares = (click.y - window.top) / window.height, (click.x - window.left) / window.width
    row, column = (min(int(share * side), side - 1) for share, side in zip(shares, logits.shape, strict=True))
    return bool(logits[row, column] > 0) == click.inside


def _without_specks(mask: Array, clicks: tuple[Click, ...]) -> Array:
    """An island or a hole stays, however small, if it was clicked."""
    if not mask.any():
        return mask
    window = Window.covering(bounding_box(mask))
    part, least = np.pad(mask[window.slices], 1), SPECK_SHARE * mask.sum()
    for value in (True, False):
        regions, _ = ndimage.label(part == value)
        areas = np.bincount(regions.ravel())
        specks = areas < min(least, areas[1:].max())
        specks[[0, regions[0, 0]]] = False  # the other value, and what surrounds the object
        for x, y, inside in clicks:
            if inside == value and window.holds((x, y, x, y)):
                specks[regions[int(y) - window.top + 1, int(x) - window.left + 1]] = False
        part ^= specks[regions]
    mask[window.slices] = part[1:-1, 1:-1]
    return mask
