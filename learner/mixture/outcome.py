"""What a step commits: the store's tensors, the graphs, and the answers to check those by."""

import numpy as np
import torch
from torch import Tensor

from cil.export.graphs.head import segmentation_head
from cil.learner.method import Outcome
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.head.drawing import Canvas, boosts
from cil.learner.mixture.head.network import Head
from cil.learner.mixture.memory.clustering import merge_prototypes
from cil.learner.mixture.memory.statistics import Memory, tensor_bytes
from cil.learner.mixture.recipe import Recipe
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.model.manifest import Manifest, Settings
from cil.runtime.vision.images import resize_labels

AXES_A_CLASS, SMALL_MODEL = 4, 20  # few classes need few axes, which holds 20 of them under 100 KiB
_CPU = torch.device("cpu")


def segmentation_outcome(manifest: Manifest, backbone: Backbone, tensors: dict[str, Array], head: Head) -> Outcome:
    settings, weights = manifest.settings, head.to_arrays()
    notches = {record.value: record.sensitivity for record in manifest.classes}
    weights["boost"] = np.array(boosts(manifest, head.values), np.float16)
    weights["sensitivity"] = np.array([2.0 ** notches.get(value, 0) for value in head.values], np.float16)
    canvas, exact = Canvas.of(settings, _CPU), Head.from_arrays(weights, _CPU)
    mean, std = (tensors[name].astype(np.float32) for name in ("shared/mean", "shared/unit"))
    boost, sensitivity = (torch.tensor(weights[name]).float() for name in ("boost", "sensitivity"))

    def labels_of(image: Tensor, features: Tensor) -> Array:
        if len(head.values) == 1:
            return np.zeros(settings.size[::-1], np.int32)
        outputs = exact((features - torch.from_numpy(mean)) / torch.from_numpy(std))
        return resize_labels(
            weights["values"][canvas.labels(outputs, image, boost, sensitivity).numpy()], settings.size
        )

    def reference(images: Pixels) -> Labels:
        return np.stack(list(map(labels_of, torch.tensor(images), backbone.reference_features(images))))

    graph = segmentation_head(weights, mean, std, settings.size, canvas.pooling_temperature, canvas.upsampling)
    return Outcome(
        tensors,
        {**backbone.new_objects(), "head": graph},
        reference,
        features=backbone.checked_features,
        boxed=frozenset(value for value, boxed in zip(head.values, head.classes.boxed.tolist(), strict=True) if boxed),
    )


def stored_tensors(memory: Memory, settings: Settings, budget: int | None) -> dict[str, Array]:
    """Under a budget, prototypes and covariance axes give way in the same proportion, down to one prototype a class."""
    recipe, width = Recipe.of(settings), len(memory.mean)
    memory = merge_prototypes(memory, recipe.prototypes, recipe.background_prototypes)
    kept, fewest = len(memory.prototypes), len(memory.prototypes.value.unique())
    rank = full_rank = min(recipe.rank, width, AXES_A_CLASS * max(fewest, SMALL_MODEL))
    if budget is not None and tensor_bytes(kept, rank, width) > budget:
        while tensor_bytes(kept, rank, width) > budget and (kept > fewest or rank):
            if kept > fewest and kept * full_rank >= rank * len(memory.prototypes):
                kept -= 1
            else:
                rank -= 1
        memory = merge_prototypes(memory, recipe.prototypes, recipe.background_prototypes, kept)
    return memory.to_tensors(rank)
