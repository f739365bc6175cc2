"""A pixel's row, on which a class's logit is linear. Its twin in the graph is export/graphs/head.py."""

from functools import cache, cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.pixel_terms import TERMS
from cil.export.graphs.pooling import LEAST_LENGTH, LIKENESS_CHANNELS, TEMPERATURE
from cil.export.graphs.upsampling import CELL, LEAST_LIKENESS, SIDE, Upsampling
from cil.learner.backbones.vit import whole_patches
from cil.learner.mixture.head.pixel_terms import pixel_terms
from cil.learner.mixture.recipe import Recipe
from cil.runtime.arrays import Array
from cil.runtime.model.manifest import Settings


class Picture:
    """An image at the model's size with its features. Pixels are flat indices, at a whole number of patches."""

    def __init__(self, image: Tensor, features: Tensor, settings: Settings) -> None:
        recipe = Recipe.of(settings)
        self._upsampling, self._last_channels = recipe.upsampling(settings.size), recipe.channels[-1]
        self._planes = whole_patches(image.to(features.device)[None].float())[0].permute(2, 0, 1).contiguous()
        self.image, self.features, self.settings = image, features, settings

    def rows(self, pixels: Tensor) -> Tensor:
        """[n, features + pooled channels + TERMS]"""
        return torch.cat([self._spread(self._patch_rows, pixels), pixel_terms(self._planes, pixels)], 1)

    def relit_terms(self, pixels: Tensor, gains: Tensor) -> Tensor:
        """[n, TERMS] with the colours multiplied by `gains` [3]."""
        return pixel_terms((self._planes * gains[:, None, None]).clamp(max=255), pixels)

    def logits(self, weights: Tensor) -> Tensor:
        """[all pixels, C] for `weights` [C, row + 1]."""
        pixels = torch.arange(self._planes[0].numel(), device=weights.device)
        patch_weights, term_weights, bias = weights.split([self._patch_rows.shape[1], TERMS, 1], 1)
        logits = self._spread(self._patch_rows @ patch_weights.T + bias.T, pixels)
        return logits.addmm_(pixel_terms(self._planes, pixels), term_weights.T)

    @cached_property
    def _patch_rows(self) -> Tensor:
        compared = self.features[:, -LIKENESS_CHANNELS:]
        directions = compared / (compared.norm(dim=1, keepdim=True) + LEAST_LENGTH)
        pooled = (directions @ (directions.T / TEMPERATURE)).softmax(1) @ self.features[:, -self._last_channels :]
        return torch.cat([self.features, pooled], 1)

    def _spread(self, patches: Tensor, pixels: Tensor) -> Tensor:
        """[patches, k] to [n, k]"""
        across, down = self._upsampling.grid_wh
        planes = patches.view(1, down // SIDE, across // SIDE, -1).permute(0, 3, 1, 2)
        cells = F.interpolate(planes, scale_factor=SIDE, mode="bilinear").permute(0, 2, 3, 1).reshape(down * across, -1)
        neighbours, nearness = (torch.tensor(table, device=pixels.device) for table in _tables(self._upsampling))
        y, x = pixels // (across * CELL), pixels % (across * CELL)
        around = neighbours.long()[y // CELL * across + x // CELL]  # [n, 9]
        colours = self._planes / self._upsampling.colour_sigma
        gaps = F.avg_pool2d(colours, CELL).flatten(1)[:, around] - colours.flatten(1)[:, pixels, None]
        likeness = (gaps.square_().sum(0) / -2).clamp_(min=LEAST_LIKENESS)
        weights = likeness.add_(nearness[y % CELL * CELL + x % CELL]).exp_()
        return F.embedding_bag(
            around, cells.contiguous(), per_sample_weights=weights / weights.sum(1, keepdim=True), mode="sum"
        )


@cache
def _tables(upsampling: Upsampling) -> tuple[Array, Array]:
    return upsampling.neighbours(), upsampling.nearness()
