"""Teaching each cell the box of the object that it lies in, as FCOS does, so that touching objects are told apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.boxes import BOX_OUTPUTS, MAX_LOG_DISTANCE
from cil.export.graphs.upsampling import SIDE
from cil.learner.data.dataset import LabelledObject
from cil.learner.mixture.head.boxes import BoxNetwork
from cil.learner.mixture.memory.replay import choices
from cil.learner.mixture.segmenter.adam import minimise
from cil.learner.mixture.segmenter.views import View
from cil.learner.mixture.tuning import Tuning
from cil.runtime.arrays import Array
from cil.runtime.vision.images import resize_labels

MOST_PATCHES = 100_000  # in a step
_POINTS = 4  # a cell's labels are those of so many mask pixels along each side
_BATCH, _RATE, _LEAST_UPDATES, _NOISE = 128, 6e-3, 200, 0.5
_OVERLAP_WEIGHT = 2.0
_LEAST_DISTANCE = 1e-3
_LEAST_BEST = 0.4  # a view may show no more than the edge of an object
_CPU = torch.device("cpu")


class BoxExamples(NamedTuple):
    """Of one class."""

    features: Tensor  # [n, D]
    boxes: Tensor  # [n, cells, BOX_OUTPUTS] the distances to the sides in cells, and the centredness
    weight: Tensor  # [n, cells]

    @staticmethod
    def join(parts: Sequence["BoxExamples"]) -> "BoxExamples":
        return BoxExamples(*map(torch.cat, zip(*parts, strict=True)))

    @classmethod
    def held(cls, network: BoxNetwork, features: Tensor, total: float) -> "BoxExamples":
        """Those that keep a network's answers as they are, and weigh `total`."""
        outputs = network.outputs(features)
        boxes = torch.cat([outputs[..., :4].clamp(max=MAX_LOG_DISTANCE).exp(), outputs[..., 4:].sigmoid()], -1)
        return cls(features, boxes, torch.full_like(boxes[..., 0], total / boxes[..., 0].numel()))


def box_examples(features: Tensor, view: View, grid_wh: tuple[int, int], most: int) -> dict[int, BoxExamples]:
    """By label: at most so many of the view's patches that lie in an object."""
    if not view.sample.objects:
        return {}
    across, down = (SIDE * patches for patches in grid_wh)
    mask = resize_labels(view.mask, (across * _POINTS, down * _POINTS)).astype(np.int16)
    points = torch.from_numpy(mask).view(down, _POINTS, across, _POINTS).transpose(1, 2).reshape(down * across, -1)
    columns, rows = view.cut.columns, view.cut.rows
    middles = np.stack(np.meshgrid(columns.middles(across), rows.middles(down)), -1).reshape(-1, 2)
    labels, boxes = _cell_boxes(view.sample.objects, middles, (columns.cell_side(across), rows.cell_side(down)), points)
    share = (points == labels[:, None]).float().mean(1)
    labels, boxes, share = (_by_patch(cells, grid_wh) for cells in (labels, boxes, share))
    examples, shown = {}, labels[labels > 0].unique().tolist()
    for label in shown:
        patches = (labels == label).any(1).nonzero()[:, 0]
        kept = patches[torch.linspace(0, len(patches) - 1, min(len(patches), max(1, most // len(shown)))).long()]
        weight = (share * (labels == label))[kept] * len(patches) / len(kept)
        examples[label] = BoxExamples(features[kept.to(features.device)].to(_CPU), boxes[kept], weight)
    return examples


def fit_boxes(
    start: BoxNetwork | None, examples: BoxExamples, updates: int, new_share: float, tuning: Tuning, seed: int
) -> BoxNetwork:
    """On features in standard units, and on the CPU, since the network is tiny.

    Adam's steps are as long for one new object as for a thousand, so they shrink with its share of the evidence.
    """
    generator, width = torch.Generator().manual_seed(seed), examples.features.shape[1]
    network = BoxNetwork(*map(torch.clone, start or _untrained(examples, tuning.box_units, generator)))
    updates = min(max(updates, _LEAST_UPDATES), tuning.box_updates)
    importance = examples.weight.sum(1)
    picks = iter(choices(importance, (updates, _BATCH), generator))
    noise = _NOISE * torch.randn(8 * _BATCH, width, generator=generator)

    def loss() -> Tensor:
        chosen = next(picks)
        features = examples.features[chosen] + noise[torch.randint(len(noise), (_BATCH,), generator=generator)]
        weight = examples.weight[chosen] / importance[chosen, None]
        return (weight * _box_loss(network.outputs(features), examples.boxes[chosen])).sum()

    minimise(loss, list(network), updates, _RATE * new_share)
    return network


def _untrained(examples: BoxExamples, units: int, generator: torch.Generator) -> BoxNetwork:
    """It answers the typical box."""
    width, cells = examples.features.shape[1], examples.boxes.shape[1]
    typical = F.pad(examples.boxes[examples.weight > 0][:, :4].mean(0).clamp(min=0.1).log(), (0, 1))
    unit_weight = torch.randn(units, width, generator=generator) * (3 * width) ** -0.5
    return BoxNetwork(unit_weight, torch.zeros(units), torch.zeros(cells * BOX_OUTPUTS, units), typical.repeat(cells))


def _cell_boxes(
    objects: Sequence[LabelledObject], middles_xy: Array, cell_wh: tuple[float, float], labels: Tensor
) -> tuple[Tensor, Tensor]:
    """The label [cells] of each cell's object, or 0, and [cells, 5] the distances to its sides and the centredness.

    `middles_xy` [cells, 2] and `cell_wh` are in the image's pixels. A cell may belong to an object whose class is among
    its `labels` [cells, points], and takes the one in which it is most central.
    """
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


def _by_patch(cells: Tensor, grid_wh: tuple[int, int]) -> Tensor:
    """[cells, ...] row by row, to [patches, SIDE², ...]."""
    across, down = grid_wh
    return cells.unflatten(0, (down, SIDE, across, SIDE)).transpose(1, 2).flatten(2, 3).flatten(0, 1)


def _box_loss(outputs: Tensor, boxes: Tensor) -> Tensor:
    """[n, cells]. Cells near a box's middle count most, since their votes win."""
    found, wanted = outputs[..., :4].clamp(max=MAX_LOG_DISTANCE).exp(), boxes[..., :4].clamp(min=_LEAST_DISTANCE)
    overlap = _area(torch.minimum(found, wanted))
    iou = overlap / (_area(found) + _area(wanted) - overlap)
    middle = F.binary_cross_entropy_with_logits(outputs[..., 4], boxes[..., 4], reduction="none")
    return middle - _OVERLAP_WEIGHT * boxes[..., 4] * (iou + 1e-6).log()


def _centredness(distances: Tensor) -> Tensor:
    """[..., 4] to [...]. It is 0 outside the box."""
    before, after = distances[..., :2], distances[..., 2:]
    ratios = torch.minimum(before, after) / torch.maximum(before, after).clamp(min=_LEAST_DISTANCE)
    return ratios.clamp(min=0).prod(-1).sqrt()


def _area(distances: Tensor) -> Tensor:
    return (distances[..., :2] + distances[..., 2:]).prod(-1)
