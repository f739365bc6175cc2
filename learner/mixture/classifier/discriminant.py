"""Linear discriminant analysis with a shrunk covariance: the classifier that a store implies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cil.export.graphs.classifier import LEAST_SQUARED_DISTANCE, Familiarity, classification_head
from cil.learner.mixture.classifier.calibration import RATIOS, familiarity_of, temperature_of, unknown_ratio
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.recipe import Recipe
from cil.runtime.arrays import Array
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import Manifest, Settings

_PRIOR_IMAGES = 20  # the covariance of fewer images than this is mostly taken to be round
_LEAST_VARIANCE = 1e-3
_REPLAYED = 32  # for each old class


@dataclass(frozen=True)
class Discriminant:
    whitening: Tensor  # [D, D]. After it, a class of many images has them at a distance of about 1 from its mean
    origin: Tensor  # [D]
    means: Tensor  # [C, D] the class means, whitened
    normalised_means: Tensor  # [C, D] whitened. With equal priors, the nearest of these wins
    values: Tensor  # [C]
    log_priors: Tensor  # [C]
    temperature: float
    familiarity: Familiarity
    unknown: float | None

    @classmethod
    def of_store(cls, tensors: Mapping[str, Array], manifest: Manifest) -> "Discriminant":
        """As it is served. A store from an earlier release has no held-out ratios, and goes on giving a class."""
        classifier = cls.of_model(Memory.from_tensors(tensors, torch.device("cpu")), manifest)
        if manifest.settings.unknown is not None or RATIOS not in tensors:
            return classifier
        familiarity = replace(classifier.familiarity, unknown_ratio=unknown_ratio(tensors[RATIOS]))
        return replace(classifier, familiarity=familiarity)

    @classmethod
    def of_model(cls, memory: Memory, manifest: Manifest) -> "Discriminant":
        return cls.of(memory, manifest.settings, {record.value: record.sensitivity for record in manifest.classes})

    @classmethod
    def of(cls, memory: Memory, settings: Settings, sensitivities: Mapping[int, int] | None = None) -> "Discriminant":
        """`memory` has one row a class, and `sensitivities` go by mask value."""
        prototypes, recipe = memory.prototypes, Recipe.of(settings)
        whitening, middle = _whitening(memory, recipe.shrinkage), prototypes.means.mean(0)
        origin, means = middle * memory.std + memory.mean, (prototypes.means - middle) @ whitening
        normalised_means = means
        if recipe.by_angle:
            # The mean of a varied class is short, and so lies near to everything. At one length, only angles count.
            shift = (origin / memory.std) @ whitening
            lengths = (means + shift).norm(dim=1, keepdim=True)
            normalised_means = (means + shift) * lengths.mean() / lengths - shift
        notches = torch.tensor([(sensitivities or {}).get(value, 0) for value in prototypes.value.tolist()])
        return cls(
            whitening=whitening / memory.std[:, None],
            origin=origin,
            means=means,
            normalised_means=normalised_means,
            values=prototypes.value,
            log_priors=notches * math.log(2),
            temperature=temperature_of(memory),
            familiarity=familiarity_of(memory),
            unknown=settings.unknown,
        )

    def __call__(self, features: Tensor) -> Tensor:
        """[n, D] to mask values [n]."""
        whitened = (features - self.origin) @ self.whitening
        squared = torch.cdist(whitened, self.normalised_means).square().clamp(min=LEAST_SQUARED_DISTANCE)
        values = self.values[(self.log_priors - squared.log() / self.temperature).argmax(1)]
        if self.unknown:
            return values * (torch.cdist(whitened, self.means).amin(1) <= self.unknown)
        most = self.familiarity.unknown_ratio
        return values * (self.ratios(features) <= most) if most else values

    def ratios(self, features: Tensor) -> Tensor:
        """[n, D] to [n]: the least ratio of the squared distance from a class to that class's limit."""
        means, limits = torch.tensor(self.familiarity.means), torch.tensor(self.familiarity.limits)
        return (torch.cdist(features, means).square() / limits).amin(1)

    def graph(self) -> bytes:
        return classification_head(
            self.whitening.numpy(),
            self.origin.numpy(),
            self.means.numpy(),
            self.values.numpy(),
            self.temperature,
            self.unknown,
            self.normalised_means.numpy(),
            log_priors=self.log_priors.numpy(),
            familiarity=self.familiarity,
        )


def _whitening(memory: Memory, least_shrinkage: float) -> Tensor:
    width, images = len(memory.mean), float(memory.prototypes.count.sum())
    degrees_of_freedom = images - len(memory.prototypes)  # each mean uses up one image
    covariance, identity = memory.covariance * (images / max(degrees_of_freedom, 1)), torch.eye(width)
    shrinkage = max(least_shrinkage, _PRIOR_IMAGES / (_PRIOR_IMAGES + degrees_of_freedom))
    covariance = covariance.lerp(identity * covariance.diagonal().mean().clamp(min=_LEAST_VARIANCE), shrinkage)
    root = torch.linalg.cholesky(covariance * width, upper=True)
    whitening: Tensor = torch.linalg.solve_triangular(root, identity, upper=True)
    return whitening


def replay_accuracies(
    previous: Snapshot, manifest: Manifest, tensors: Mapping[str, Array], seed: int
) -> dict[int, tuple[float, float]]:
    """Each old class's accuracy on samples around its mean, before a step and with its `manifest` and `tensors`."""
    old, new = (Memory.from_tensors(stored, torch.device("cpu")) for stored in (previous.tensors, tensors))
    offsets = old.scatter(_REPLAYED, torch.Generator().manual_seed(seed))
    samples = (old.prototypes.means[:, None] + offsets).flatten(0, 1) * old.std + old.mean

    def accuracies(classifier: Discriminant) -> list[float]:
        right = classifier(samples).view(-1, _REPLAYED) == old.prototypes.value[:, None]
        return (100.0 * right).mean(1).tolist()

    before = accuracies(Discriminant.of_model(old, previous.manifest))
    after = accuracies(Discriminant.of_model(new, manifest))
    return dict(zip(old.prototypes.value.tolist(), zip(before, after, strict=True), strict=True))
