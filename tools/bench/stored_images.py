"""STAR-M's stored images. They exist here alone, because no model folder may hold or depend on kept images."""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from cil.export.graphs.graph import IMAGENET_MEAN, IMAGENET_STD
from cil.runtime.model.folder import Snapshot
from cil.runtime.vision.images import resize_image
from cil.tools.bench.protocol import ClassSchedule

if TYPE_CHECKING:
    import torch

STORED_IMAGES = 50
DETECTION_LOGIT = math.log(0.9 / 0.1)
Tags = dict[int, frozenset[int]]  # an index into the training split, and the labels it is known to show


def reselect(
    schedule: ClassSchedule, step: int, memory: Tags, model: Snapshot, where: "torch.device", rng: np.random.Generator
) -> Tags:
    """The memory for `step`, from the last memory and the last step's images. `model` is the last step's."""
    import torch

    from cil.learner.star.method import committed_network
    from cil.learner.training.weights import normalise

    samples, taught = schedule.splits.train.samples, frozenset(schedule.labels(step - 1))
    tags = dict(memory)
    for index in schedule.images(step - 1):
        tags[index] = tags.get(index, frozenset()) | taught.intersection(samples[index].labels)
    if step > 1:  # those images may show older classes, which their masks called background
        teacher = committed_network(model, where)
        for index in tags:
            image = torch.tensor(resize_image(samples[index].load()[0], model.manifest.settings.size), device=where)
            with torch.no_grad():
                best, heads = teacher(normalise(image[None], IMAGENET_MEAN, IMAGENET_STD)).max(1)
            tags[index] |= {schedule.order[head] for head in heads[best >= DETECTION_LOGIT].unique().tolist()}
    return choose_images(tags, schedule.order[: schedule.ends[step - 1]], STORED_IMAGES, rng)


def choose_images(tags: Tags, classes: Collection[int], most: int, rng: np.random.Generator) -> Tags:
    """Go round the shuffled classes, each taking one unused image that shows it."""
    shuffled = rng.permutation(sorted(tags)).tolist()
    queues = [[index for index in shuffled if label in tags[index]] for label in rng.permutation(sorted(classes))]
    chosen: dict[int, frozenset[int]] = {}
    while queues and len(chosen) < most:
        queue = [index for index in queues.pop(0) if index not in chosen]
        if queue:
            chosen[queue[0]] = tags[queue[0]]
            queues.append(queue)
    return chosen
