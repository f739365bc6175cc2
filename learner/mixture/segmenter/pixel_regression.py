"""Logistic regression on pixels: what their colour and contrast say of a class, beyond what the patches said.

Green marks a weed in any image, but it marks a car only in the image of a green car. So the weights are fitted twice,
on two halves of the images, and are kept only as far as each fit helps on the half that it has not seen.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.export.graphs.pixel_terms import BRIGHTNESS_CONTRAST_TERMS, HUE_CONTRAST_TERMS, HUE_TERMS, TERMS
from cil.learner.mixture.head.drawing import Canvas
from cil.learner.mixture.memory.replay import Draws
from cil.learner.mixture.segmenter.adam import cross_entropy, minimise
from cil.learner.mixture.segmenter.contest import Cells, Contest
from cil.learner.mixture.segmenter.gains import ramp

UPDATES, BATCH, RATE = 120, 96, 0.25
WEIGHT_DECAY = 1e-3
# Times as strong, against halos: plain ground is yellower than its surround beside a blue thing, and darker beside a
# bright one. Brightness gets less, because a shadow leaves only its contrast to go by.
CONTRAST_DECAY = dict.fromkeys(HUE_CONTRAST_TERMS, 300) | dict.fromkeys(BRIGHTNESS_CONTRAST_TERMS, 30)
FAINT_HUE = 0.7  # the standard deviation of a hue term at which its weight is halved
TRUST_RAMP = (0.03, 0.10)  # the shares of the held-out loss that a fit must save to be used at all, and in full
LEAD = 1.0  # log-odds. Where pixel weights keep its edges from swelling, a class may be drawn more readily
FULL_HARM, FULL_NOVELTY = 0.5, 0.25  # weights go if they add this share to the loss, on such a share of the class


class PixelWeights(NamedTuple):
    weight: Tensor  # [T, TERMS]
    bias: Tensor  # [T]

    def contest(self, cells: Cells, log_gain: Tensor | None = None) -> Contest:
        log_odds = cells.log_odds if log_gain is None else cells.log_odds + F.pad(log_gain, (1, 0))
        return Contest.of(log_odds, torch.cat([cells.other_evidence, Canvas.evidence(cells.terms, *self)], -1))

    def scaled(self, factor: Tensor) -> "PixelWeights":
        """Each class by its own `factor` [T]."""
        return PixelWeights(self.weight * factor[:, None], self.bias * factor)

    def towards(self, other: "PixelWeights", share: Tensor) -> "PixelWeights":
        """Each class moves by its own `share` [T] of the way."""
        return PixelWeights(self.weight.lerp(other.weight, share[:, None]), self.bias.lerp(other.bias, share))


def cross_fit(cells: Cells, draws: Draws) -> PixelWeights:
    """A class whose pixels teach nothing that holds in other images gets zeros."""
    classes = cells.log_odds.shape[2] - 1
    blank = PixelWeights(cells.terms.new_zeros(classes, cells.terms.shape[2]), cells.terms.new_zeros(classes))
    halves = [cells.where(cells.half == half) for half in (0, 1)]
    if not all(len(half.half) for half in halves):
        return blank
    first, second = (_fit(half, blank, draws) for half in halves)
    held_out = _loss_by_class(first, halves[1]) + _loss_by_class(second, halves[0])
    saved = 1 - held_out / _loss_by_class(blank, cells).clamp(min=1e-6)
    weight, bias = first.towards(second, torch.full_like(saved, 0.5))
    labelled = cells.truth.sum((0, 1))
    lead = LEAD * labelled[0] / labelled.sum().clamp(min=1e-6)  # classes that fill the image would take from each other
    return PixelWeights(weight, bias + lead).scaled(ramp(saved, TRUST_RAMP))


def extended(earlier: PixelWeights, today: PixelWeights, novelty: Tensor, cells: Cells) -> PixelWeights:
    """The weights of classes whose patches are today's by the share `novelty` [T].

    Where the earlier weights mislead on today's `cells`, the class has more looks than one set of weights can tell.
    """
    blank = PixelWeights(*map(torch.zeros_like, earlier))
    harm = _loss_by_class(earlier, cells) / _loss_by_class(blank, cells).clamp(min=1e-6) - 1
    distrust = (harm / FULL_HARM).clamp(0, 1) * (novelty / FULL_NOVELTY).clamp(max=1) * earlier.weight.any(1)
    return earlier.towards(today, novelty).scaled(1 - distrust)


def _fit(cells: Cells, blank: PixelWeights, draws: Draws) -> PixelWeights:
    weights = PixelWeights(*(tensor.clone() for tensor in blank))
    decay = WEIGHT_DECAY * BATCH * cells.truth[..., 1:].sum(1).mean(0)  # [T] in proportion to a class's pixels
    by_term = decay.new_tensor([CONTRAST_DECAY.get(term, 1) for term in range(TERMS)])
    picks = iter(draws.choices(torch.ones_like(cells.half), UPDATES, BATCH))

    def loss() -> Tensor:
        batch = cells.where(next(picks))
        return cross_entropy(weights.contest(batch).logits(), batch.truth) + decay @ weights.weight.square() @ by_term

    minimise(loss, weights, UPDATES, RATE)
    return _without_faint_hues(weights, cells)


def _without_faint_hues(weights: PixelWeights, cells: Cells) -> PixelWeights:
    """Grey scenes say nothing about hue, and a chance weight for it would decide the first red car."""
    variance, mean = torch.var_mean(cells.terms, (0, 1))
    is_hue = mean.new_tensor([term in HUE_TERMS for term in range(len(mean))])
    dropped = weights.weight * is_hue * FAINT_HUE**2 / (variance + FAINT_HUE**2)
    return PixelWeights(weights.weight - dropped, weights.bias + dropped @ mean)


def _loss_by_class(weights: PixelWeights, cells: Cells) -> Tensor:
    """[T] Each class's binary cross-entropy against all the others."""
    probs = weights.contest(cells).logits().softmax(-1)[..., 1:].clamp(1e-5, 1 - 1e-5)
    own = cells.truth[..., 1:]
    others = cells.truth.sum(-1, keepdim=True) - own
    return -(own * probs.log() + others * (-probs).log1p()).sum((0, 1))
