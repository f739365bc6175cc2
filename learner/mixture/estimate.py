"""How the old classes fare under a new head, estimated without their images."""

import torch
from torch import Tensor

from cil.learner.mixture.head import Head
from cil.learner.mixture.memory import Memory
from cil.learner.mixture.replay import NOISE, Draws

GAP = 0.1  # as a share of the variance around a centre
_SAMPLES, _NEIGHBOURS = 4096, 16


def surrounded(memory: Memory, means: Tensor, counts: Tensor | int) -> Tensor:
    """[R] Whether patches lie around each centre, given the `means` [R, D] of the `counts` nearest to it."""
    # Few, plain images leave hardly any variance around their centres, and new images show more.
    variance = memory.covariance.trace().clamp(min=NOISE**2 * len(memory.mean))
    return (means - memory.rows.centre).square().sum(1) < (GAP + 1 / counts) * variance


def replay_scores(
    memory: Memory, draws: Draws, before: Head, after: Head, real: Tensor | None = None
) -> dict[int, tuple[float, float]]:
    """Each class's IoU on samples around the centres, with each head.

    Training defends replayed samples, so they can keep their class while its real patches lose it. Where the step's
    `real` patches [n, D] surround a centre, they are the samples.
    """
    rows = memory.rows
    each = max(8, _SAMPLES // max(1, len(rows)))
    samples = draws.around(rows.centre.repeat_interleave(each, 0))
    if real is not None and len(real) >= _NEIGHBOURS:
        neighbours = real[torch.cdist(rows.centre, real.float()).topk(_NEIGHBOURS, largest=False).indices]
        shown = surrounded(memory, neighbours.float().mean(1), _NEIGHBOURS) & (rows.value > 0)
        chosen = neighbours[shown][:, torch.arange(each) % _NEIGHBOURS]
        samples.unflatten(0, (-1, each))[shown] = chosen.to(samples.dtype)
    truth, count = rows.value.repeat_interleave(each), rows.count.repeat_interleave(each)
    values = truth.unique()[:, None]
    own = truth == values  # [classes, samples]
    totals = own.float() @ count
    # No class outweighs the one that is judged, or a small one would score 0 beside background whatever happened to it.
    weight = count * (totals[:, None] / (totals @ own.float())).clamp(max=1)

    def iou(head: Head) -> list[float]:
        scores = head(samples).logits.softmax(-1).mean(1) * head.classes.gain
        found = truth.new_tensor(head.values)[scores.argmax(1)] == values
        return (100 * ((found & own) * weight).sum(1) / ((found | own) * weight).sum(1)).tolist()

    scores = zip(values[:, 0].tolist(), iou(before), iou(after), strict=True)
    return {value: (old, new) for value, old, new in scores if value}
