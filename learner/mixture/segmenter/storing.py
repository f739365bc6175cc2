"""A segmenter's knowledge as a step commits it, and as the next one reads it."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.graph import stored_weights
from cil.export.graphs.head import HeadWeights, segmentation_head
from cil.export.graphs.vit import patched_size
from cil.learner.method import Outcome
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.head.head import Head, sensitivity_shifts
from cil.learner.mixture.head.rows import Picture
from cil.learner.mixture.memory.curvature import curvature_bytes, curvature_tensors, stored_curvatures
from cil.learner.mixture.memory.statistics import Memory, tensor_bytes
from cil.learner.mixture.outcome import stored_tensors
from cil.learner.mixture.recipe import Recipe
from cil.learner.mixture.segmenter.knowledge import Knowledge, Lesson
from cil.learner.mixture.segmenter.lessons import replay_weight, replayed
from cil.learner.mixture.segmenter.migration import migrated
from cil.learner.mixture.tuning import Tuning
from cil.runtime.arrays import Array, Labels, Pixels
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import Manifest, Settings
from cil.runtime.vision.images import resize_labels

_HEADER_BYTES = 400  # of the curvature's lines in the store's header


def stored_knowledge(model: Snapshot, tuning: Tuning, generator: torch.Generator) -> Knowledge:
    arrays, memory = stored_weights(model.read("head")), Memory.from_tensors(model.tensors, generator.device)
    if "hidden_weight" in arrays:
        known = migrated(arrays, memory, Recipe.of(model.manifest.settings), tuning, generator)
    else:
        known = Knowledge(
            Head.stored(arrays, len(memory.mean), generator.device), memory, stored_curvatures(model.tensors)
        )
    if not (unheld := [value for value in known.head.values if value not in known.curvatures]):
        return known
    # After a migration, or where a budget left no room for it, replay stands in for the pixels.
    drawn = replayed(known.memory, tuning, generator)
    weight = replay_weight(known.memory, drawn, 1, 0, tuning)
    return known.bent_by(
        unheld, Lesson(drawn.rows, drawn.rows.new_zeros(len(weight), len(unheld)), weight), tuning, generator
    )


def knowledge_tensors(known: Knowledge, settings: Settings, budget: int | None, tuning: Tuning) -> dict[str, Array]:
    """Under a budget, the curvature gets what the prototypes leave, or else half, and goes if that is too little."""
    rank, width, classes = tuning.curvature_axes, len(known.memory.mean), len(known.curvatures)
    if budget is not None:
        recipe = Recipe.of(settings)
        most = tensor_bytes(classes * recipe.prototypes + recipe.background_prototypes, recipe.rank, width)
        room = min(max(budget - most, budget // 2), budget - tensor_bytes(classes + 1, 0, width)) - _HEADER_BYTES
        while rank >= 0 and curvature_bytes(classes, rank, width + 1) > room:
            rank -= 1
        budget -= (curvature_bytes(classes, rank, width + 1) + _HEADER_BYTES) * (rank >= 0)
    return stored_tensors(known.memory, settings, budget) | curvature_tensors(
        known.curvatures if rank >= 0 else {}, rank
    )


def segmentation_outcome(manifest: Manifest, backbone: Backbone, tensors: dict[str, Array], head: Head) -> Outcome:
    settings, recipe, weights = manifest.settings, Recipe.of(manifest.settings), head.weights.cpu()
    on_cpu = replace(head, weights=weights)
    shift_of = sensitivity_shifts(manifest)
    shifts = np.array([shift_of[value] for value in head.values], np.float32)
    boxes = {value: head.boxes[value].to_arrays() for value in sorted(head.boxes)}

    def labels_of(image: Tensor, features: Tensor) -> Array:
        best = np.zeros(patched_size(settings.size)[::-1], np.int64)
        if head.values:
            logits = on_cpu.logits_in(Picture(image, features, settings)) + torch.from_numpy(shifts)
            best = F.pad(logits, (1, 0)).argmax(1).view(best.shape).numpy()
        return resize_labels(np.array((0, *head.values), np.int32)[best], settings.size)

    def reference(images: Pixels) -> Labels:
        return np.stack(list(map(labels_of, torch.tensor(images), backbone.reference_features(images))))

    stored = HeadWeights(head.values, weights.numpy(), shifts, boxes, [old.arrays for old in head.inherited])
    graph = segmentation_head(stored, sum(recipe.channels), settings.size, recipe.upsampling(settings.size))
    objects = {**backbone.new_objects(), "head": graph}
    return Outcome(tensors, objects, reference, features=backbone.checked_features, boxed=frozenset(boxes))
