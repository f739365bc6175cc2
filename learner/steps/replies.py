"""What the old and the proposed model answer on some of a step's own images, beside what the labels say."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cil.learner.data.dataset import IGNORE, RULED_OUT, Dataset, Mask, Sample
from cil.learner.method import Step
from cil.learner.steps.serving import Serving
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.model.manifest import Settings
from cil.runtime.prefetch import prefetch
from cil.runtime.vision.images import resize_image
from cil.runtime.vision.tiles import Tile, cut_into_tiles

CHECKED_IMAGES, IMAGES_A_CLASS = 24, 4
MOST_PATCHES = 75_000  # whose features are kept for the check: 100 MB
TOUCHING = np.ones((3, 3), bool)


@dataclass(frozen=True)
class Reply:
    """One image. Its arrays are [H, W], and classes are given by their mask values."""

    step: Step
    sample: Sample
    image: Pixels
    truth: Mask  # the step's labels
    before: Labels
    after: Labels

    @cached_property
    def patch_area(self) -> float:
        """In the image's pixels."""
        settings = self.step.manifest.settings
        seen = np.minimum(self.sample.size_wh, settings.tile or self.sample.size_wh)
        return float(seen.prod() / math.prod(settings.size) * settings.patch**2)

    @cached_property
    def labelled(self) -> Array:
        """The pixels of any of the step's classes."""
        return (self.truth > 0) & (self.truth < RULED_OUT)

    def shown(self, value: int) -> Array:
        values = self.step.values
        return self.truth == values.index(value) if value in values else np.zeros(self.truth.shape, bool)

    def denied(self, value: int) -> Array:
        """Where the labels rule the class out. An old class that a step does not name may lie in its background."""
        values = self.step.values
        if len(values) == 1:
            return self.truth != IGNORE
        if value not in values:
            return self.labelled
        label = values.index(value)
        is_unsaid = self.truth == (0 if label in self.sample.partly_marked else IGNORE)
        return (self.truth != label) & (self.truth != IGNORE) & ~is_unsaid


def checked_samples(data: Dataset, settings: Settings, *, every: bool) -> list[Sample]:
    """Some images of each class, or `every` one that fits. The samples' order is by their hashes, and so random."""
    seen: Counter[int] = Counter()
    turns = []
    for sample in data.samples:
        labels = [label for label in sample.labels if label] or [0]
        turns.append(min(seen[label] for label in labels))
        seen.update(labels)
    chosen: list[Sample] = []
    patches = 0.0
    for turn, sample in sorted(zip(turns, data.samples, strict=True), key=lambda pair: pair[0]):
        if patches >= MOST_PATCHES or (turn >= IMAGES_A_CLASS and len(chosen) >= CHECKED_IMAGES and not every):
            break
        chosen.append(sample)
        patches += len(cut_into_tiles((0, 0, *sample.size_wh), settings.tile)) * _patches(settings)
    return chosen


def _patches(settings: Settings) -> float:
    return math.prod(settings.size) / settings.patch**2


def served_pictures(image: Pixels, settings: Settings) -> Iterator[tuple[Tile, Pixels]]:
    """Each tile of the image, as the backbone gets it."""
    for tile in cut_into_tiles((0, 0, image.shape[1], image.shape[0]), settings.tile):
        yield tile, resize_image(image[tile.rows.seen, tile.columns.seen], settings.size)


def replies(step: Step, samples: Sequence[Sample], serving: Serving) -> Iterator[Reply]:
    loaded = prefetch(lambda sample: (sample, *sample.load()), samples, ahead=2)
    for sample, image, truth in step.progress.track(loaded, len(samples), description="Judging"):
        after, old = serving.quick_proposed.predict(image).labels, serving.quick_previous
        yield Reply(step, sample, image, truth, old.predict(image).labels if old else np.zeros_like(after), after)


def regions(mask: Array) -> tuple[Array, int]:
    """The connected regions, numbered from 1, and their count."""
    from scipy import ndimage  # slow to import, and an edit does not need it

    numbers, count = ndimage.label(mask, TOUCHING)
    return numbers, int(count)


def regions_overlapping(mask: Array, other: Array, least_share: float = 0) -> Array:
    """Those regions of `mask` of which more than that share lies in `other`."""
    numbers, count = regions(mask)
    shared, areas = (np.bincount(numbers[part], minlength=count + 1) for part in (mask & other, mask))
    return np.asarray((shared > least_share * areas)[numbers])
