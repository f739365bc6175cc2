"""The pictures that a segmentation step shows to the backbone: each image or tile, and some zoomed views."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from cil.export.graphs.vit import patch_grid
from cil.learner.data.dataset import IGNORE, RULED_OUT, Mask, Sample
from cil.learner.method import Step
from cil.learner.mixture.tuning import Tuning
from cil.runtime.arrays import Array, Pixels
from cil.runtime.model.manifest import Settings
from cil.runtime.prefetch import prefetch
from cil.runtime.vision.images import resize_image, resize_labels
from cil.runtime.vision.tiles import Span, cut_into_tiles

# No mirror images: a class may be "left arrow".
ZOOMS = (1.5, 0.67, 2.1, 0.47)
USUAL_PATCHES = 600
IGNORED, UNMARKED, DENIED = 0, 1, 2  # in a view's mask, these follow the labels


@dataclass(frozen=True)
class Axis:
    """How a view's columns, or rows, come from a tile. A zoom in is cropped, and a zoom out repeats."""

    span: Span
    side: int  # of the view
    scaled: int  # the tile's side after the zoom
    offset: int

    @property
    def pixels(self) -> Array:
        return (np.arange(self.side) + self.offset) % self.scaled

    def middles(self, cells: int) -> Array:
        """Of so many equal cells of the view, in the image's pixels."""
        places = ((np.arange(cells) + 0.5) * self.side / cells + self.offset) % self.scaled
        return self.span.seen.start + places * self.span.length / self.scaled

    def cell_side(self, cells: int) -> float:
        return self.side / cells * self.span.length / self.scaled


@dataclass(frozen=True)
class Cut:
    """One view of an image."""

    columns: Axis
    rows: Axis

    @property
    def is_zoomed(self) -> bool:
        return self.columns.scaled != self.columns.side

    def of_image(self, image: Pixels) -> Pixels:
        scaled = resize_image(self._tile(image), (self.columns.scaled, self.rows.scaled))
        return scaled[self.rows.pixels][:, self.columns.pixels] if self.is_zoomed else scaled

    def of_mask(self, mask: Mask) -> Mask:
        if not self.is_zoomed:
            return self._tile(mask)
        scaled = resize_labels(self._tile(mask), (self.columns.scaled, self.rows.scaled))
        return scaled[self.rows.pixels][:, self.columns.pixels]

    def _tile(self, picture: Array) -> Array:
        return picture[self.rows.span.seen, self.columns.span.seen]


@dataclass(frozen=True)
class View:
    image: Pixels  # at the model's size
    mask: Mask  # of any size. With L labels, L + IGNORED and so on stand for the other kinds of pixel
    cut: Cut
    sample: Sample
    number: int  # the sample's place in the step
    weight: float


def step_views(step: Step, tuning: Tuning) -> Iterator[View]:
    samples, settings, zooms = step.data.samples, step.manifest.settings, _zooms(step, tuning)

    def prepare(number: int) -> list[View]:
        sample, labels = samples[number], len(step.values)
        image, mask = sample.load()
        mask = _with_small_codes(mask, sample, labels)
        marked = (mask > 0) & (mask < labels) | (mask == labels + DENIED)
        cuts = [(cut, 1.0) for cut in _plain_cuts(sample.size_wh, settings)]
        if zooms[number] and len(places := np.flatnonzero(marked)):
            rng = np.random.default_rng(len(places))
            for zoom in zooms[number]:
                y, x = divmod(int(rng.choice(places)), mask.shape[1])
                # A thing covers more of a nearer view, and is still one thing.
                cuts.append((_zoomed_cut(sample.size_wh, settings, zoom, (x, y)), tuning.zoom_weight / max(zoom, 1)))
        return [View(cut.of_image(image), cut.of_mask(mask), cut, sample, number, weight) for cut, weight in cuts]

    prepared = prefetch(prepare, range(len(samples)), ahead=2 if settings.tile else 8)
    for views in step.progress.track(prepared, len(samples), description="Features"):
        yield from views


