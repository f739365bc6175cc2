"""What is kept of good parts: prototypes of their patches, and how patches vary around those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from cil.export.graphs.familiarity import COLOURS, DISCOUNT_RANGE, GoodWeights
from cil.runtime.arrays import Array

_COLOUR_WEIGHT = 1 / 7  # a colour that is seven deviations off doubles an ordinary patch's squared distance


@dataclass(frozen=True)
class Rows:
    """Prototypes, or patches, in the backbone's own units. The last two of their D channels are colours."""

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
class GoodParts:
    rows: Rows
    unit: Tensor  # [D] each channel's deviation around the prototypes
    weight: Tensor  # [D] of each channel in a distance. Their squares sum to about 1
    scores: Tensor  # [S] of images that were held out, oldest first

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> "GoodParts | None":
        if "good/centre" not in tensors:
            return None

        def read(name: str) -> Tensor:
            return torch.tensor(tensors[f"good/{name}"].astype(np.float32))

        means = read("centre") * read("scale")[:, None] * read("unit") + read("mean")
        rows = Rows(means, read("count"), read("images").long(), read("reach"))
        return cls(rows, read("unit"), read("weight"), read("scores"))

    def to_tensors(self) -> dict[str, Array]:
        rows, unit, mean = self.rows, self.unit.half(), self.origin.half()
        standard = (rows.means - mean) / unit
        scale = standard.abs().amax(1).clamp(min=1e-12) / 127
        columns = {
            "centre": ((standard / scale[:, None]).round(), np.int8),
            "scale": (scale, np.float32),
            "count": (rows.count, np.float32),
            "images": (rows.images, np.uint32),
            "reach": (rows.reach, np.float32),
            "mean": (mean, np.float16),
            "unit": (unit, np.float16),
            "weight": (self.weight, np.float16),
            "scores": (self.scores, np.float32),
        }
        return {f"good/{name}": tensor.numpy().astype(dtype) for name, (tensor, dtype) in columns.items()}

    @cached_property
    def origin(self) -> Tensor:
        return self.rows.count @ self.rows.means / self.rows.count.sum()

    def scaled(self, features: Tensor) -> Tensor:
        """[..., D] An ordinary patch then lies at a distance of about 1 from its prototype."""
        return (features.float() - self.origin) * (self.weight / self.unit)

    def distances(self, patches: Tensor) -> Tensor:
        """[..., n, D] to [..., n, G]."""
        return torch.cdist(self.scaled(patches), self.scaled(self.rows.means)) / self.rows.reach.clamp(min=1)

    def score(self, tiles: Tensor, worst: int) -> float:
        """Of one image [tiles, patches, D], by its worst tile. Its twin is in export/graphs/familiarity.py."""
        distances = self.distances(tiles).amin(2)
        return float((distances / discount(distances)).topk(worst).values.mean(1).max())

    def weights(self, threshold: float, worst: int) -> GoodWeights:
        return GoodWeights(
            origin=self.origin.numpy(),
            scale=(self.weight / self.unit).numpy(),
            prototypes=self.scaled(self.rows.means).numpy(),
            reach=self.rows.reach.clamp(min=1).numpy(),
            threshold=threshold,
            worst=worst,
        )

    def with_rows(self, rows: Rows) -> "GoodParts":
        return replace(self, rows=rows)


def discount(distances: Tensor) -> Tensor:
    """[tiles, patches] to [tiles, 1]. Another exposure or finish lifts all distances, and is partly excused."""
    return distances.mean(1, keepdim=True).clamp(*DISCOUNT_RANGE).sqrt()


def channel_weights(channels: Sequence[int]) -> Tensor:
    """Each of the backbone's tapped blocks weighs the same, however many channels it gives."""
    blocks = [torch.full((count,), (count * len(channels)) ** -0.5) for count in channels]
    return torch.cat([*blocks, torch.full((len(COLOURS),), _COLOUR_WEIGHT)])
