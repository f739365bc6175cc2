"""Summarising a step's pixels as prototypes, for later steps to replay."""

import torch
from torch import Tensor

from cil.learner.method import Step
from cil.learner.mixture.memory.clustering import summarise
from cil.learner.mixture.memory.replay import choices
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.recipe import Recipe
from cil.learner.mixture.segmenter.knowledge import Knowledge
from cil.learner.mixture.segmenter.pixels import Pixels
from cil.learner.mixture.segmenter.views import DENIED

_CLASS_POINTS, _BACKGROUND_POINTS = 800, 3000


def remember(step: Step, pixels: Pixels, known: Knowledge, generator: torch.Generator) -> Memory:
    memory, recipe, labels = known.memory, Recipe.of(step.manifest.settings), len(step.values)
    for label, value in enumerate(step.values):
        counts = pixels.count * (pixels.code == label)
        if label == 0:
            # What the model takes for a class that the step does not label is remembered already.
            counts = counts + pixels.count * (pixels.code == labels + DENIED)
            unlabelled = [value for value in known.head.values if value not in step.values and labels > 1]
            counts = counts * (1 - known.head.probs(pixels.rows, memory, unlabelled, pixels.base).sum(1)).clamp(min=0)
        if counts.sum() > 0:
            most = recipe.prototypes if label else recipe.background_prototypes
            memory = _joined(memory, pixels, counts, value, most, step.manifest.settings.min_images, generator)
    return memory


def _joined(
    memory: Memory, pixels: Pixels, counts: Tensor, value: int, most: int, min_images: int, generator: torch.Generator
) -> Memory:
    points = _CLASS_POINTS if value else _BACKGROUND_POINTS
    chosen, repeats = choices(counts, (points,), generator).unique(return_counts=True)
    shares = repeats / points
    if len(pixels.image[chosen].unique()) < min_images:
        chosen = counts.nonzero()[:, 0]
        shares = counts[chosen] / counts.sum()
    images = pixels.image[chosen]
    # No prototype is one image's alone, where there are others.
    least = max(min_images, min(2, len(images.unique())))
    rows, patches = pixels.rows[chosen, :-1], pixels.patch[chosen]
    prototypes, offsets = summarise(rows, shares * counts.sum(), images, value, most, least, generator, patches)
    if prototypes.images.min() < min_images:
        return memory  # only background can get here
    return memory.joined(prototypes, (offsets.T * shares) @ offsets)
