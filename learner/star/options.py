"""STAR's switches and its published schedules."""

from typing import Literal

from msgspec import Struct

from cil.learner.training.options import BatchSize, Precision, Share, Weight, Workers


class Options(Struct, frozen=True, kw_only=True):
    mbce: bool = True
    statistics: bool = True
    replay: bool = True
    proportional: bool = True
    repetition: bool = True
    adjustment: bool = True
    ocfm: bool = True
    sad: bool = True
    ocfm_region: Literal["old", "image"] = "old"
    sad_distance: Literal["nearest", "mean"] = "nearest"
    setting: Literal["overlapped", "disjoint"] = "overlapped"
    gamma: Weight = 4
    ocfm_weight: Weight = 5
    sad_weight: Weight = 0.05
    lr: Weight = 0.01  # of the new heads; the other rates are fixed shares of it
    backbone_lr: Weight = 0.1  # as a share of the ASPP's
    warmup: Share = 0
    batch: BatchSize = 24
    pretrained: bool = True
    precision: Precision = "auto"
    workers: Workers = -1


PRESETS = {"voc": Options(), "ade20k": Options(gamma=30, lr=0.025, warmup=0.2)}
EPOCHS = {"voc": 60, "ade20k": 100}


def rate_factor(iteration: int, iterations: int, warmup: float) -> float:
    done = iteration / iterations
    ramp = 0.001 + 0.999 * done / warmup if done < warmup else 1
    return float(ramp * (1 - done) ** 0.9)
