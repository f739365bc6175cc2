"""A bounded sample of a step's patch features, with their labels. It lives in memory only."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.upsampling import SIDE
from cil.learner.mixture.head.boxes import cell_boxes
from cil.learner.mixture.segmenter.views import View
from cil.runtime.vision.images import resize_labels

CAPACITY = 100_000
POINTS = 4  # a cell's label is the shares of POINTS × POINTS mask pixels in it


@dataclass(frozen=True)
class Patches:
    features: Tensor  # [n, D] fp16
    points: Tensor  # [n, cells, POINTS²] labels; `labels` stands for ignored, and `labels + 1` for unmarked
    box_label: Tensor  # [n, cells] of the object that the cell lies in, or 0
    boxes: Tensor  # [n, cells, 5] the distances to that object's sides, and the cell's centredness
    weight: Tensor  # [n] how many of the step's patches it stands for
    image: Tensor  # [n] equal for patches of one image
    evidence: Tensor  # [n, old classes] the most log-odds that drawing adds in the patch, or zeros [n, 1]
    labels: int

    def shares(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Of the labels [chosen, cells, labels], and of unmarked pixels [chosen, cells]. The rest was ignored."""
        points = self.points[chosen].long()
        shares = self.weight.new_zeros(*points.shape[:2], self.labels + 2)
        shares.scatter_add_(2, points, shares.new_full((), 1 / POINTS**2).expand(points.shape))
        return shares[..., : self.labels], shares[..., -1]

    def share_of(self, label: int) -> Tensor:
        return (self.points == label).flatten(1).float().mean(1)


class PatchSampler:
    """Priority sampling: the CAPACITY patches with the highest priority stay, rare labels have high priorities, and
    each patch's weight undoes its chance of staying.
    """

    def __init__(self, pixel_counts: Sequence[int], grid_wh: tuple[int, int], generator: torch.Generator) -> None:
        self._grid_wh, self._generator, self._labels = grid_wh, generator, len(pixel_counts)
        rarity = torch.tensor(pixel_counts, device=generator.device).clamp(min=1) ** -0.5
        self._rarity = torch.cat([F.pad(rarity, (0, 1)), rarity[:1]])  # ignored pixels have none
        self._columns: dict[str, Tensor] = {}
        self._used, self._threshold = 0, 0.0

    def add(self, features: Tensor, view: View, evidence: Tensor | None = None) -> None:
        """`features` [patches, D] are those of `view`."""
        device = self._generator.device
        points, box_label, boxes = (part.to(device) for part in _cell_labels(view, self._grid_wh))
        rarity = self._rarity[points.long()].mean((1, 2))
        priority = rarity / (1 - torch.rand(len(rarity), generator=self._generator, device=device))
        columns = {
            "features": features.half(),
            "points": points,
            "box_label": box_label,
            "boxes": boxes,
            "weight": torch.full_like(rarity, view.weight),
            "image": torch.full_like(rarity, view.number).long(),
            "evidence": (torch.zeros_like(rarity[:, None]) if evidence is None else evidence).half(),
            "rarity": rarity,
            "priority": priority,
        }
        if not self._columns:
            rows = CAPACITY + len(rarity)
            self._columns = {name: column.new_empty(rows, *column.shape[1:]) for name, column in columns.items()}
        chosen = (priority > self._threshold).nonzero()[:, 0]
        for name, column in columns.items():
            self._columns[name][self._used : self._used + len(chosen)] = column[chosen]
        self._used += len(chosen)
        if self._used > CAPACITY:
            self._drop_the_lowest()

    def _drop_the_lowest(self) -> None:
        priority = self._columns["priority"][: self._used]
        self._threshold = float(priority.kthvalue(self._used - CAPACITY * 9 // 10).values)
        stays = priority > self._threshold
        used = self._used = int(stays.sum())
        holes, movers = (~stays[:used]).nonzero()[:, 0], used + stays[used:].nonzero()[:, 0]
        for column in self._columns.values():
            column[holes] = column[movers]

    def patches(self) -> Patches:
        columns = {name: column[: self._used] for name, column in self._columns.items() if name != "priority"}
        columns["weight"] = columns["weight"] * (self._threshold / columns.pop("rarity")).clamp(min=1)
        return Patches(**columns, labels=self._labels)


def _cell_labels(view: View, grid_wh: tuple[int, int]) -> list[Tensor]:
    """`points`, `box_label` and `boxes` for each patch of the view."""
    across, down = (SIDE * patches for patches in grid_wh)
    mask = resize_labels(view.mask, (across * POINTS, down * POINTS)).astype(np.int16)
    points = torch.from_numpy(mask).view(down, POINTS, across, POINTS).transpose(1, 2).reshape(down * across, -1)
    columns, rows = view.cut.columns, view.cut.rows
    middles = np.stack(np.meshgrid(columns.middles(across), rows.middles(down)), -1).reshape(-1, 2)
    labelled = cell_boxes(view.sample.objects, middles, (columns.cell_side(across), rows.cell_side(down)), points)
    return [by_patch(cells, grid_wh) for cells in (points, *labelled)]


def by_patch(cells: Tensor, grid_wh: tuple[int, int]) -> Tensor:
    """[cells, ...] row by row, to [patches, SIDE², ...]."""
    across, down = grid_wh
    return cells.unflatten(0, (down, SIDE, across, SIDE)).transpose(1, 2).flatten(2, 3).flatten(0, 1)
