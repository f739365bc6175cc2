"""Linear discriminant analysis with a shrunk covariance: the classifier that a store implies."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from cil.learner.mixture.memory import Memory
from cil.learner.mixture.recipe import Recipe
from cil.runtime.arrays import Array
from cil.runtime.manifest import Settings

_PRIOR_IMAGES = 20  # the covariance of fewer images than this is mostly taken to be round
_LEAST_VARIANCE = 1e-3
_OVERCONFIDENCE = 4.0
_REPLAYED = 32  # for each old class


@dataclass(frozen=True)
class Discriminant:
    whitening: Tensor  # [D, D]. After it, a class's own images lie at a distance of about 1 from its centre
    origin: Tensor  # [D]
    centres: Tensor  # [C, D] whitened
    rivals: Tensor  # [C, D] whitened. The nearest of these wins
    values: Tensor  # [C]
    unknown: float | None

    @classmethod
    def of(cls, memory: Memory, settings: Settings) -> "Discriminant":
        rows, width = memory.rows, len(memory.mean)
        images = float(rows.count.sum())
        spare = images - len(rows)  # each mean uses up one image
        covariance, identity = memory.covariance * (images / max(spare, 1)), torch.eye(width)
        recipe = Recipe.of(settings)
        shrinkage = max(recipe.shrinkage, _PRIOR_IMAGES / (_PRIOR_IMAGES + spare))
        covariance = covariance.lerp(identity * covariance.diagonal().mean().clamp(min=_LEAST_VARIANCE), shrinkage)
        root = torch.linalg.cholesky(covariance * width, upper=True)
        whitening, middle = torch.linalg.solve_triangular(root, identity, upper=True), rows.centre.mean(0)
        origin, centres = middle * memory.unit + memory.mean, (rows.centre - middle) @ whitening
        rivals = centres
        if recipe.by_angle:
            # The mean of a varied class is short, and so lies near to everything. At one length, only angles count.
            shift = (origin / memory.unit) @ whitening
            lengths = (centres + shift).norm(dim=1, keepdim=True)
            rivals = (centres + shift) * lengths.mean() / lengths - shift
        return cls(whitening / memory.unit[:, None], origin, centres, rivals, rows.value, settings.unknown)

    @property
    def temperature(self) -> float:
        """Divides squared distances, before the softmax that gives the score."""
        return 2 * _OVERCONFIDENCE / len(self.origin)

    def __call__(self, features: Tensor) -> Tensor:
        """[n, D] to mask values [n]."""
        whitened = (features - self.origin) @ self.whitening
        values = self.values[torch.cdist(whitened, self.rivals).argmin(1)]
        return values * (torch.cdist(whitened, self.centres).amin(1) <= self.unknown) if self.unknown else values


def replay_accuracies(
    before: Mapping[str, Array], after: Mapping[str, Array], settings: Settings, seed: int
) -> dict[int, tuple[float, float]]:
    """Each old class's accuracy on samples around its mean, with the classifier of each store."""
    old, new = (Memory.from_tensors(tensors, torch.device("cpu")) for tensors in (before, after))
    offsets = old.scatter(_REPLAYED, torch.Generator().manual_seed(seed))
    samples = (old.rows.centre[:, None] + offsets).flatten(0, 1) * old.unit + old.mean
    was, now = (
        (100.0 * (Discriminant.of(memory, settings)(samples).view(-1, _REPLAYED) == old.rows.value[:, None])).mean(1)
        for memory in (old, new)
    )
    return dict(zip(old.rows.value.tolist(), zip(was.tolist(), now.tolist(), strict=True), strict=True))
