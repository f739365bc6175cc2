"""How the old classes fare under a new head, estimated without their images."""

import torch
from torch import Tensor

from cil.learner.mixture.head.head import Head
from cil.learner.mixture.memory.replay import surrounded
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.segmenter.lessons import replayed
from cil.learner.mixture.tuning import Tuning

_NEIGHBOURS, _GAP = 16, 0.2  # a class has few prototypes, so each is a looser fit than background's


def replay_scores(
    memory: Memory, before: Head, after: Head, tuning: Tuning, generator: torch.Generator, real: Tensor | None = None
) -> dict[int, tuple[float, float]]:
    """Each class's IoU on rows around the prototypes, with each head.

    Training defends replayed rows, so they can keep their class while its real pixels lose it. Where the step's
    `real` rows surround a class's prototype, they stand in.
    """
    prototypes = memory.prototypes
    if not (values := [value for value in before.values if value in after.values and value in prototypes.value]):
        return {}
    rows, chosen, count = replayed(memory, tuning, generator)
    if real is not None and len(real) >= _NEIGHBOURS:
        shown, nearest = surrounded(memory, real[:, :-1], _NEIGHBOURS, _GAP, tuning.replay_noise)
        places = (shown & (prototypes.value > 0))[chosen].nonzero()[:, 0]
        rows[places] = real[nearest[chosen[places], places % _NEIGHBOURS]]
    truth, judged = prototypes.value[chosen], prototypes.value.new_tensor(values)[:, None]
    totals = ((prototypes.value[:, None] == prototypes.value).float() @ prototypes.count)[chosen]
    own = truth == judged  # [classes, rows]
    # No class outweighs the one that is judged, or a small one would score 0 beside background whatever happened to it.
    weight = count * ((own * count).sum(1, keepdim=True) / totals).clamp(max=1)

    def iou(head: Head) -> list[float]:
        known = (0, *head.values)
        found = truth.new_tensor(known)[head.probs(rows, memory, known).argmax(1)] == judged
        return (100 * ((found & own) * weight).sum(1) / ((found | own) * weight).sum(1)).tolist()

    return dict(zip(values, zip(iou(before), iou(after), strict=True), strict=True))
