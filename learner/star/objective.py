"""The losses of one batch."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from cil.export.graphs.graph import IMAGENET_MEAN, IMAGENET_STD
from cil.learner.data.dataset import IGNORE
from cil.learner.device import Device
from cil.learner.star import losses
from cil.learner.star.counts import Plan, pseudo_labels
from cil.learner.star.network import DeepLabV3, upsample
from cil.learner.star.options import Options
from cil.learner.star.statistics import Statistics, at_cells, draw
from cil.learner.training.weights import normalise

MOST_REPLAYS = 2**18  # a batch. Beyond this a random subset is drawn, and weighs as much as all would


def extract(network: DeepLabV3, images: Tensor, device: Device) -> Tensor:
    """Only the convolutions run in reduced precision: heads and losses take fp32."""
    with device.autocast():
        return network.features(normalise(images, IMAGENET_MEAN, IMAGENET_STD)).float()


@torch.no_grad()
def consult(teacher: DeepLabV3, images: Tensor, masks: Tensor, device: Device) -> tuple[Tensor, Tensor]:
    """The teacher's features and pseudo-labels."""
    features = extract(teacher, images, device)
    return features, pseudo_labels(upsample(teacher.logits(features), masks), masks)


@dataclass(frozen=True)
class Past:
    teacher: DeepLabV3
    statistics: Statistics
    heads: Tensor  # the head of each row of `statistics`, counted from 1
    plan: Plan

    # These are worked out once, because each makes the host wait for a GPU.
    @cached_property
    def replays_a_batch(self) -> int:
        return int(self.plan.replays.sum())

    @cached_property
    def replayed_rows(self) -> Tensor:
        return torch.repeat_interleave(self.plan.replays)


@dataclass(frozen=True)
class Objective:
    network: DeepLabV3
    new: int
    past: Past | None
    options: Options
    device: Device
    processes: int = 1

    def __call__(self, images: Tensor, masks: Tensor) -> dict[str, Tensor]:
        options, past = self.options, self.past
        features = extract(self.network, images, self.device)
        logits, targets = self.network.logits(features), losses.class_masks(masks, self.new)
        if options.mbce:
            name, real = "mbce", losses.binary_loss(upsample(logits[:, -self.new :], masks), targets, options.gamma)
        else:
            heads = torch.where((masks > 0) & (masks != IGNORE), masks + logits.shape[1] - self.new, masks)
            name, real = "softmax", losses.softmax_loss(upsample(logits, masks), heads)
        if past is None:
            return {name: real}
        terms, clean = {}, torch.zeros_like(features[:, 0], dtype=torch.bool)
        if options.ocfm or past.plan.repetition:
            before, pseudo = consult(past.teacher, images, masks, self.device)
            clean = at_cells(pseudo, features) == 0
            if options.ocfm:
                old = (pseudo > 0) & (pseudo != IGNORE)
                region = old if options.ocfm_region == "old" else torch.ones_like(old)
                terms["ocfm"] = options.ocfm_weight * losses.feature_maintaining_loss(features, before, region)
        if options.sad and len(past.heads):
            prototypes, nearest = past.statistics.centre, options.sad_distance == "nearest"
            terms["sad"] = options.sad_weight * losses.discriminative_loss(
                features, targets, prototypes, nearest=nearest
            )
        cells = clean.numel()
        replay_share = past.replays_a_batch / (cells * self.processes)
        background_share = past.plan.repetition * clean.sum() / cells
        background = self._background_loss(logits, clean)
        return {name: losses.mix(real, self._replay_loss(past), replay_share, background, background_share), **terms}

    def _replay_loss(self, past: Past) -> Tensor:
        if past.replays_a_batch > MOST_REPLAYS:
            rows = torch.multinomial(past.plan.replays.float(), MOST_REPLAYS, replacement=True)
        else:
            rows = past.replayed_rows
        logits = self.network.logits(draw(past.statistics, rows, spread=self.options.statistics))
        if self.options.mbce:
            return losses.negative_loss(logits[:, -self.new :])
        return losses.softmax_loss(logits, past.heads[rows])

    def _background_loss(self, logits: Tensor, clean: Tensor) -> Tensor:
        if self.options.mbce:
            return losses.negative_loss(logits[:, -self.new :].movedim(1, -1).flatten(0, 2), clean.flatten())
        return losses.softmax_loss(logits, torch.where(clean, 0, IGNORE))
