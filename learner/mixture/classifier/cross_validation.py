"""How well a step's classes fit, judged on images that are taken out of the statistics again.

With more features than images, a classifier gets nearly all of its own images right, whatever their labels.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cil.learner.mixture.classifier.discriminant import Discriminant
from cil.learner.mixture.held_out import copy_groups, deal
from cil.learner.mixture.memory.statistics import Memory
from cil.runtime.arrays import Array
from cil.runtime.model.manifest import Manifest

FOLDS = 5
MOST_IMAGES = 500  # of a class, so that memory does not grow with the images


class CrossValidation:
    def __init__(self, values: Sequence[int], image_counts: Sequence[int]) -> None:
        self._values, self._image_counts = values, image_counts
        self._features: list[list[Tensor]] = [[] for _ in values]

    def sampling(self, features: Iterable[tuple[Tensor, int]]) -> Iterator[tuple[Tensor, int]]:
        """Passes on each feature and its class's place in `values`, and keeps an even sample of them."""
        seen: Counter[int] = Counter()
        for feature, place in features:
            if seen[place] * MOST_IMAGES % self._image_counts[place] < MOST_IMAGES:
                self._features[place].append(feature.half().cpu())
            seen[place] += 1
            yield feature, place

    def results(self, memory: Memory, manifest: Manifest) -> tuple[dict[int, float], Array]:
        """The accuracy in percent by mask value, and each held-out image's ratio to its nearest class's limit.

        `memory` has one row a class, and holds the sampled features.
        A class of one image cannot spare it, and a class without competitors cannot be wrong. Neither has an accuracy.
        """
        right: Counter[int] = Counter()
        asked: Counter[int] = Counter()
        ratios = [torch.zeros(0)]
        for features, truth in self._folds(memory):
            classifier = Discriminant.of_model(without(memory, features, truth), manifest)
            right.update(truth[classifier(features) == truth].tolist())
            asked.update(truth.tolist())
            ratios.append(classifier.ratios(features))
        accuracies = {value: 100 * right[value] / asked[value] for value in sorted(asked)}
        return accuracies if len(memory.prototypes) > 1 else {}, torch.cat(ratios).numpy()

    def _folds(self, memory: Memory) -> Iterator[tuple[Tensor, Tensor]]:
        """The features and mask values of each. Near copies share a fold, or each would vouch for the other."""
        judged = set(memory.prototypes.value[memory.prototypes.count >= 2].tolist())
        classes = {
            value: torch.stack(features)
            for value, features in zip(self._values, self._features, strict=True)
            if value in judged and features
        }
        if not classes:
            return
        features = torch.cat(list(classes.values()))
        values = torch.cat([torch.full((len(own),), value) for value, own in classes.items()])
        folds = np.concatenate([deal(copy_groups(own.float().numpy(), least=2), FOLDS) for own in classes.values()])
        for fold in np.unique(folds):
            yield features[folds == fold].float(), values[folds == fold]


def without(memory: Memory, features: Tensor, values: Tensor) -> Memory:
    """The statistics as they would be had `features` [n, D], of the classes `values` [n], never been learned."""
    prototypes = memory.prototypes
    members = (prototypes.value[:, None] == values).float()  # [C, n]
    offsets = memory.standard(features) - members.T @ prototypes.means
    counts = prototypes.count - members.sum(1)
    shifts = members @ offsets / counts[:, None]
    scatter = memory.covariance * prototypes.count.sum() - offsets.T @ offsets - (shifts.T * counts) @ shifts
    prototypes = replace(prototypes, means=prototypes.means - shifts, count=counts)
    return replace(memory, prototypes=prototypes, covariance=scatter / counts.sum())
