"""From the head's outputs to a mask, in torch: the twin of export/graphs/head.py, pooling.py and upsampling.py."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.pixel_terms import MAX_EVIDENCE, MAX_RIVAL_EVIDENCE
from cil.export.graphs.pooling import LEAST_LENGTH, LEAST_SCORE, PEAK_WINDOW
from cil.export.graphs.upsampling import CELL, GREY, SIDE, Upsampling
from cil.export.graphs.vit import PATCH
from cil.learner.backbones.vit import whole_patches
from cil.learner.mixture.head.network import ClassWeights, Forward
from cil.learner.mixture.head.pixel_terms import pixel_terms
from cil.learner.mixture.recipe import Recipe
from cil.runtime.model.manifest import Manifest, Settings

FEW_IMAGES, MOST_BOOST = 10, 3


def boosts(manifest: Manifest, values: tuple[int, ...]) -> list[float]:
    """The head is too narrow about a class that it saw in few images. The boost fades as the class gains images."""
    by_value = {record.value: min(1 + FEW_IMAGES / (1 + record.images), MOST_BOOST) for record in manifest.classes}
    return [by_value.get(value, 1) for value in values]


@dataclass(frozen=True)
class Canvas:
    """Cells are in rows here, and pixels are grouped by cell: [cells, CELL², ...]."""

    pooling_temperature: float
    upsampling: Upsampling
    device: torch.device

    @classmethod
    def of(cls, settings: Settings, device: torch.device) -> "Canvas":
        recipe = Recipe.of(settings)
        return cls(recipe.pooling_temperature, recipe.upsampling(settings.size), device)

    def labels(self, outputs: Forward, image: Tensor, boost: Tensor, sensitivity: Tensor) -> Tensor:
        """The column of each pixel's class, [H, W] at a whole number of patches."""
        classes, planes = outputs.head.classes, self.planes(image)
        scores = self.cell_scores(outputs, boost) * classes.gain * sensitivity
        scores = self.upsampled(scores, planes)
        odds = self.evidence(self.terms(planes), classes.pixel_weight[1:], classes.pixel_bias[1:]).exp()
        beats_background = scores[..., 1:] * odds > scores[..., :1]
        contenders = scores[..., 1:] * odds.clamp(max=math.exp(MAX_RIVAL_EVIDENCE)) * beats_background
        best = beats_background.any(-1) * (1 + contenders.argmax(-1))
        across, down = self.upsampling.grid_wh
        return best.view(down, across, CELL, CELL).transpose(1, 2).reshape(down * CELL, across * CELL)

    def similarity(self, features: Tensor) -> Tensor:
        """[patches, D] to [patches, patches]: how much of each patch's pooled score comes from each other one."""
        directions = features / (features.norm(dim=1, keepdim=True) + LEAST_LENGTH)
        return (directions @ directions.T / self.pooling_temperature).softmax(-1)

    def cell_scores(self, outputs: Forward, boost: Tensor) -> Tensor:
        """[cells, C], before the gains."""
        probs, (across, down) = outputs.logits.softmax(-1), self.upsampling.grid_wh
        pooled = (self.similarity(outputs.features) @ probs.mean(1))[:, None]
        scores = probs.lerp(pooled, outputs.head.classes.pooled_share)
        scores[..., 0] = (1 - scores[..., 1:].sum(-1)).clamp(min=LEAST_SCORE)
        scores = (
            scores.reshape(down // SIDE, across // SIDE, SIDE, SIDE, -1).transpose(1, 2).reshape(1, down, across, -1)
        )
        peaks = F.max_pool2d(scores.permute(0, 3, 1, 2), PEAK_WINDOW, 1, PEAK_WINDOW // 2).permute(0, 2, 3, 1)
        wanted = 2 / peaks.clamp(min=LEAST_SCORE) - 1
        return (scores * wanted.clamp(boost * outputs.head.classes.even_boost, boost)).flatten(0, 2)

    def planes(self, image: Tensor) -> Tensor:
        """UINT8 [H, W, 3] to float [3, H, W] at a whole number of patches."""
        return whole_patches(image.to(self.device)[None].float())[0].permute(2, 0, 1)

    def by_cell(self, planes: Tensor, cells: Tensor | None = None) -> Tensor:
        """[channels, H, W] to [cells, CELL², channels], for all cells or those given."""
        across, down = self.upsampling.grid_wh
        pixels = planes.unflatten(2, (across, CELL)).unflatten(1, (down, CELL)).permute(1, 3, 2, 4, 0)
        return (pixels.flatten(0, 1) if cells is None else pixels[cells // across, cells % across]).flatten(1, 2)

    def terms(self, planes: Tensor, cells: Tensor | None = None) -> Tensor:
        return self.by_cell(pixel_terms(planes), cells)

    def upsampled(self, scores: Tensor, planes: Tensor, cells: Tensor | None = None) -> Tensor:
        """`scores` [all cells, C] to [cells, CELL², C]."""
        planes = (planes - GREY) / self.upsampling.colour_sigma
        around = self._neighbours if cells is None else self._neighbours[cells]
        colours = F.avg_pool2d(planes, CELL).flatten(1).T[around]  # [cells, 9, 3]
        closeness = self.by_cell(planes, cells) @ colours.mT - colours.square().sum(-1)[:, None] / 2
        return (closeness + self._nearness).softmax(-1) @ scores[around]

    @staticmethod
    def evidence(terms: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """`terms` [cells, CELL², TERMS] to log-odds [cells, CELL², classes]."""
        return F.linear(terms, weight, bias).clamp(-MAX_EVIDENCE, MAX_EVIDENCE)

    def strongest_evidence(self, image: Tensor, classes: ClassWeights, boost: Tensor) -> Tensor:
        """[patches, C] The most log-odds that drawing adds to a class in any pixel of a patch, and at least 0."""
        terms = pixel_terms(self.planes(image)).permute(1, 2, 0)
        evidence = self.evidence(terms, classes.pixel_weight, classes.pixel_bias).permute(2, 0, 1)
        strongest = F.max_pool2d(evidence, PATCH).flatten(1).T
        return (strongest + (classes.gain * boost).log()).clamp(min=0)

    @cached_property
    def _neighbours(self) -> Tensor:
        return torch.tensor(self.upsampling.neighbours(), device=self.device).long()

    @cached_property
    def _nearness(self) -> Tensor:
        return torch.tensor(self.upsampling.nearness(), device=self.device)
