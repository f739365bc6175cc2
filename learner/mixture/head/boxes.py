"""Teaching each cell the box of the object that it lies in, as FCOS does, so that touching objects are told apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.boxes import MAX_LOG_DISTANCE
from cil.learner.data.dataset import LabelledObject
from cil.runtime.arrays import Array

OVERLAP_WEIGHT = 2.0
_LEAST_DISTANCE = 1e-3
_LEAST_BEST = 0.4  # a view may show no more than the edge of an object


@dataclass(frozen=True)
class BoxTargets:
    distances: Tensor  # [n, cells, C, 4] to the left, top, right and bottom side, in cells
    centredness: Tensor  # [n, cells, C] 1 in the middle of a box, and 0 at its sides
    weight: Tensor  # [n, cells, C]

    @classmethod
    def held(cls, outputs: Tensor, weight: Tensor) -> "BoxTargets":
        """Those that keep a head's `outputs` [n, cells, C, BOX_OUTPUTS] as they are."""
        return cls(outputs[..., :4].clamp(max=MAX_LOG_DISTANCE).exp(), outputs[..., 4].sigmoid(), weight)

    def taught(self, boxes: Tensor, weight: Tensor) -> "BoxTargets":
        """With labelled `boxes` [m, cells, 5] for the first m patches, wherever their `weight` [m, cells, C] is."""
        rest = len(self.weight) - len(weight)
        boxes, weight = (F.pad(part, (0, 0, 0, 0, 0, rest)) for part in (boxes, weight))
        labelled = weight > 0
        return BoxTargets(
            torch.where(labelled[..., None], boxes[:, :, None, :4], self.distances),
            torch.where(labelled, boxes[..., 4:], self.centredness),
            torch.where(labelled, weight, self.weight),
        )


def cell_boxes(
    objects: Sequence[LabelledObject], middles_xy: Array, cell_wh: tuple[float, float], labels: Tensor
) -> tuple[Tensor, Tensor]:
    """The label [cells] of each cell's object, or 0, and [cells, 5] the distances to its sides and the centredness.

    `middles_xy` [cells, 2] and `cell_wh` are in the image's pixels. A cell may belong to an object whose class is among
    its `labels` [cells, points], and takes the one in which it is most central.
    """
    if not objects:
        return torch.zeros(len(labels), dtype=torch.int16), torch.zeros(len(labels), 5)
    boxes, middles = np.array([item.box_xyxy for item in objects]), middles_xy[:, None]
    sides = np.concatenate([middles - boxes[:, :2], boxes[:, 2:] - middles], -1) / (cell_wh * 2)
    distances = torch.from_numpy(sides).float()  # [cells, objects, 4]
    classes = torch.tensor([item.label for item in objects], dtype=torch.int16)
    shown = (labels[:, :, None] == classes).any(1)
    centredness = _centredness(distances) * shown
    # No cell lies in the very middle of a small object, so each object's best cell counts as 1.
    centredness, owner = (centredness / centredness.amax(0).clamp(min=_LEAST_BEST)).max(1)
    sides_of_owner = distances[torch.arange(len(owner)), owner].clamp(min=0)
    return classes[owner] * (centredness > 0), torch.cat([sides_of_owner, centredness[:, None]], 1)


def box_loss(outputs: Tensor, targets: BoxTargets) -> Tensor:
    """`outputs` [n, cells, C, BOX_OUTPUTS]. Cells near a box's middle count most, since their votes win."""
    found = outputs[..., :4].clamp(max=MAX_LOG_DISTANCE).exp()
    wanted = targets.distances.clamp(min=_LEAST_DISTANCE)
    overlap = _area(torch.minimum(found, wanted))
    iou = overlap / (_area(found) + _area(wanted) - overlap)
    middle = F.binary_cross_entropy_with_logits(outputs[..., 4], targets.centredness, reduction="none")
    return (targets.weight * (middle - OVERLAP_WEIGHT * targets.centredness * (iou + 1e-6).log())).sum()


def _centredness(distances: Tensor) -> Tensor:
    """[..., 4] to [...]. It is 0 outside the box."""
    before, after = distances[..., :2], distances[..., 2:]
    ratios = torch.minimum(before, after) / torch.maximum(before, after).clamp(min=_LEAST_DISTANCE)
    return ratios.clamp(min=0).prod(-1).sqrt()


def _area(distances: Tensor) -> Tensor:
    return (distances[..., 0] + distances[..., 2]) * (distances[..., 1] + distances[..., 3])
