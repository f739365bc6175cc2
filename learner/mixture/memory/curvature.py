"""The curvature of a class's loss around its weights: how firmly all that it was taught holds each direction.

It is the prior of the class's next fit (Laplace's approximation), and a sum over pixels of which none is kept.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.learner.mixture.memory.statistics import to_int8
from cil.runtime.arrays import Array

_SPARE_AXES, _POWER_ROUNDS = 24, 3
_LEAST_FLOOR = 1.0


@dataclass(frozen=True)
class Curvature:
    """axesᵀ·axes + diag(floor). It lives on the CPU, because recent Jetson builds of torch lack solvers on CUDA."""

    axes: Tensor  # [K, W]
    floor: Tensor  # [W]

    @classmethod
    def flat(cls, width: int, ridge: float) -> "Curvature":
        return cls(torch.zeros(0, width), torch.full((width,), float(ridge)))

    @classmethod
    def of(cls, matrix: Tensor, rank: int) -> "Curvature":
        """The strongest axes, by subspace iteration, and what they leave of the diagonal."""
        rank = min(rank, len(matrix) - 1)
        basis = torch.randn(
            len(matrix), min(rank + _SPARE_AXES, len(matrix)), generator=torch.Generator().manual_seed(0)
        )
        for _ in range(_POWER_ROUNDS):
            basis = torch.linalg.qr(matrix @ basis).Q
        strengths, turns = (part.flip(-1) for part in torch.linalg.eigh(basis.T @ matrix @ basis))
        axes = (basis @ turns[:, :rank] * (strengths[:rank] - strengths[rank]).sqrt()).T
        return cls(axes, (matrix.diagonal() - axes.square().sum(0)).clamp(min=_LEAST_FLOOR))

    def matrix(self) -> Tensor:
        return torch.addmm(self.floor.diag(), self.axes.T, self.axes)

    def times(self, vector: Tensor) -> Tensor:
        return self.axes @ vector @ self.axes + self.floor * vector

    def with_ridge(self, ridge: float) -> "Curvature":
        return Curvature(self.axes, self.floor + ridge)

    def with_rank(self, rank: int) -> "Curvature":
        kept = F.pad(self.axes[:rank], (0, 0, 0, max(0, rank - len(self.axes))))
        return Curvature(kept, self.floor + self.axes[rank:].square().sum(0))


def curvature_bytes(classes: int, rank: int, width: int) -> int:
    return classes * (rank * (width + 4) + 2 * width + 2)


def curvature_tensors(curvatures: Mapping[int, Curvature], rank: int) -> dict[str, Array]:
    if not curvatures:
        return {}
    cut = [curvatures[value].with_rank(rank) for value in sorted(curvatures)]
    levels, scales = to_int8(torch.stack([curvature.axes for curvature in cut]))
    floors = torch.stack([curvature.floor for curvature in cut]).sqrt().clamp(max=torch.finfo(torch.float16).max)
    return {
        "curvature/class": np.array(sorted(curvatures), np.uint16),
        "curvature/axes": levels.numpy().astype(np.int8),
        "curvature/axis_scale": scales.numpy(),
        "curvature/floor": floors.numpy().astype(np.float16),
    }


def stored_curvatures(tensors: Mapping[str, Array]) -> dict[int, Curvature]:
    if "curvature/class" not in tensors:
        return {}
    levels, scales, floors = (
        torch.tensor(tensors[f"curvature/{name}"]).float() for name in ("axes", "axis_scale", "floor")
    )
    parts = zip(tensors["curvature/class"].tolist(), levels * scales[..., None], floors.square(), strict=True)
    return {value: Curvature(axes, floor) for value, axes, floor in parts}
