"""Logistic regression on pixels: what their colour and contrast say of a class, beyond what the patches said.

Green marks a weed in any image, but it marks a car only in the image of a green car. So the weights are fitted twice,
on two halves of the images, and are kept only as far as each fit helps on the half that it has not seen.
"""

from itertools import product
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.learner.mixture.adam import cross_entropy, minimise
from cil.learner.mixture.drawing import Canvas
from cil.learner.mixture.replay import Draws

UPDATES, BATCH, RATE = 120, 96, 0.06
WEIGHT_DECAY = 1e-3
HIDDEN_RATE = 0.1  # the weights that depend on the patch move this much more slowly than those that do not
SCALES = (0.5, 1.0)
HIDDEN_SCALES = (0.0, 0.5, 1.0)
HIDDEN_COST = 0.05  # the share of the loss that patch-dependent weights must save, since they overfit most
TRUST_RAMP = (0.05, 0.15)  # the shares of the held-out loss that a fit must save to be used at all, and in full


class Cells(NamedTuple):
    """Sampled cells with their pixels. T is the number of trained classes."""

    log_odds: Tensor  # [n, CELL², T] of each against all other classes, before its own pixel terms and gain
    terms: Tensor  # [n, CELL², TERMS]
    hidden: Tensor  # [n, hidden]
    truth: Tensor  # [n, CELL², 1 + T] one-hot, times how many cells this one stands for. The first is any other class
    half: Tensor  # [n] 0 or 1
    is_zoomed: Tensor  # [n]

    def where(self, chosen: Tensor) -> "Cells":
        return Cells(*(column[chosen] for column in self))


class PixelWeights(NamedTuple):
    weight: Tensor  # [T, TERMS, hidden]
    bias: Tensor  # [T, TERMS]
    log_gain: Tensor  # [T]

    def logits(self, cells: Cells) -> Tensor:
        """[n, CELL², 1 + T]"""
        evidence = Canvas.evidence(cells.terms, cells.hidden, self.weight, self.bias)
        return F.pad(cells.log_odds + self.log_gain + evidence, (1, 0))

    def towards(self, other: "PixelWeights", share: Tensor) -> "PixelWeights":
        """Each class moves by its own `share` [T] of the way."""
        shares = share[:, None, None], share[:, None], share
        return PixelWeights(*map(torch.lerp, self, other, shares))

    def scaled(self, scale: Tensor, hidden_scale: Tensor) -> "PixelWeights":
        weight = self.weight * (scale * hidden_scale)[:, None, None]
        return PixelWeights(weight, self.bias * scale[:, None], self.log_gain * scale)


def cross_fit(cells: Cells, blank: PixelWeights, draws: Draws) -> PixelWeights:
    """`blank` is all 0, and is what a class gets whose pixels teach nothing that holds in other images."""
    halves = [cells.where(cells.half == half) for half in (0, 1)]
    if not all(len(half.half) for half in halves):
        return blank
    fits = [_fit(half, blank, draws) for half in halves]

    def held_out_loss(scale: float, hidden_scale: float) -> Tensor:
        scales = [torch.full_like(blank.log_gain, value) for value in (scale, hidden_scale)]
        first, second = (fit.scaled(*scales) for fit in fits)
        loss = _loss_by_class(first, halves[1]) + _loss_by_class(second, halves[0])
        return loss * (1 + HIDDEN_COST * hidden_scale)

    candidates = list(product(SCALES, HIDDEN_SCALES))
    least, best = torch.stack([held_out_loss(*candidate) for candidate in candidates]).min(0)
    saved = 1 - least / _loss_by_class(blank, cells).clamp(min=1e-6)
    low, high = TRUST_RAMP
    scale, hidden_scale = least.new_tensor(candidates)[best].T
    trust = ((saved - low) / (high - low)).clamp(0, 1)
    return fits[0].towards(fits[1], torch.full_like(trust, 0.5)).scaled(scale * trust, hidden_scale)


def _fit(cells: Cells, blank: PixelWeights, draws: Draws) -> PixelWeights:
    slow, bias, log_gain = (tensor.clone() for tensor in blank)
    decay = WEIGHT_DECAY * BATCH * cells.truth[..., 1:].sum(1).mean(0)  # [T] in proportion to a class's pixels
    picks = iter(draws.choices(torch.ones_like(cells.hidden[:, 0]), UPDATES, BATCH))

    def loss() -> Tensor:
        batch, size = cells.where(next(picks)), slow.square().sum((1, 2)) + bias.square().sum(1)
        return cross_entropy(PixelWeights(HIDDEN_RATE * slow, bias, log_gain).logits(batch), batch.truth) + decay @ size

    minimise(loss, [slow, bias, log_gain], UPDATES, RATE)
    return PixelWeights(HIDDEN_RATE * slow, bias, log_gain)


def _loss_by_class(weights: PixelWeights, cells: Cells) -> Tensor:
    """[T] Each class's binary cross-entropy against all the others."""
    probs, own = weights.logits(cells).softmax(-1)[..., 1:].clamp(1e-5, 1 - 1e-5), cells.truth[..., 1:]
    others = cells.truth.sum(-1, keepdim=True) - own
    return -(own * probs.log() + others * (-probs).log1p()).sum((0, 1))
