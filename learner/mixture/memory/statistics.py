"""What the store remembers: prototypes with their counts, and one covariance that all of them share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cil.runtime.arrays import Array

_LEAST_VARIANCE = 1e-4


@dataclass(frozen=True)
class Prototypes:
    value: Tensor  # [R] the mask value that owns the prototype
    means: Tensor  # [R, D]
    count: Tensor  # [R] features behind it
    images: Tensor  # [R] at least this many images stand behind it

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, chosen: Tensor) -> "Prototypes":
        return Prototypes(self.value[chosen], self.means[chosen], self.count[chosen], self.images[chosen])

    @staticmethod
    def join(*parts: "Prototypes") -> "Prototypes":
        return Prototypes(*(torch.cat(column) for column in zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Memory:
    """Prototypes and covariance are in standard units, (feature - mean) / std, which the first step fixes."""

    prototypes: Prototypes
    covariance: Tensor  # [D, D] of a feature around its own prototype
    mean: Tensor  # [D]
    std: Tensor  # [D]

    @classmethod
    def empty(cls, mean: Tensor, std: Tensor) -> "Memory":
        none, width = mean.new_zeros(0), len(mean)
        prototypes = Prototypes(none.long(), mean.new_zeros(0, width), none, none.long())
        # Rounded now, so that this step computes with the numbers that later steps will read.
        return cls(prototypes, mean.new_zeros(width, width), mean.half().float(), std.half().float())

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], device: torch.device) -> "Memory":
        def read(name: str, dtype: type = np.float32) -> Tensor:
            return torch.tensor(tensors[name].astype(dtype), device=device)

        means = read("rows/centre") * read("rows/scale")[:, None]
        axes = read("shared/axes") * read("shared/axis_scale")[:, None]
        prototypes = Prototypes(read("rows/class", np.int64), means, read("rows/count"), read("rows/images", np.int64))
        return cls(
            prototypes, axes.T @ axes + read("shared/floor").square().diag(), read("shared/mean"), read("shared/unit")
        )

    def to_tensors(self, rank: int) -> dict[str, Array]:
        """The covariance keeps its `rank` strongest axes, and what they leave of each feature's variance."""
        # Solvers run on the CPU, because recent Jetson builds of torch lack them on CUDA. The matrix is small.
        ascending = torch.linalg.eigh(self.covariance.cpu())
        variances, directions = (part.to(self.mean.device) for part in ascending)
        variances = variances.clamp(min=0)
        # The floor will add the average weak variance back along every axis, the strong ones too.
        weak = variances[: len(variances) - rank].mean().nan_to_num()
        axes = (directions * (variances - weak).clamp(min=0).sqrt()).T.flip(0)[:rank]  # [K, D]
        floor = (self.covariance.diagonal() - axes.square().sum(0)).clamp(min=_LEAST_VARIANCE).sqrt()
        prototypes = self.prototypes[self.prototypes.value.argsort(stable=True)]
        (levels, scale), (axis, axis_scale) = to_int8(prototypes.means), to_int8(axes)
        columns = {
            "rows/class": (prototypes.value, np.uint16),
            "rows/images": (prototypes.images, np.uint32),
            "rows/count": (prototypes.count, np.float32),
            "rows/centre": (levels, np.int8),
            "rows/scale": (scale, np.float32),
            "shared/axes": (axis, np.int8),
            "shared/axis_scale": (axis_scale, np.float32),
            "shared/floor": (floor, np.float16),
            "shared/mean": (self.mean, np.float16),
            "shared/unit": (self.std, np.float16),
        }
        return {name: tensor.cpu().numpy().astype(dtype) for name, (tensor, dtype) in columns.items()}

    def standard(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std

    def joined(self, prototypes: Prototypes, covariance: Tensor) -> "Memory":
        """With more prototypes, whose features lie around them with `covariance`."""
        share = prototypes.count.sum() / (prototypes.count.sum() + self.prototypes.count.sum()).clamp(min=1e-9)
        return replace(
            self,
            prototypes=Prototypes.join(self.prototypes, prototypes),
            covariance=self.covariance.lerp(covariance, share),
        )

    def in_units_of(self, other: "Memory") -> "Memory":
        ratio = self.std / other.std
        prototypes = replace(self.prototypes, means=other.standard(self.prototypes.means * self.std + self.mean))
        return Memory(prototypes, self.covariance * ratio.outer(ratio), other.mean, other.std)

    def scatter(self, count: int, generator: torch.Generator, noise: float = 0) -> Tensor:
        """[count, D] offsets from a prototype, drawn from the shared covariance and `noise` in every direction."""
        width, device = len(self.mean), self.mean.device
        covariance = self.covariance.cpu() + (_LEAST_VARIANCE + noise**2) * torch.eye(width)
        root = torch.linalg.cholesky(covariance).to(device)
        return torch.randn(count, width, generator=generator, device=device) @ root.T


def tensor_bytes(count: int, rank: int, width: int) -> int:
    return count * (width + 14) + rank * (width + 4) + 6 * width


def to_int8(vectors: Tensor) -> tuple[Tensor, Tensor]:
    scale = vectors.abs().amax(-1).clamp(min=1e-12) / 127
    return (vectors / scale[..., None]).round(), scale
