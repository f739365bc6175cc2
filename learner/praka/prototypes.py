"""Class means, and the old-class features that are made from them."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from cil.learner.praka.options import PUBLISHED_THRESHOLD, Options
from cil.learner.training.process_group import ProcessGroup


@dataclass(frozen=True)
class Prototypes:
    centres: Tensor  # [C, D]
    radius: float  # the root of the classes' mean variance a channel


def measure(batches: Iterable[tuple[Tensor, Tensor]], classes: int, width: int, group: ProcessGroup) -> Prototypes:
    """From batches of features [B, D] and classes [B], counted from 0."""
    sums = torch.zeros(classes, width + 2, dtype=torch.float64, device=group.where)
    for features, labels in batches:
        vectors = features.double()
        squares = vectors.square().sum(1, keepdim=True)
        sums.index_add_(0, labels, torch.cat([vectors, squares, torch.ones_like(squares)], 1))
    count = group.total(sums)[:, -1]
    centres = sums[:, :width] / count[:, None]
    scatter = (sums[:, width] - count * centres.square().sum(1)).clamp(min=0)
    variances = (scatter / (count - 1) / width)[count > 1]
    return Prototypes(centres.float(), float(variances.mean().sqrt()) if len(variances) else 0)


def mixing_weights(count: int, where: torch.device, threshold: float = PUBLISHED_THRESHOLD) -> Tensor:
    """Beta(0.5, 0.5), with a draw above the threshold multiplied by it."""
    draws = torch.sin(torch.rand(count, device=where) * torch.pi / 2) ** 2  # that distribution's inverse CDF
    return torch.where(draws <= threshold, draws, threshold * draws)


def synthesise(old: Prototypes, current: Tensor, count: int, options: Options) -> tuple[Tensor, Tensor]:
    """Features [count, D] of old classes, and those classes. `current` holds the batch's features, in all rotations."""
    where = current.device
    classes = torch.randint(len(old.centres), (count,), device=where)
    centres = old.centres[classes]
    if options.replay == "oversample":
        return centres, classes
    if options.replay == "gaussian":
        return centres + old.radius * torch.randn_like(centres), classes
    partners = current.detach()[torch.randint(len(current), (count,), device=where)]
    weights = mixing_weights(count, where, options.threshold)
    if options.extrapolation:
        weights = weights * (2 * torch.randint(2, (count,), device=where) - 1)
    return centres + weights[:, None] * (partners - centres), classes
