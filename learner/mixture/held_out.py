"""Held-out scores: folds that near copies of an image do not cross, and the bound that the scores give."""

import math

import numpy as np
from scipy import special
from scipy.sparse.csgraph import connected_components

from cil.runtime.arrays import Array

_NEAR = 0.1  # copies lie within this share of the squared distance between unlike images
_UNLIKE = 0.75  # the quantile of all pairs that stands for unlike images, so that many pairs may be copies
_LEAST_DEVIATION = 0.03  # of the scores' logarithms. Identical scores do not promise identical images


def copy_groups(features: Array, least: int) -> Array:
    """[n, D] to group numbers from 0. There are at least `least` groups, or n, even if that parts some copies."""
    if len(features) <= least:
        return np.arange(len(features))
    centred = features - features.mean(0, dtype=np.float64)
    lengths = np.square(centred).sum(1)
    distances = lengths[:, None] + lengths - 2 * centred @ centred.T
    near = _NEAR * np.quantile(distances[np.triu_indices(len(features), 1)], _UNLIKE)
    for _ in range(20):
        count, groups = connected_components(distances <= near, directed=False)
        if count >= least:
            return np.asarray(groups)
        near /= 2
    return np.arange(len(features))


def deal(groups: Array, folds: int) -> Array:
    """Each item's fold. The largest groups go first, each to the fold that has least."""
    sizes, loads = np.bincount(groups), np.zeros(folds, int)
    fold_of = np.zeros_like(sizes)
    for group in np.argsort(-sizes, kind="stable"):
        fold_of[group] = loads.argmin()
        loads[fold_of[group]] += sizes[group]
    return fold_of[groups]


def upper_bound(scores: Array, percent: float) -> float:
    """A new image scores higher in `percent` of cases. There are two scores or more, all positive.

    Few scores are taken as log-normal, and Student's t allows for how little they tell.
    Real scores have a longer tail, so the bound is never under their own quantile.
    """
    logs, share, count = np.log(scores), percent / 100, len(scores)
    deviation = max(float(logs.std(ddof=1)), _LEAST_DEVIATION)
    fitted = logs.mean() + special.stdtrit(count - 1, 1 - share) * deviation * math.sqrt(1 + 1 / count)
    return math.exp(max(fitted, np.quantile(logs, 1 - share)))
