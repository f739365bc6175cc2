"""What STAR keeps of a class: a prototype, its spread, the length of its features, and a count of cells."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from cil.learner.training.process_group import ProcessGroup


@dataclass(frozen=True)
class Statistics:
    """One row a class. The fields are the store's `rows/` tensors."""

    centre: Tensor  # [C, D], of unit length
    spread: Tensor  # [C, D]
    norm_mean: Tensor  # [C]
    norm_std: Tensor  # [C]
    count: Tensor  # [C], cells
    images: Tensor  # [C], images that had such a cell


def at_cells(pixels: Tensor, features: Tensor) -> Tensor:
    """[N, H, W] to [N, h, w]: the pixel under each cell's centre: (16i + 8, 16j + 8) if 16 divides the size."""
    for axis in (-2, -1):
        cells = features.shape[axis]
        centres = (2 * torch.arange(cells, device=pixels.device) + 1) * pixels.shape[axis] // (2 * cells)
        pixels = pixels.index_select(axis, centres)
    return pixels


def measure(batches: Iterable[tuple[Tensor, Tensor]], classes: int, width: int, group: ProcessGroup) -> Statistics:
    """Labels 0 to `classes`, from batches of features [N, D, h, w] and masks [N, H, W]."""
    labels = torch.arange(classes + 1, device=group.where)
    sums = torch.zeros(classes + 1, 2 * width + 3, dtype=torch.float64, device=group.where)
    images = torch.zeros_like(labels)
    for features, masks in batches:
        members = at_cells(masks, features).flatten(1)[..., None] == labels  # [N, cells, C]
        vectors = features.movedim(1, -1).reshape(-1, width).double()
        unit, length = functional.normalize(vectors), vectors.norm(dim=1, keepdim=True)
        moments = torch.cat([unit, unit**2, length, length**2, torch.ones_like(length)], 1)
        sums += members.flatten(0, 1).T.double() @ moments
        images += members.any(1).sum(0)
    count = group.total(sums)[:, -1]
    means = sums / count.clamp(min=1)[:, None]
    unit, squares, length, length_squared = means[:, :width], means[:, width:-3], means[:, -3], means[:, -2]
    centre = functional.normalize(unit)
    # The spread is about the unit prototype and not about the mean: E[(u - p)²], expanded so that one pass will do.
    spread = (squares - 2 * centre * unit + centre**2).clamp(min=0).sqrt()
    deviation = ((length_squared - length**2).clamp(min=0) * count / (count - 1).clamp(min=1)).sqrt()
    centre, spread, length, deviation, count = (part.float() for part in (centre, spread, length, deviation, count))
    return Statistics(centre, spread, length, deviation, count, group.total(images))


def draw(statistics: Statistics, rows: Tensor, *, spread: bool = True) -> Tensor:
    """One feature for each of `rows`. The length factor is drawn for each channel."""
    direction, length = statistics.centre[rows], statistics.norm_mean[rows, None]
    if spread:
        direction = direction + statistics.spread[rows] * torch.randn_like(direction)
        length = length + statistics.norm_std[rows, None] * torch.randn_like(direction)
    return direction * length
