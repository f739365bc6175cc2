"""Fitting a segmenter's classes to wanted answers with no images, on replayed rows alone."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor

from cil.learner.mixture.memory.replay import Replay
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.segmenter.knowledge import Knowledge, Lesson
from cil.learner.mixture.segmenter.lessons import replay_weight, replayed
from cil.learner.mixture.tuning import Tuning

_CLEAR_ERROR = 0.5  # in a probability


def settled(
    known: Knowledge,
    free: Collection[int],
    around: Memory,
    teacher: Callable[[Replay], Tensor],
    tuning: Tuning,
    generator: torch.Generator,
) -> Knowledge:
    """`teacher` gives the wanted probabilities [n, classes]. A `free` class is fitted if it claims too much."""
    values = known.head.values
    if not values or not len(around.prototypes):
        return known
    drawn = replayed(around, tuning, generator)
    wanted = teacher(drawn)
    surplus = (known.head.probs(drawn.rows, around, values) - wanted).amax(0).tolist()
    columns = [column for column, value in enumerate(values) if value in free and surplus[column] > _CLEAR_ERROR]
    lesson = Lesson(drawn.rows, wanted[:, columns], replay_weight(around, drawn, tuning.replay_weight, 0, tuning))
    return known.taught([values[column] for column in columns], [lesson], tuning, generator)
