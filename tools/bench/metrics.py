"""Scores in percent, from confusion matrices whose labels are places in the class order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import mean

import numpy as np
from rich.progress import Progress

from cil.learner.data.dataset import Mask, Sample
from cil.learner.data.scoring import confusion_matrix, score_of
from cil.runtime.answers.region import Region
from cil.runtime.arrays import Array, Pixels
from cil.runtime.engines.engine import Answer
from cil.runtime.prefetch import prefetch
from cil.runtime.vision.images import resize_image, resize_labels
from cil.tools.bench.model import Learned
from cil.tools.bench.splits import View

PIXELS_A_BATCH = 2**18
MOST_IMAGES_A_BATCH = 32  # they are held at their own size
Score = float | None  # None where the test split shows none of the classes


@dataclass(frozen=True)
class Stage:
    """The scores after one step: mean IoU, or accuracy over the pooled images."""

    classes: int
    all: Score
    old: Score  # background and the first step's classes
    new: Score
    by_step: list[Score]  # of the classes that each step brought
    without_background: Score = None  # segmentation only: `all`, of the classes alone


def places_of(learned: Learned, images: Sequence[Pixels]) -> list[Array]:
    """Each image's answer at its own size, or [1, 1] for classification. A class is its place in the class order."""
    manifest = learned.snapshot.manifest
    place_of = np.zeros(manifest.next_value, np.int32)
    place_of[[record.value for record in manifest.classes]] = range(1, len(manifest.classes) + 1)

    def places_in(views: Sequence[Pixels]) -> Array:
        return place_of[learned.answer(np.stack([resize_image(view, manifest.settings.size) for view in views]))]

    if manifest.settings.tile:
        region = Region().for_model(manifest.settings)
        return [region.answer(image, lambda tile: Answer(places_in([tile])[0], None)).labels for image in images]
    places = places_in(images)
    if manifest.settings.task == "classification":
        return list(places.reshape(-1, 1, 1))
    return [resize_labels(each, (image.shape[1], image.shape[0])) for each, image in zip(places, images, strict=True)]


def confusion_of(learned: Learned, samples: Sequence[Sample], view: View | None, progress: Progress) -> Array:
    """[truth, answer]."""
    manifest = learned.snapshot.manifest
    batch_size = max(1, min(MOST_IMAGES_A_BATCH, PIXELS_A_BATCH // math.prod(manifest.settings.size)))

    def load(sample: Sample) -> tuple[Pixels, Mask]:
        return view(*sample.load()) if view else sample.load()

    def pairs() -> Iterator[tuple[Mask, Array]]:
        stream = iter(progress.track(prefetch(load, samples), len(samples), description="Scoring"))
        while batch := list(islice(stream, batch_size)):
            images, truths = zip(*batch, strict=True)
            yield from zip(truths, places_of(learned, images), strict=True)

    return confusion_matrix(pairs(), len(manifest.classes) + 1)


def stage_of(confusion: Array, ends: Sequence[int], *, segmenting: bool) -> Stage:
    """`ends` says how many classes were known after each step so far. Background belongs to the first step."""

    def score(start: int, stop: int) -> Score:
        return score_of(confusion, range(start, stop), "segmentation" if segmenting else "classification")

    edges = [0, *(end + 1 for end in ends)]
    by_step = [score(start, stop) for start, stop in pairwise(edges)]
    classes_alone = score(1, edges[-1]) if segmenting else None
    return Stage(ends[-1], score(0, edges[-1]), by_step[0], score(edges[1], edges[-1]), by_step, classes_alone)


def forgetting(stages: Sequence[Stage]) -> Score:
    """The mean, over earlier steps, of their classes' best earlier score less their last. A gain counts against it."""
    *earlier, last = stages
    drops = [
        max(stage.by_step[step] or 0 for stage in earlier[step:]) - now
        for step, now in enumerate(last.by_step[:-1])
        if now is not None
    ]
    return mean(drops) if drops else None


def mean_of(scores: Sequence[Score]) -> Score:
    known = [score for score in scores if score is not None]
    return mean(known) if known else None
