"""Training some of a head's classes with no images, on replayed samples alone."""

from collections.abc import Callable, Sequence

from rich.progress import Progress
from torch import Tensor

from cil.learner.mixture.head.boxes import BoxTargets
from cil.learner.mixture.head.network import Forward, Head
from cil.learner.mixture.memory.replay import Draws, replay_weights
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.segmenter.fitting import Batch, Schedule, fit_classes

BATCH = 1024
RATE = 3e-3

# From the starting head's outputs and the prototypes that the samples were drawn around: the wanted probabilities
# [n, cells, C], and the wanted box outputs of the trained classes, if any of them has boxes.
Teacher = Callable[[Forward, Tensor], tuple[Tensor, Tensor | None]]


def distil(
    start: Head,
    columns: Sequence[int],
    memory: Memory,
    teacher: Teacher,
    draws: Draws,
    updates: int,
    progress: Progress,
) -> Head:
    start = start.with_experts(columns, draws.generator)
    picks = iter(draws.choices(replay_weights(memory), updates, BATCH))
    bar = progress.add_task("Head", total=updates)

    def draw() -> Batch:
        chosen = next(picks)
        outputs = start(draws.around(memory.prototypes.means[chosen]))
        probs, boxes = teacher(outputs, chosen)
        weight = (probs * start.classes.boxed)[..., columns]
        return Batch(outputs, probs, None if boxes is None else BoxTargets.held(boxes, weight))

    return fit_classes(start, columns, draw, Schedule(updates, RATE, lambda: progress.advance(bar)))
