"""How much to replay, and how often to repeat the background, so that a step's mix equals that of all steps."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cil.learner.data.dataset import IGNORE
from cil.learner.star.options import Options

TEACHER_THRESHOLD = 0.5  # a logit, and not a probability
# The two shares of the supplement's equation 4.
BACKGROUND_OF_A_NEW_CLASS = 0.01  # of the earlier steps' background
BACKGROUND_SEEN_BEFORE = 0.5  # of this step's background


@dataclass(frozen=True)
class Plan:
    replays: Tensor  # [old], samples a batch
    repetition: float
    counts: Tensor  # [old], to store
    background: float  # to store


def pseudo_labels(teacher_logits: Tensor, masks: Tensor) -> Tensor:
    """Where the mask is 0: the teacher's head, counted from 1, or 0 for clean background. Elsewhere IGNORE."""
    best, head = teacher_logits.max(1)
    return torch.where(masks == 0, (head + 1) * (best > TEACHER_THRESHOLD), IGNORE)


def plan_step(
    counts: Tensor, background: float, found: Tensor, clean: float, *, new: int, batches: int, options: Options
) -> Plan:
    """`counts` and `background` are stored. `found` and `clean` are the teacher's, over an epoch of `batches`."""
    missing, stored, earlier, seen_before = counts, counts, background, 0.0
    if options.adjustment and options.setting == "overlapped":
        missing = (counts - found).clamp(min=0)  # the supplement's equation 1
        earlier, seen_before = background * max(0, 1 - BACKGROUND_OF_A_NEW_CLASS * new), BACKGROUND_SEEN_BEFORE
    elif options.adjustment:
        stored = counts + found  # equation 2
    if not options.proportional:
        missing = missing.mean().expand_as(missing)
    replays = (missing.double() / batches).floor().long() * options.replay
    repetition = max(0, earlier / clean - seen_before) if clean and options.repetition else 0
    return Plan(replays, repetition, stored, earlier + (1 - seen_before) * clean)
