"""The segmentation head: one logistic regression over pixels for each class, and boxes for some."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.learner.mixture.head.boxes import BoxNetwork
from cil.learner.mixture.head.inherited import Inherited
from cil.learner.mixture.head.rows import Picture
from cil.learner.mixture.memory.statistics import Memory
from cil.runtime.arrays import Array
from cil.runtime.model.manifest import Manifest

ONE = 30.0  # the last entry of a standard row. It is large, so that the prior leaves a class's bias free
Base = Mapping[int, Tensor]  # by mask value, what inherited heads add to a class's logit at each row


@dataclass(frozen=True)
class Head:
    """It reads rows as they are, so it owes nothing to a model's standard units, and moves whole between models."""

    values: tuple[int, ...]  # the classes' mask values
    weights: Tensor  # [classes, row + 1]; the last is the bias
    boxes: Mapping[int, BoxNetwork]
    inherited: tuple[Inherited, ...] = ()  # only in a model that began in format 1 or 2

    @classmethod
    def empty(cls, width: int, device: torch.device) -> "Head":
        return cls((), torch.zeros(0, width + 1, device=device), {})

    @classmethod
    def stored(cls, arrays: Mapping[str, Array], width: int, device: torch.device) -> "Head":
        if not (values := tuple(arrays["values"][1:].tolist())):
            return cls.empty(width, device)
        boxes = {value: BoxNetwork.stored(arrays, value, device) for value in values if f"boxes/{value}/bias" in arrays}
        inherited: dict[str, dict[str, Array]] = {}
        for name, array in arrays.items():
            if name.startswith("inherited/"):
                inherited.setdefault(name.split("/")[1], {})[name.split("/")[2]] = array
        return cls(
            values, torch.tensor(arrays["rows"], device=device), boxes, tuple(map(Inherited, inherited.values()))
        )

    def only(self, values: Collection[int]) -> "Head":
        kept = [column for column, value in enumerate(self.values) if value in values]
        boxes = {value: network for value, network in self.boxes.items() if value in values}
        inherited = tuple(old for old in (old.only(values) for old in self.inherited) if old.shares)
        return Head(tuple(self.values[column] for column in kept), self.weights[kept], boxes, inherited)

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

    def logits(self, rows: Tensor, memory: Memory, base: Base | None = None) -> Tensor:
        """[n, classes] at standard rows. Rows from a picture come with their `base`."""
        return self._with_base(rows @ self.standard(memory).T, self.base_at(rows, memory) if base is None else base)

    def logits_in(self, picture: Picture) -> Tensor:
        """[all pixels, classes]"""
        return self._with_base(picture.logits(self.weights), self.base_in(picture))

    def base_in(self, picture: Picture) -> Base:
        return _summed(old.in_picture(picture.image, picture.features, picture.settings) for old in self.inherited)

    def base_at(self, rows: Tensor, memory: Memory) -> Base:
        return _summed(old.at_rows(rows[:, :-1] * memory.std + memory.mean) for old in self.inherited)

    def _with_base(self, logits: Tensor, base: Base) -> Tensor:
        for column, value in enumerate(self.values):
            if value in base:
                logits[:, column] += base[value]
        return logits

    def probs(self, rows: Tensor, memory: Memory, values: Sequence[int], base: Base | None = None) -> Tensor:
        """[n, len(values)]. Value 0 is background, and a class that the head lacks has none."""
        probs = F.pad(F.pad(self.logits(rows, memory, base), (1, 0)).softmax(1), (0, 1))
        known = {value: column for column, value in enumerate((0, *self.values))}
        return probs[:, [known.get(value, -1) for value in values]]


def sensitivity_shifts(manifest: Manifest) -> dict[int, float]:
    """By mask value, what is added to a served logit. Each notch doubles the odds."""
    return {record.value: math.log(2) * record.sensitivity for record in manifest.classes}


def with_one(rows: Tensor) -> Tensor:
    return F.pad(rows, (0, 1), value=ONE)


def _summed(parts: Iterable[Base]) -> Base:
    total: dict[int, Tensor] = {}
    for part in parts:
        total |= {value: logits + total.get(value, 0) for value, logits in part.items()}
    return total
