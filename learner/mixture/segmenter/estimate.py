"""How the old classes fare under a new head, estimated without their images."""

import torch
from torch import Tensor

from cil.learner.mixture.head.network import Head
from cil.learner.mixture.memory.replay import NOISE, Draws
from cil.learner.mixture.memory.statistics import Memory

# As shares of the variance around a prototype. A class has few prototypes, so each is a looser fit than background's.
BACKGROUND_GAP, CLASS_GAP = 0.1, 0.2
_SAMPLES, _NEIGHBOURS, _FEW_NEIGHBOURS = 4096, 16, 4
_FAINT_SHARE, _LEAST_ODDS = 0.4, 0.01


def surrounded(memory: Memory, means: Tensor, counts: Tensor | int) -> Tensor:
    """[R] Whether patches lie around each prototype, given the `means` [R, D] of the `counts` nearest to it."""
    # Few, plain images leave hardly any variance around their prototypes, and new images show more.
    variance = memory.covariance.trace().clamp(min=NOISE**2 * len(memory.mean))
    gap = torch.where(memory.prototypes.value > 0, CLASS_GAP, BACKGROUND_GAP)
    return (means - memory.prototypes.means).square().sum(1) < (gap + 1 / counts) * variance


def replay_scores(
    memory: Memory, draws: Draws, before: Head, after: Head, real: Tensor | None = None
) -> dict[int, tuple[float, float]]:
    """Each class's IoU on samples around the prototypes, with each head.

    Training defends replayed samples, so they can keep their class while its real patches lose it. Where the step's
    `real` patches [n, D] surround a prototype, they are the samples.
    """
    prototypes = memory.prototypes
    each = max(8, _SAMPLES // max(1, len(prototypes)))
    samples = draws.around(prototypes.means.repeat_interleave(each, 0))
    if real is not None and len(real) >= _NEIGHBOURS:
        nearest = real[torch.cdist(prototypes.means, real.float()).topk(_NEIGHBOURS, largest=False).indices]
        # A class under a patch in size has few patches in any step, and further neighbours would be background.
        for kept, applies in (_FEW_NEIGHBOURS, prototypes.count < prototypes.images), (_NEIGHBOURS, True):
            shown = surrounded(memory, nearest[:, :kept].float().mean(1), kept) & (prototypes.value > 0) & applies
            chosen = nearest[shown][:, torch.arange(each) % kept]
            samples.unflatten(0, (-1, each))[shown] = chosen.to(samples.dtype)
    truth, count = prototypes.value.repeat_interleave(each), prototypes.count.repeat_interleave(each)
    values = truth.unique()[:, None]
    own = truth == values  # [classes, samples]
    totals = own.float() @ count
    # No class outweighs the one that is judged, or a small one would score 0 beside background whatever happened to it.
    weight = count * (totals[:, None] / (totals @ own.float())).clamp(max=1)

    odds_before, odds_after = (_odds(head, samples, values) for head in (before, after))
    # A class smaller than a cell never wins a cell: it is found by its pixels. So it is held to its own usual odds.
    usual = odds_before.masked_fill(~own, torch.nan).cpu().nanmedian(1, keepdim=True).values.to(own.device)
    least = (usual * _FAINT_SHARE).clamp(_LEAST_ODDS, 1)

    def iou(found: Tensor) -> list[float]:
        return (100 * ((found & own) * weight).sum(1) / ((found | own) * weight).sum(1)).tolist()

    scores = zip(values[:, 0].tolist(), iou(odds_before > least), iou(odds_after > least), strict=True)
    return {value: (old, new) for value, old, new in scores if value}


def _odds(head: Head, samples: Tensor, values: Tensor) -> Tensor:
    """[classes, samples] The odds against background of each of `values` [classes, 1], where it is the best class."""
    scores = head(samples).logits.softmax(-1).mean(1) * head.classes.gain
    best, column = scores[:, 1:].max(1)
    return (values.new_tensor(head.values[1:])[column] == values) * best / scores[:, 0].clamp(min=1e-6)
