"""A class's network for boxes, which gives each cell the box of the object that it lies in."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.boxes import BOX_OUTPUTS, BoxWeights
from cil.runtime.arrays import Array


class BoxNetwork(NamedTuple):
    """The twin of export/graphs/boxes.py."""

    unit_weight: Tensor  # [K, D]
    unit_bias: Tensor
    weight: Tensor  # [cells · BOX_OUTPUTS, K]
    bias: Tensor

    @classmethod
    def stored(cls, arrays: Mapping[str, Array], value: int, device: torch.device) -> "BoxNetwork":
        return cls(
            *(torch.tensor(arrays[f"boxes/{value}/{name}"].astype(np.float32), device=device) for name in cls._fields)
        )

    def to_arrays(self) -> BoxWeights:
        return BoxWeights(*(tensor.cpu().numpy() for tensor in self))

    def units(self, features: Tensor) -> Tensor:
        return F.gelu(F.linear(features, self.unit_weight, self.unit_bias))

    def outputs(self, features: Tensor) -> Tensor:
        """[n, D] to [n, cells, BOX_OUTPUTS]"""
        return F.linear(self.units(features), self.weight, self.bias).unflatten(1, (-1, BOX_OUTPUTS))

    def of_standard(self, mean: Tensor, unit: Tensor) -> "BoxNetwork":
        """The same function, of (features - mean) / unit."""
        return self._replace(unit_weight=self.unit_weight * unit, unit_bias=self.unit_bias + self.unit_weight @ mean)

    def of_raw(self, mean: Tensor, unit: Tensor) -> "BoxNetwork":
        """The reverse."""
        return self.of_standard(-mean / unit, 1 / unit)
