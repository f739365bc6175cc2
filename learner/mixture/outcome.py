"""What a step commits: the store's tensors, the graphs, and the answers to check those by."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cil.export.head import segmentation_head
from cil.export.pooling import LEAST_LENGTH, Pooling
from cil.export.upsampling import CELL, GREY, SIDE, Upsampling
from cil.learner.method import Outcome
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.clustering import merge_centres
from cil.learner.mixture.head import Head
from cil.learner.mixture.memory import Memory, tensor_bytes
from cil.learner.mixture.recipe import Recipe
from cil.learner.vit import whole_patches
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.images import resize_labels
from cil.runtime.manifest import Manifest, Settings

AXES_A_CLASS, SMALL_MODEL = 4, 20  # few classes need few axes, which holds 20 of them under 100 KiB
FEW_IMAGES, MOST_BOOST = 10, 3
_CPU = torch.device("cpu")


def segmentation_outcome(
    manifest: Manifest, backbone: Backbone, memory: Memory, head: Head, budget: int | None
) -> Outcome:
    settings = manifest.settings
    recipe, weights = Recipe.of(settings), head.to_arrays()
    weights["boost"] = _boosts(manifest, head.values)
    pooling, upsampling = recipe.pooling, recipe.upsampling(settings.size)
    mean, unit, exact = memory.mean.cpu(), memory.unit.cpu(), Head.from_arrays(weights, _CPU)

    def labels_of(image: Tensor, raw: Tensor) -> Array:
        features = (raw - mean) / unit
        votes = _pooled(exact(features).softmax(-1), features, pooling) * exact.gain * torch.tensor(weights["boost"])
        best = _best_of_each_pixel(votes, whole_patches(image[None].float())[0], upsampling)
        return resize_labels(weights["values"][best.numpy()], settings.size)

    def reference(images: Pixels) -> Labels:
        return np.stack(list(map(labels_of, torch.tensor(images), backbone.reference_features(images))))

    graph = segmentation_head(weights, mean.numpy(), unit.numpy(), settings.size, pooling, upsampling)
    return Outcome(
        stored_tensors(memory, settings, budget),
        {**backbone.new_objects(), "head": graph},
        reference,
        features=backbone.checked_features,
    )


def stored_tensors(memory: Memory, settings: Settings, budget: int | None) -> dict[str, Array]:
    """Under a budget, centres and covariance axes give way in the same proportion, down to one centre a class."""
    recipe, width = Recipe.of(settings), len(memory.mean)
    memory = merge_centres(memory, recipe.centres, recipe.background_centres)
    rows, fewest = len(memory.rows), len(memory.rows.value.unique())
    rank = full_rank = min(recipe.rank, width, AXES_A_CLASS * max(fewest, SMALL_MODEL))
    if budget is not None and tensor_bytes(rows, rank, width) > budget:
        while tensor_bytes(rows, rank, width) > budget and (rows > fewest or rank):
            if rows > fewest and rows * full_rank >= rank * len(memory.rows):
                rows -= 1
            else:
                rank -= 1
        memory = merge_centres(memory, recipe.centres, recipe.background_centres, rows)
    return memory.to_tensors(rank)


def _boosts(manifest: Manifest, values: Sequence[int]) -> Array:
    """The head is too narrow about a class that it saw in few images. The boost fades as the class gains images."""
    boosts = {record.value: min(1 + FEW_IMAGES / (1 + record.images), MOST_BOOST) for record in manifest.classes}
    return np.array([boosts.get(value, 1) for value in values], np.float16)


def _pooled(votes: Tensor, features: Tensor, pooling: Pooling) -> Tensor:
    """`votes` [patches, cells, C] and `features` [patches, D]: what export/pooling.py does in the graph."""
    directions = features / (features.norm(dim=1, keepdim=True) + LEAST_LENGTH)
    weights = (directions @ directions.T / pooling.temperature).softmax(-1)
    return votes.lerp((weights @ votes.mean(1))[:, None], pooling.share)


def _best_of_each_pixel(votes: Tensor, image: Tensor, upsampling: Upsampling) -> Tensor:
    """`votes` [patches, SIDE², C] and `image` [H, W, 3] to [H, W]: what export/upsampling.py does in the graph."""
    across, down = upsampling.grid_wh
    votes = votes.view(down // SIDE, across // SIDE, SIDE, SIDE, -1).transpose(1, 2).flatten(0, 3)  # [cells, C]
    pixels = ((image - GREY) / upsampling.colour_reach).reshape(down, CELL, across, CELL, 3)
    pixels = pixels.transpose(1, 2).reshape(down * across, CELL**2, 3)
    around = torch.tensor(upsampling.neighbours()).long()
    apart = (pixels[:, :, None] - pixels.mean(1)[around][:, None]).square().sum(-1)  # [cells, CELL², 9]
    best = ((torch.tensor(upsampling.nearness()) - apart / 2).softmax(-1) @ votes[around]).argmax(-1)
    return best.view(down, across, CELL, CELL).transpose(1, 2).reshape(down * CELL, across * CELL)
