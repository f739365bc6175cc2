"""Folds for held-out scores that near copies of an image do not cross."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform

from cil.runtime.arrays import Array

_NEAR = 0.1  # copies lie within this share of the squared distance between unlike images
_UNLIKE = 0.75  # the quantile of all pairs that stands for unlike images, so that many pairs may be copies


def copy_groups(features: Array, least: int) -> Array:
    """[n, D] to group numbers from 0. There are at least `least` groups, or n, even if that parts some copies."""
    if len(features) <= least:
        return np.arange(len(features))
    pairs = pdist(features, "sqeuclidean")
    near, distances = _NEAR * np.quantile(pairs, _UNLIKE), squareform(pairs)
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
