"""What is kept of good parts: prototypes of their patches, and how patches vary around those."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from cil.export.graphs.familiarity import GoodWeights
from cil.runtime.arrays import Array

_LEAST_VARIANCE = 1e-4


@dataclass(frozen=True)
class Rows:
    """Prototypes, or patches, in the backbone's own units."""

    means: Tensor  # [G, D]
    count: Tensor  # [G] patches behind each
    images: Tensor  # [G] at least this many images stand behind it
    reach: Tensor  # [G] 0, or for a place that was accepted as good, what divides the distances from it

    @classmethod
    def none(cls, width: int) -> "Rows":
        return cls(torch.zeros(0, width), torch.zeros(0), torch.zeros(0, dtype=torch.long), torch.zeros(0))

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, chosen: Tensor | slice) -> "Rows":
        return Rows(self.means[chosen], self.count[chosen], self.images[chosen], self.reach[chosen])

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(*map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def accepted(self) -> Tensor:
        return self.reach > 0


@dataclass(frozen=True)
class Spread:
    """A covariance. Divided by `unit`, patches vary by 1 in every direction, and by more along the axes."""

    unit: Tensor  # [D]
    axes: Tensor  # [A, D] each as long as the deviation that it adds

    @classmethod
    def of(cls, covariance: Tensor, rank: int) -> "Spread":
        variances = covariance.diagonal()
        deviations = (variances + 0.01 * variances.mean() + _LEAST_VARIANCE).sqrt()
        values, directions = torch.linalg.eigh(covariance / deviations.outer(deviations))
        split = len(values) - rank
        weak = values[:split].mean().clamp(min=0.01)
        axes = directions[:, split:] * (values[split:] / weak - 1).clamp(min=0).sqrt()
        return cls(deviations * weak.sqrt(), axes.T.flip(0))

    @property
    def covariance(self) -> Tensor:
        return (torch.eye(len(self.unit)) + self.axes.T @ self.axes) * self.unit.outer(self.unit)

    @cached_property
    def damping(self) -> Tensor:
        """[A, D] To take `x @ damping.T @ damping` from x leaves it a deviation of 1 along each axis."""
        added = self.axes.square().sum(1, keepdim=True)
        return torch.nn.functional.normalize(self.axes) * (1 - (1 + added).rsqrt()).sqrt()

    def whiten(self, offsets: Tensor) -> Tensor:
        """[n, D] An ordinary patch's offset from its prototype gets a length of about 1."""
        standard = offsets / self.unit
        return (standard - standard @ self.damping.T @ self.damping) / len(self.unit) ** 0.5


@dataclass(frozen=True)
class GoodParts:
    rows: Rows
    spread: Spread
    scores: Tensor  # [S] of images that were held out, oldest first

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> "GoodParts | None":
        if "good/centre" not in tensors:
            return None

        def read(name: str) -> Tensor:
            return torch.tensor(tensors[f"good/{name}"].astype(np.float32))

        means = read("centre") * read("scale")[:, None] * read("unit") + read("mean")
        rows = Rows(means, read("count"), read("images").long(), read("reach"))
        return cls(rows, Spread(read("unit"), read("axes") * read("axis_scale")[:, None]), read("scores"))

    def to_tensors(self) -> dict[str, Array]:
        rows, unit, mean = self.rows, self.spread.unit.half(), self.origin.half()
        (centre, scale), (axes, axis_scale) = to_int8((rows.means - mean) / unit), to_int8(self.spread.axes)
        columns = {
            "centre": (centre, np.int8),
            "scale": (scale, np.float32),
            "count": (rows.count, np.float32),
            "images": (rows.images, np.uint32),
            "reach": (rows.reach, np.float32),
            "axes": (axes, np.int8),
            "axis_scale": (axis_scale, np.float32),
            "mean": (mean, np.float16),
            "unit": (unit, np.float16),
            "scores": (self.scores, np.float32),
        }
        return {f"good/{name}": tensor.numpy().astype(dtype) for name, (tensor, dtype) in columns.items()}

    @cached_property
    def origin(self) -> Tensor:
        return self.rows.count @ self.rows.means / self.rows.count.sum()

    def distances(self, patches: Tensor) -> Tensor:
        """[n, D] to [n, G]. Its twin is in export/graphs/familiarity.py."""
        whitened = self.spread.whiten(patches.float() - self.origin)
        return torch.cdist(whitened, self._whitened_means) / self.rows.reach.clamp(min=1)

    def score(self, tiles: Tensor, worst: int) -> float:
        """Of one image [tiles, patches, D]: the mean distance of the worst patches of its worst tile."""
        return max(float(self.distances(tile).amin(1).topk(worst).values.mean()) for tile in tiles)

    def weights(self, threshold: float, worst: int) -> GoodWeights:
        divisors = self.rows.reach.clamp(min=1) * threshold
        tensors = self.origin, self.spread.unit, self.spread.damping, self._whitened_means, divisors
        return GoodWeights(*(tensor.numpy() for tensor in tensors), worst=worst)  # type: ignore[misc]

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """[count, D] made-up patches of good parts. Rare kinds come oftener than they were seen."""
        means, weights, unit, axes = (
            tensor.to(generator.device)
            for tensor in (self.rows.means, self.rows.count.sqrt(), self.spread.unit, self.spread.axes)
        )
        noise = torch.randn(count, len(unit) + len(axes), generator=generator, device=generator.device)
        chosen = torch.multinomial(weights, count, replacement=True, generator=generator)
        return means[chosen] + (noise[:, : len(unit)] + noise[:, len(unit) :] @ axes) * unit

    def with_rows(self, rows: Rows) -> "GoodParts":
        return replace(self, rows=rows)

    @cached_property
    def _whitened_means(self) -> Tensor:
        return self.spread.whiten(self.rows.means - self.origin)


def to_int8(vectors: Tensor) -> tuple[Tensor, Tensor]:
    scale = vectors.abs().amax(1).clamp(min=1e-12) / 127
    return (vectors / scale[:, None]).round(), scale
