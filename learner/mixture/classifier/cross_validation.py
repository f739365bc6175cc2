"""How well a step's classes fit, judged on images that are taken out of the statistics again.

With more features than images, a classifier gets nearly all of its own images right, whatever their labels.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from cil.learner.mixture.classifier.discriminant import Discriminant
from cil.learner.mixture.memory.statistics import Memory
from cil.runtime.model.manifest import Manifest

FOLDS = 5
MOST_IMAGES = 50  # of a class, so that memory does not grow with the images


class CrossValidation:
    def __init__(self, values: Sequence[int], image_counts: Sequence[int]) -> None:
        self._values, self._image_counts = values, image_counts
        self._folds: list[list[tuple[Tensor, int]]] = [[] for _ in range(FOLDS)]

    def sampling(self, features: Iterable[tuple[Tensor, int]]) -> Iterator[tuple[Tensor, int]]:
        """Passes on each feature and its class's place in `values`, and keeps an even sample of them."""
        seen: Counter[int] = Counter()
        for feature, place in features:
            number, total = seen[place], self._image_counts[place]
            if number * MOST_IMAGES % total < MOST_IMAGES:
                # Neighbouring files share a fold, since they often show the same object.
                self._folds[number * FOLDS // total].append((feature.cpu(), self._values[place]))
            seen[place] += 1
            yield feature, place

    def accuracies(self, memory: Memory, manifest: Manifest) -> dict[int, float]:
        """In percent, by mask value. `memory` has one row a class, and holds the sampled features.

        A class of one image cannot spare it, and a class without competitors cannot be wrong. Neither is judged.
        """
        if len(memory.prototypes) == 1:
            return {}
        judged = set(memory.prototypes.value[memory.prototypes.count >= 2].tolist())
        right: Counter[int] = Counter()
        asked: Counter[int] = Counter()
        for fold in self._folds:
            if not (held_out := [(feature, value) for feature, value in fold if value in judged]):
                continue
            features = torch.stack([feature for feature, _ in held_out])
            truth = torch.tensor([value for _, value in held_out])
            answers = Discriminant.of_model(without(memory, features, truth), manifest)(features)
            right.update(truth[answers == truth].tolist())
            asked.update(truth.tolist())
        return {value: 100 * right[value] / asked[value] for value in sorted(asked)}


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
