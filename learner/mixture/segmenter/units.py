"""The standard units of rows, which a model's first step fixes. One prior suits every direction in them."""

import torch
from torch import Tensor

from cil.export.graphs.pixel_terms import SIGNED_CONTRASTS, TERMS
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.recipe import Recipe
from cil.learner.mixture.tuning import Tuning


def row_units(mean: Tensor, deviation: Tensor, recipe: Recipe, tuning: Tuning) -> Memory:
    """An empty memory, from the mean and the deviation [D] of the patches' features."""
    last, terms = recipe.channels[-1], mean.new_ones(TERMS)
    # These are also high around any thing of the opposite brightness, where they would draw a halo.
    terms[list(SIGNED_CONTRASTS)] /= tuning.contrast_share
    early = deviation[:-last] / tuning.early_scale
    unit = [early, deviation[-last:], deviation[-last:] / tuning.pooled_scale, terms / tuning.term_scale]
    return Memory.empty(torch.cat([mean, mean[-last:], 0 * terms]), torch.cat(unit))


class Moments:
    """Of the patches' features."""

    def __init__(self) -> None:
        self._sums: list[Tensor] = []

    def add(self, features: Tensor) -> None:
        self._sums.append(torch.stack([features.mean(0), features.square().mean(0)]))

    def mean_and_deviation(self) -> tuple[Tensor, Tensor]:
        mean, square = torch.stack(self._sums).mean(0)
        variance = (square - mean.square()).clamp(min=0)
        # A channel that hardly varies in the first step may well vary later, so no deviation is tiny.
        return mean, (variance + 0.05 * variance.mean() + 1e-4).sqrt()
