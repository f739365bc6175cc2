"""The pictures that a segmentation step shows to the backbone: each image or tile, and zooms of it if there are few."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cil.learner.data.dataset import IGNORE, RULED_OUT, Mask, Sample
from cil.learner.method import Step
from cil.runtime.arrays import Array, Pixels
from cil.runtime.model.manifest import Settings
from cil.runtime.prefetch import prefetch
from cil.runtime.vision.images import resize_image, resize_labels
from cil.runtime.vision.tiles import Span, Tile, cut_into_tiles

# No mirror images: a class may be "left arrow".
ZOOMS = (1.0, 0.6, 1.5, 0.4, 0.8, 2.0)
ENOUGH_IMAGES, VIEWS = 10, 20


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
    mask: Mask  # of any size. With L labels, L stands for an ignored pixel, and L + 1 for an unmarked one
    cut: Cut
    sample: Sample
    number: int  # the sample's place in the step
    weight: float  # the views of one tile weigh 1 together


def step_views(step: Step) -> Iterator[View]:
    samples, settings = step.data.samples, step.manifest.settings
    zooms = _zooms(sum(len(_tiles(sample.size_wh, settings)) for sample in samples))

    def prepare(number: int) -> list[View]:
        sample = samples[number]
        image, mask = sample.load()
        mask = _with_small_codes(mask, sample, len(step.values))
        return [
            View(cut.of_image(image), cut.of_mask(mask), cut, sample, number, 1 / len(zooms))
            for cut in _cuts(image, settings, zooms, step.seed)
        ]

    prepared = prefetch(prepare, range(len(samples)), ahead=2 if settings.tile else 8)
    for views in step.progress.track(prepared, len(samples), description="Features"):
        yield from views


def pictures_of(image: Pixels, settings: Settings, seed: int) -> list[Pixels]:
    """All that a step may show of this image, whichever others come with it. The likeliest come first."""
    zooms = _zooms(len(_tiles((image.shape[1], image.shape[0]), settings)))
    return [cut.of_image(image) for cut in _cuts(image, settings, zooms, seed)]


def _tiles(size_wh: tuple[int, int], settings: Settings) -> list[Tile]:
    return cut_into_tiles((0, 0, *size_wh), settings.tile)


def _zooms(tiles: int) -> tuple[float, ...]:
    return ZOOMS[: VIEWS // tiles if tiles < ENOUGH_IMAGES else 1]


def _cuts(image: Pixels, settings: Settings, zooms: tuple[float, ...], seed: int) -> Iterator[Cut]:
    """They depend on the image and the seed alone, so a frame's features can be made before its step."""
    rng = np.random.default_rng([seed, int(image[::16, ::16].sum())])

    def axis(span: Span, side: int, zoom: float) -> Axis:
        scaled = round(side * zoom)
        return Axis(span, side, scaled, int(rng.integers(max(0, scaled - side) + 1)))

    for zoom in zooms:
        for tile in _tiles((image.shape[1], image.shape[0]), settings):
            yield Cut(axis(tile.columns, settings.size[0], zoom), axis(tile.rows, settings.size[1], zoom))


def _with_small_codes(mask: Mask, sample: Sample, labels: int) -> Mask:
    codes = np.arange(IGNORE + 1, dtype=np.uint16)
    codes[IGNORE], codes[RULED_OUT] = labels, 0
    if sample.partly_marked:
        says_nothing = len(sample.partly_marked) == labels - 1
        codes[0] = labels if says_nothing else labels + 1
    return codes[mask]
