"""Summarising a step's patches as prototypes, for later steps to replay."""

import torch
from torch import Tensor

from cil.learner.mixture.memory.clustering import summarise
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.recipe import Recipe
from cil.learner.mixture.segmenter.trainer import Trainer

MOST_POINTS = 3000  # clustered for a class; background gets four times as many
# A patch weighs its share of the class to this power. A small class lies mostly in patches that are mostly background,
# and their plain mean would be taken for background, so that replaying it would defend nothing.
PURITY = 3


def remember(memory: Memory, trainer: Trainer, label: int, recipe: Recipe, min_images: int) -> Memory:
    patches, generator = trainer.patches, trainer.draws.generator
    share = patches.share_of(label)
    if not len(members := share.nonzero()[:, 0]):
        return memory
    chosen = _thinned(members, patches.image[members], MOST_POINTS * (1 if label else 4), min_images, generator)
    points, weights = patches.features[chosen].float(), (patches.weight * share ** (PURITY if label else 1))[chosen]
    weights = weights * (patches.weight @ share) / weights.sum()
    if label == 0 and not trainer.is_first:
        # What the old head takes for an old class is remembered already, and is not background.
        old_probs = trainer.old(points.to(trainer.draws.dtype)).logits.softmax(-1)
        weights = weights * trainer.none_of_these(old_probs)[..., 0].mean(1).clamp(min=1e-6)
    most = recipe.prototypes if label else recipe.background_prototypes
    prototypes, offsets = summarise(
        points, weights, patches.image[chosen], trainer.values[label], most, min_images, generator
    )
    if prototypes.images.min() < min_images:
        return memory  # only background can get here
    return memory.joined(prototypes, (offsets.T * weights / weights.sum()) @ offsets)


def _thinned(members: Tensor, images: Tensor, most: int, min_images: int, generator: torch.Generator) -> Tensor:
    """`most` of the members at random, unless that would leave too few images behind them."""
    kept = torch.randperm(len(members), generator=generator, device=members.device)[:most]
    return members[kept] if len(images[kept].unique()) >= min_images else members
