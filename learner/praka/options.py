"""PRAKA's switches and its published schedules."""

import math
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from cil.export.graphs.graph import IMAGENET_MEAN, IMAGENET_STD
from cil.learner.training import augment
from cil.learner.training.batches import Augment
from cil.learner.training.options import BatchSize, Precision, Share, Weight, Workers

PUBLISHED_BATCH = 128
PUBLISHED_EPOCHS = 100
PUBLISHED_THRESHOLD = 0.6


class Options(Struct, frozen=True, kw_only=True):
    rotation: bool = True
    replay: Literal["reminiscence", "gaussian", "oversample", "off"] = "reminiscence"
    threshold: Share = PUBLISHED_THRESHOLD
    extrapolation: bool = True
    aggregation: bool = True
    logit_distillation: bool = True
    feature_distillation: bool = True
    replay_weight: Weight = 15
    feature_weight: Weight = 15  # at PUBLISHED_BATCH
    lr: Weight = 0.001
    schedule: Literal["cosine", "step"] = "cosine"
    batch: BatchSize = PUBLISHED_BATCH
    pretrained: bool = False
    precision: Precision = "auto"
    workers: Workers = -1

    @property
    def trains_plain_head(self) -> bool:
        return self.aggregation or not self.rotation


@dataclass(frozen=True)
class Preset:
    side: int
    augment: Augment
    options: Options
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    large_stem: bool = False
    keep_last_batch: bool = False
    first_epochs: int = PUBLISHED_EPOCHS


PRESETS = {
    "cifar100": Preset(
        32,
        augment.shift_and_brighten,
        Options(),
        mean=(0.5071, 0.4867, 0.4408),
        std=(0.2675, 0.2565, 0.2761),
        keep_last_batch=True,
    ),
    "tinyimagenet": Preset(64, augment.flip, Options()),
    "imagenet": Preset(224, augment.crop_object, Options(extrapolation=False), large_stem=True, first_epochs=160),
}


def rate_factor(iteration: int, per_epoch: int, epochs: int, schedule: str, *, published_length: bool) -> float:
    epoch = iteration // per_epoch
    if schedule == "step":  # PASS: a tenth after epochs 45 and 90 of 101
        return float(0.1 ** (epoch * 101 // (45 * epochs)))
    # The published wave has a period of 64 epochs. A run of another length could end on a crest, so it falls once.
    phase = (epoch + 1) / 32 if published_length else iteration / (per_epoch * epochs)
    return (1 + math.cos(math.pi * phase)) / 2
