"""What the store remembers: centres with their counts, and one covariance that all of them share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cil.runtime.arrays import Array

_LEAST_VARIANCE = 1e-4


@dataclass(frozen=True)
class Rows:
    value: Tensor  # [R] the mask value that owns the centre
    centre: Tensor  # [R, D]
    count: Tensor  # [R] features behind it
    images: Tensor  # [R] at least this many images stand behind it

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, chosen: Tensor) -> "Rows":
        return Rows(self.value[chosen], self.centre[chosen], self.count[chosen], self.images[chosen])

    @staticmethod
    def join(*parts: "Rows") -> "Rows":
        return Rows(*(torch.cat(column) for column in zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Memory:
    """Centres and covariance are in standard units, (feature - mean) / unit, which the first step fixes."""

    rows: Rows
    covariance: Tensor  # [D, D] of a feature around its own centre
    mean: Tensor  # [D]
    unit: Tensor  # [D]

    @classmethod
    def empty(cls, mean: Tensor, unit: Tensor) -> "Memory":
        none, width = mean.new_zeros(0), len(mean)
        rows = Rows(none.long(), mean.new_zeros(0, width), none, none.long())
        # Rounded now, so that this step computes with the numbers that later steps will read.
        return cls(rows, mean.new_zeros(width, width), mean.half().float(), unit.half().float())

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], device: torch.device) -> "Memory":
        def read(name: str, dtype: type = np.float32) -> Tensor:
            return torch.tensor(tensors[name].astype(dtype), device=device)

        centres = read("rows/centre") * read("rows/scale")[:, None]
        axes = read("shared/axes") * read("shared/axis_scale")[:, None]
        rows = Rows(read("rows/class", np.int64), centres, read("rows/count"), read("rows/images", np.int64))
        return cls(rows, axes.T @ axes + read("shared/floor").square().diag(), read("shared/mean"), read("shared/unit"))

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
        rows = self.rows[self.rows.value.argsort(stable=True)]
        (centre, scale), (axis, axis_scale) = _to_int8(rows.centre), _to_int8(axes)
        columns = {
            "rows/class": (rows.value, np.uint16),
            "rows/images": (rows.images, np.uint32),
            "rows/count": (rows.count, np.float32),
            "rows/centre": (centre, np.int8),
            "rows/scale": (scale, np.float32),
            "shared/axes": (axis, np.int8),
            "shared/axis_scale": (axis_scale, np.float32),
            "shared/floor": (floor, np.float16),
            "shared/mean": (self.mean, np.float16),
            "shared/unit": (self.unit, np.float16),
        }
        return {name: tensor.cpu().numpy().astype(dtype) for name, (tensor, dtype) in columns.items()}

    def standard(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.unit

    def joined(self, rows: Rows, covariance: Tensor) -> "Memory":
        """With more rows, whose features lie around them with `covariance`."""
        share = rows.count.sum() / (rows.count.sum() + self.rows.count.sum()).clamp(min=1e-9)
        return replace(self, rows=Rows.join(self.rows, rows), covariance=self.covariance.lerp(covariance, share))

    def in_units_of(self, other: "Memory") -> "Memory":
        ratio = self.unit / other.unit
        rows = replace(self.rows, centre=other.standard(self.rows.centre * self.unit + self.mean))
        return Memory(rows, self.covariance * ratio.outer(ratio), other.mean, other.unit)

    def scatter(self, count: int, generator: torch.Generator) -> Tensor:
        """[count, D] offsets from a centre, drawn from the shared covariance."""
        width, device = len(self.mean), self.mean.device
        root = torch.linalg.cholesky(self.covariance.cpu() + _LEAST_VARIANCE * torch.eye(width)).to(device)
        return torch.randn(count, width, generator=generator, device=device) @ root.T


def tensor_bytes(rows: int, rank: int, width: int) -> int:
    return rows * (width + 14) + rank * (width + 4) + 6 * width


def _to_int8(rows: Tensor) -> tuple[Tensor, Tensor]:
    scale = rows.abs().amax(1).clamp(min=1e-12) / 127
    return (rows / scale[:, None]).round(), scale
