"""All that a segmenter keeps of its classes, and how lessons change it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cil.learner.mixture.head.head import ONE, Base, Head
from cil.learner.mixture.memory.curvature import Curvature
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.segmenter.mistakes import Mistakes
from cil.learner.mixture.segmenter.regression import Regression
from cil.learner.mixture.tuning import Tuning

_GROUP = 16  # classes that are fitted together, which bounds the memory
_FIRST_LOGIT = -3.0
_ABSENT = 1e4  # an offset that takes a class out of a row


@dataclass(frozen=True)
class Lesson:
    """What some classes should answer at some standard rows."""

    rows: Tensor  # [n, row + 1]
    targets: Tensor  # [n, classes]
    weight: Tensor  # [n]
    silent: Tensor | None = None  # [n, classes] where a row says nothing of a class
    base: Base | None = None  # of rows from pictures
    hold: Tensor | None = None  # [n, classes] how firmly a logit stays as it is
    mistakes: Mistakes | None = None  # only of a step's first lesson


@dataclass(frozen=True)
class Knowledge:
    head: Head
    memory: Memory
    curvatures: Mapping[int, Curvature]  # by mask value, for standard rows

    def taught(
        self,
        values: Sequence[int],
        lessons: Sequence[Lesson],
        tuning: Tuning,
        generator: torch.Generator,
        tick: Callable[[int], None] = lambda _: None,
    ) -> "Knowledge":
        """These classes are fitted, each held by its curvature. The others stay exactly as they are."""
        head, curvatures, width = self.head, dict(self.curvatures), len(self.memory.mean) + 1
        lessons = list(map(self._with_base, lessons))
        for first in range(0, len(values), _GROUP):
            group = values[columns := slice(first, first + _GROUP)]
            blank = F.pad(head.weights.new_zeros(width - 1), (0, 1), value=_FIRST_LOGIT / ONE)
            known = dict(zip(head.values, head.standard(self.memory), strict=True))
            start = torch.stack([known.get(value, blank) for value in group])
            priors = [curvatures.get(value, Curvature.flat(width, tuning.ridge)) for value in group]
            regression = self._regression(head.only({*head.values} - {*group}), lessons, group, columns, generator)
            weights = regression.fit(start, priors)
            if mistakes := lessons[0].mistakes:
                weight = regression.weight.index_put((mistakes.index,), mistakes.lenient_weight)
                lenient = replace(regression, weight=weight).fit(start, priors)
                shifts = weights.new_tensor([mistakes.shifts[value] for value in group])
                logits = regression.logits(lenient) + shifts, regression.logits(weights) + shifts
                weights = lenient.lerp(weights, mistakes.needed_share(*logits, regression.targets, tuning))
            head = head.with_standard(group, weights, self.memory)
            curvatures.update(zip(group, regression.curvatures(weights, priors, tuning.curvature_axes), strict=True))
            tick(len(group))
        return replace(self, head=head, curvatures=curvatures)

    def bent_by(self, values: Sequence[int], lesson: Lesson, tuning: Tuning, generator: torch.Generator) -> "Knowledge":
        """With curvatures for these classes from the lesson's rows. No weight changes."""
        curvatures, prior = dict(self.curvatures), Curvature.flat(len(self.memory.mean) + 1, tuning.ridge)
        lesson = self._with_base(lesson)
        for column, value in enumerate(values):
            rest = self.head.only({*self.head.values} - {value})
            regression = self._regression(rest, [lesson], [value], slice(column, column + 1), generator)
            weights = self.head.only([value]).standard(self.memory)
            (curvatures[value],) = regression.curvatures(weights, [prior], tuning.curvature_axes)
        return replace(self, curvatures=curvatures)

    def _with_base(self, lesson: Lesson) -> Lesson:
        return replace(lesson, base=self.head.base_at(lesson.rows, self.memory)) if lesson.base is None else lesson

    def _regression(
        self, rest: Head, lessons: Sequence[Lesson], group: Sequence[int], columns: slice, generator: torch.Generator
    ) -> Regression:
        def offsets(lesson: Lesson) -> Tensor:
            others = F.pad(rest.logits(lesson.rows, self.memory, lesson.base), (1, 0)).logsumexp(1)
            own = torch.stack([others - (lesson.base or {}).get(value, 0) for value in group], 1)
            return own if lesson.silent is None else own + _ABSENT * lesson.silent[:, columns]

        def hold(lesson: Lesson) -> Tensor:
            return 0 * lesson.targets[:, columns] if lesson.hold is None else lesson.hold[:, columns]

        return Regression(
            [lesson.rows for lesson in lessons],
            torch.cat([lesson.targets[:, columns] for lesson in lessons]),
            torch.cat([lesson.weight for lesson in lessons]),
            torch.cat([offsets(lesson) for lesson in lessons]),
            torch.cat([hold(lesson) for lesson in lessons]),
            generator,
        )
