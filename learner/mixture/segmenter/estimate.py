"""How the old classes fare under a new head, estimated without their images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.learner.mixture.head.head import Head
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.segmenter.lessons import replayed
from cil.learner.mixture.tuning import Tuning

_SURE_LEAD = 4.0  # in log-odds. What a class loses of a longer lead costs it nothing


def replay_scores(
    memory: Memory, before: Head, after: Head, tuning: Tuning, generator: torch.Generator
) -> dict[int, tuple[float, float]]:
    """For each class: the percent of its replayed rows that it won, and that scaled by how its lead there changes.

    Replayed rows lie deep inside their class, so they keep it long after its real pixels are lost. Its lead in
    log-odds over the next answer falls from the start.
    """
    prototypes = memory.prototypes
    if not (values := [value for value in before.values if value in after.values and value in prototypes.value]):
        return {}
    rows, chosen, count = replayed(memory, tuning, generator)
    truth = prototypes.value[chosen]

    def leads(head: Head) -> Tensor:
        best = F.pad(head.logits(rows, memory), (1, 0)).topk(2)
        is_right = truth.new_tensor((0, *head.values))[best.indices[:, 0]] == truth
        return is_right * (best.values[:, 0] - best.values[:, 1]).clamp(max=_SURE_LEAD)

    old, new, scores = leads(before), leads(after), {}
    for value in values:
        weight = count * (truth == value)
        won = float(100 * (weight * (old > 0)).sum() / weight.sum())
        scores[value] = won, min(100.0, won * float(weight @ new / (weight @ old).clamp(min=1e-6)))
    return scores
