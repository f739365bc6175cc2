"""The segmentation head: one logistic regression over pixels for each class, and boxes for some."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.learner.mixture.head.boxes import BoxNetwork
from cil.learner.mixture.memory.statistics import Memory
from cil.runtime.arrays import Array

ONE = 30.0  # the last entry of a standard row. It is large, so that the prior leaves a class's bias free


@dataclass(frozen=True)
class Head:
    """It reads rows as they are, so it owes nothing to a model's standard units, and moves whole between models."""

    values: tuple[int, ...]  # the classes' mask values
    weights: Tensor  # [classes, row + 1]; the last is the bias
    boxes: Mapping[int, BoxNetwork]

    @classmethod
    def empty(cls, width: int, device: torch.device) -> "Head":
        return cls((), torch.zeros(0, width + 1, device=device), {})

    @classmethod
    def stored(cls, arrays: Mapping[str, Array], width: int, device: torch.device) -> "Head":
        if not (values := tuple(arrays["values"][1:].tolist())):
            return cls.empty(width, device)
        boxes = {value: BoxNetwork.stored(arrays, value, device) for value in values if f"boxes/{value}/bias" in arrays}
        return cls(values, torch.tensor(arrays["rows"], device=device), boxes)

    def only(self, values: Collection[int]) -> "Head":
        kept = [column for column, value in enumerate(self.values) if value in values]
        boxes = {value: network for value, network in self.boxes.items() if value in values}
        return Head(tuple(self.values[column] for column in kept), self.weights[kept], boxes)

    def with_classes(self, values: Sequence[int], weights: Tensor) -> "Head":
        """With these weights for these classes, old or new."""
        rows = dict(zip((*self.values, *values), (*self.weights, *weights), strict=True))
        return replace(self, values=tuple(sorted(rows)), weights=torch.stack([rows[value] for value in sorted(rows)]))

    def standard(self, memory: Memory) -> Tensor:
        """[classes, row + 1] for standard rows."""
        weights, bias = self.weights[:, :-1], self.weights[:, -1]
        return torch.cat([weights * memory.std, (bias + weights @ memory.mean)[:, None] / ONE], 1)

    def with_standard(self, values: Sequence[int], standard: Tensor, memory: Memory) -> "Head":
        weights = standard[:, :-1] / memory.std
        return self.with_classes(
            values, torch.cat([weights, (standard[:, -1] * ONE - weights @ memory.mean)[:, None]], 1)
        )

    def probs(self, rows: Tensor, memory: Memory, values: Sequence[int]) -> Tensor:
        """[n, len(values)] at standard rows. Value 0 is background, and a class that the head lacks has none."""
        probs = F.pad(F.pad(rows @ self.standard(memory).T, (1, 0)).softmax(1), (0, 1))
        known = {value: column for column, value in enumerate((0, *self.values))}
        return probs[:, [known.get(value, -1) for value in values]]


def with_one(rows: Tensor) -> Tensor:
    return F.pad(rows, (0, 1), value=ONE)
