"""Drawing rows without images, around the stored prototypes."""

from typing import NamedTuple

import torch
from torch import Tensor

from cil.learner.mixture.memory.statistics import Memory


class Replay(NamedTuple):
    rows: Tensor  # [n, row] in standard units
    prototype: Tensor  # [n] around which each was drawn
    patches: Tensor  # [n] how many each stands for


def choices(weights: Tensor, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Indices, each as often as its weight says. Unlike torch.multinomial, it repeats itself on a GPU."""
    totals = weights.cpu().double().cumsum(0).to(weights.device)  # a GPU sums in a different order each time
    places = torch.rand(shape, generator=generator, device=weights.device, dtype=torch.float64) * totals[-1]
    return torch.searchsorted(totals, places, right=True).clamp(max=len(weights) - 1)


def replay(memory: Memory, rows: int, noise: float, generator: torch.Generator) -> Replay:
    """About so many rows, half of them background's. Each class gets an equal share of the rest, however small it is.

    Few, plain images leave hardly any variance around their prototypes, and new ones show more. So `noise` is added.
    """
    prototypes = memory.prototypes
    same = (prototypes.value[:, None] == prototypes.value).float()
    shares = prototypes.count.sqrt() / (same @ prototypes.count.sqrt())
    classes = len(prototypes.value[prototypes.value > 0].unique())
    each = (rows / 2 * torch.where(prototypes.value > 0, shares / max(1, classes), shares)).ceil().long()
    chosen = torch.arange(len(each)).repeat_interleave(each.cpu()).to(each.device)
    drawn = prototypes.means[chosen] + memory.scatter(len(chosen), generator, noise)
    return Replay(drawn, chosen, (prototypes.count / each)[chosen])


def surrounded(
    memory: Memory, rows: Tensor, neighbours: int, gap: Tensor | float, noise: float
) -> tuple[Tensor, Tensor]:
    """[R] Whether the nearest of `rows` lie around each prototype, and [R, neighbours] which those are.

    Their mean must then be nearer to it than the share `gap` of the variance around a prototype, and chance, allow.
    """
    means, neighbours = memory.prototypes.means, min(neighbours, len(rows))
    nearest = torch.cdist(means, rows).topk(neighbours, largest=False).indices
    variance = memory.covariance.trace().clamp(min=noise**2 * len(memory.mean))
    return (rows[nearest].mean(1) - means).square().sum(1) < (gap + 1 / neighbours) * variance, nearest
