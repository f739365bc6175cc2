"""Which classes lie close together, judged from the store alone. docs/audit.md defines the distance."""

import numpy as np

from cil.runtime.arrays import Array
from cil.runtime.model.store import Store
from cil.tools.audit.report import Pair

CONFUSABLE_BELOW = 4.0  # two Gaussians this far apart are mistaken for each other once in 44 times
_TINY = 1e-6


def closest_pairs(store: Store) -> list[Pair]:
    """Each class with its nearest other class, closest first."""
    owners = np.where(store.tensors["rows/count"] > 0, store.tensors["rows/class"], 0)
    classes = [record for record in store.manifest.classes if record.value in owners]
    if len(classes) < 2:
        return []
    rows = [np.flatnonzero(owners == record.value) for record in classes]
    distances = _distances(_whitened_prototypes(store), store.tensors["rows/count"].astype(np.float64), rows)
    np.fill_diagonal(distances, np.inf)
    pairs = {(min(a, b), max(a, b)) for a, b in enumerate(distances.argmin(1).tolist())}
    ranked = sorted((round(float(distances[a, b]), 2), a, b) for a, b in pairs)
    return [Pair((classes[a].name, classes[b].name), apart, apart < CONFUSABLE_BELOW) for apart, a, b in ranked]


def _whitened_prototypes(store: Store) -> Array:
    """[R, D], in units in which features spread by 1 around their prototype, in every direction."""
    tensors = {name: tensor.astype(np.float64) for name, tensor in store.tensors.items()}
    prototypes: Array = tensors["rows/centre"]
    if "rows/spread" in tensors:
        return np.divide(prototypes, np.sqrt(np.square(tensors["rows/spread"]).mean(0)).clip(_TINY))
    if "shared/radius" in tensors:
        return np.divide(prototypes, tensors["shared/radius"].clip(_TINY))
    floor = tensors["shared/floor"].clip(_TINY)
    prototypes = prototypes * tensors["rows/scale"][:, None] / floor
    axes = tensors["shared/axes"] * tensors["shared/axis_scale"][:, None] / floor
    _, lengths, directions = np.linalg.svd(axes, full_matrices=False)
    return np.subtract(prototypes, (prototypes @ directions.T * (1 - 1 / np.hypot(1, lengths))) @ directions)


def _distances(prototypes: Array, counts: Array, rows: list[Array]) -> Array:
    """[C, C]: the gap between two class means, over the classes' spread along the line that joins them."""
    means = np.stack([np.average(prototypes[own], axis=0, weights=counts[own]) for own in rows])
    squared, scatter = np.empty((2, len(rows), len(rows)))
    for index, own in enumerate(rows):
        gaps = means - means[index]
        squared[index] = np.square(gaps).sum(1)
        along = (prototypes[own] - means[index]) @ gaps.T  # [own rows, C]
        scatter[index] = np.average(np.square(along), axis=0, weights=counts[own]) / squared[index].clip(_TINY)
    # In many dimensions two samples of one class have distant means, by this much on average.
    bias = prototypes.shape[1] / np.array([counts[own].sum() for own in rows])
    distances: Array = np.sqrt((squared - bias - bias[:, None]).clip(0) / (1 + (scatter + scatter.T) / 2))
    return distances
