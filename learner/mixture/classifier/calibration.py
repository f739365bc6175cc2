"""How sure a classifier may be, from its class means and their counts. docs/development/classifier.md derives it.

Features have a mean square of 1, so what a class's mean lacks of that length is the class's variance.
"""

import numpy as np
from torch import Tensor

from cil.export.graphs.classifier import Familiarity
from cil.learner.mixture.memory.statistics import Memory
from cil.runtime.arrays import Array

# A class's images vary along far fewer directions than a feature has channels. Whitening evens out more of them.
PLAIN_DIMENSIONS, WHITENED_DIMENSIONS = 45, 180
_HALF_WHITENED = 120  # images a class
_PRIOR_VARIANCE = 0.5  # midway between identical images and unrelated ones
_PRIOR_ODDS = 9  # that an image is of a known class
_LEAST_RELIABILITY = 0.1
_FALSE_UNKNOWNS = 0.02  # the share of the images of known classes, at most
RATIOS, KEPT_RATIOS = "unknown/scores", 128


def temperature_of(memory: Memory) -> float:
    """Divides the logarithms of squared distances, before the softmax."""
    # Each class varies in directions of its own, so other classes' images do little to whiten it.
    degrees_of_freedom = float(memory.prototypes.count.median()) - 1
    whitened_share = degrees_of_freedom / (degrees_of_freedom + _HALF_WHITENED)
    dimensions = PLAIN_DIMENSIONS + whitened_share * (WHITENED_DIMENSIONS - PLAIN_DIMENSIONS)
    return 2 / (min(dimensions, len(memory.mean)) * _reliability(memory))


def familiarity_of(memory: Memory) -> Familiarity:
    """A class ends midway, in the logarithm, between the distances of a new image of it and of an unrelated one."""
    means, counts = _means(memory), memory.prototypes.count
    variances = _observed_variances(means) + _PRIOR_VARIANCE / counts
    to_own = variances * (1 + 1 / counts)  # the mean is itself uncertain
    to_unrelated = 1 + means.square().mean(1)  # at a right angle
    temperature = 2 / PLAIN_DIMENSIONS
    limits = means.shape[1] * (to_own * to_unrelated).sqrt() * _PRIOR_ODDS**temperature
    return Familiarity(means.numpy(), limits.numpy(), temperature)


def unknown_ratio(held_out: Array) -> float:
    """The share of its limit up to which a class reaches, from the ratios of held-out images to their nearest limit.

    It never ends short of the midway point, since the held-out images of some classes say little of the others.
    """
    if len(held_out) < 2:
        return 1.0
    midway = _PRIOR_ODDS ** (-2 / PLAIN_DIMENSIONS)
    return float(max(midway, np.quantile(held_out, 1 - _FALSE_UNKNOWNS, method="higher")))


def pooled_ratios(*samples: Array) -> Array:
    """At most `KEPT_RATIOS`, evenly ranked. One that both models of a merge hold counts once."""
    ratios = np.unique(np.concatenate(samples).astype(np.float32))
    kept = min(len(ratios), KEPT_RATIOS)
    return np.asarray(ratios[((np.arange(kept) + 0.5) * len(ratios) / max(kept, 1)).astype(int)])


def _reliability(memory: Memory) -> float:
    """The share of the variance between the class means that is no accident of which images were taken."""
    means, counts = _means(memory), memory.prototypes.count
    if len(means) == 1:
        return 1.0
    observed = _observed_variances(means)
    pooled = (observed @ counts + _PRIOR_VARIANCE) / ((counts - 1).sum() + 1)
    sampling_errors = (observed + pooled / counts) / counts
    between = means.var(0).mean()
    return max(float(1 - sampling_errors.mean() / between), _LEAST_RELIABILITY)


def _means(memory: Memory) -> Tensor:
    return memory.prototypes.means * memory.std + memory.mean


def _observed_variances(means: Tensor) -> Tensor:
    """[C] Too small by one image's share, which the mean has used up. Callers fill that share from a prior."""
    return (1 - means.square().mean(1)).clamp(min=0)