def view_count(step: Step, tuning: Tuning) -> int:
    plain = sum(len(_plain_cuts(sample.size_wh, step.manifest.settings)) for sample in step.data.samples)
    return plain + sum(map(len, _zooms(step, tuning)))


def pictures_of(image: Pixels, settings: Settings) -> list[Pixels]:
    """What a step may show of this image wherever its marks lie. The likeliest come first."""
    size_wh = image.shape[1], image.shape[0]
    farther = [] if settings.tile else [ZOOMS[1]]
    cuts = [*_plain_cuts(size_wh, settings), *(_zoomed_cut(size_wh, settings, zoom, (0, 0)) for zoom in farther)]
    return [cut.of_image(image) for cut in cuts]


def _zooms_an_image(settings: Settings, *, is_new: bool) -> int:
    """A correction, or a large model's step, gets half of them, and so stays quick."""
    return len(ZOOMS) if is_new and math.prod(patch_grid(settings.size)) <= USUAL_PATCHES else len(ZOOMS) // 2


def _zooms(step: Step, tuning: Tuning) -> list[list[float]]:
    """For each sample. The classes take turns, so that a rare one gets its share."""
    is_new = step.previous is None or len(step.manifest.classes) > len(step.previous.manifest.classes)
    samples, each = step.data.samples, _zooms_an_image(step.manifest.settings, is_new=is_new)
    # A marked mistake teaches no more in other sizes, unless it also teaches a box.
    zoomed = [(n, sample) for n, sample in enumerate(samples) if is_new or sample.objects or not sample.partly_marked]
    showing = [[n for n, sample in zoomed if label in sample.labels] for label in range(1, len(step.values))]
    in_turn = list(dict.fromkeys(number for turn in zip_longest(*showing) for number in turn if number is not None))
    zooms: list[list[float]] = [[] for _ in samples]
    staggered = len(in_turn) * each > tuning.zoomed_views  # so that all zooms occur, though no image gets them all
    for count in range(min(tuning.zoomed_views, len(in_turn) * each)):
        turn, place = divmod(count, len(in_turn))
        zooms[in_turn[place]].append(ZOOMS[(turn + place * staggered) % len(ZOOMS)])
    return zooms


def _plain_cuts(size_wh: tuple[int, int], settings: Settings) -> list[Cut]:
    width, height = settings.size
    tiles = cut_into_tiles((0, 0, *size_wh), settings.tile)
    return [Cut(Axis(tile.columns, width, width, 0), Axis(tile.rows, height, height, 0)) for tile in tiles]


def _zoomed_cut(size_wh: tuple[int, int], settings: Settings, zoom: float, middle_xy: tuple[int, int]) -> Cut:
    """Of the tile that holds the point, and around it."""

    def axis(plain: Axis, middle: int) -> Axis:
        scaled = round(plain.side * zoom)
        offset = round((middle - plain.span.seen.start) * scaled / plain.span.length - plain.side / 2)
        return Axis(plain.span, plain.side, scaled, max(0, min(offset, scaled - plain.side)))

    def remoteness(cut: Cut) -> float:
        spans = cut.columns.span, cut.rows.span
        return max(abs((at - span.seen.start) / span.length - 0.5) for at, span in zip(middle_xy, spans, strict=True))

    tile = min(_plain_cuts(size_wh, settings), key=remoteness)
    return Cut(axis(tile.columns, middle_xy[0]), axis(tile.rows, middle_xy[1]))


def _with_small_codes(mask: Mask, sample: Sample, labels: int) -> Mask:
    codes = np.arange(IGNORE + 1, dtype=np.uint16)
    codes[IGNORE], codes[RULED_OUT] = labels + IGNORED, labels + DENIED
    if sample.partly_marked:
        codes[0] = labels + UNMARKED
    return codes[mask]
