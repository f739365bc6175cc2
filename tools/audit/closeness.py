"""Which classes lie close together, judged from the store alone. docs/development/reports.md defines the distance."""

import numpy as np

from cil.runtime.arrays import Array
from cil.runtime.model.store import Store
from cil.tools.audit.report import Pair

CONFUSABLE_BELOW = 4.0  # two Gaussians this far apart are mistaken for each other once in 44 times
FEWEST_FEATURES = 10  # with 5, classes of CIFAR-100 that lay 0.3 apart came out above 4
_TINY = 1e-6


def closest_pairs(store: Store) -> list[Pair]:
    """Each class with its nearest other class, closest first."""
    owners = np.where(store.tensors["rows/count"] > 0, store.tensors["rows/class"], 0)
    classes = [record for record in store.manifest.classes if record.value in owners]
    if len(classes) < 2:
        return []
    rows = [np.flatnonzero(owners == record.value) for record in classes]
    tensors = {name: tensor.astype(np.float64) for name, tensor in store.tensors.items()}
    distances = _distances(*_prototypes_and_covariance(tensors), tensors["rows/count"], rows)
    np.fill_diagonal(distances, np.inf)
    pairs = {(min(a, b), max(a, b)) for a, b in enumerate(distances.argmin(1).tolist())}
    ranked = sorted((round(float(distances[a, b]), 2), a, b) for a, b in pairs)
    few = [bool(tensors["rows/count"][own].sum() < FEWEST_FEATURES) for own in rows]
    return [
        Pair((classes[a].name, classes[b].name), apart, apart < CONFUSABLE_BELOW or few[a] or few[b], few[a] or few[b])
        for apart, a, b in ranked
    ]


def _prototypes_and_covariance(tensors: dict[str, Array]) -> tuple[Array, Array]:
    """[R, D] and [D, D]."""
    centres = tensors["rows/centre"]
    if "rows/spread" in tensors:
        return centres, np.diag(np.square(tensors["rows/spread"]).mean(0).clip(_TINY))
    if "shared/radius" in tensors:
        return centres, np.eye(centres.shape[1]) * np.square(tensors["shared/radius"]).clip(_TINY)
    axes = tensors["shared/axes"] * tensors["shared/axis_scale"][:, None]
    floor = np.square(tensors["shared/floor"]).clip(_TINY)
    return centres * tensors["rows/scale"][:, None], axes.T @ axes + np.diag(floor)


def _distances(prototypes: Array, covariance: Array, counts: Array, rows: list[Array]) -> Array:
    """[C, C]: how far apart new features of two classes would lie along their discriminant, in standard deviations.

    On the features that were learned, the same measure is far too large unless they outnumber the channels.
    """
    channels, freedom = len(covariance), counts.sum() - len(counts)  # each prototype uses up one feature
    if freedom < 1:
        return np.zeros((len(rows), len(rows)))
    covariance = covariance * counts.sum() / freedom
    trust = freedom / (freedom + channels**2)  # as many numbers as the covariance has
    precision = np.linalg.inv(trust * covariance + (1 - trust) * covariance.diagonal().mean() * np.eye(channels))
    spread = (precision * covariance).sum()
    # The precision was fitted to the learned features, so new ones spread further under it, as in leave-one-out.
    optimism = 1 / (1 - trust * spread / freedom)
    means = np.stack([np.average(prototypes[own], axis=0, weights=counts[own]) for own in rows])
    directions = means @ precision  # [C, D]
    moved = directions @ covariance
    gaps, variances, scatter = np.empty((3, len(rows), len(rows)))
    for index, own in enumerate(rows):
        towards = directions - directions[index]
        gaps[index] = (towards * (means - means[index])).sum(1)
        variances[index] = optimism**2 * (towards * (moved - moved[index])).sum(1)
        along = (prototypes[own] - means[index]) @ towards.T  # [own rows, C]
        scatter[index] = np.average(np.square(along), axis=0, weights=counts[own])
    # Two samples of one class have distant means too, by this much on average.
    chance = optimism * spread / np.array([counts[own].sum() for own in rows])
    return (gaps - chance - chance[:, None]).clip(0) / np.sqrt((variances + (scatter + scatter.T) / 2).clip(_TINY))
