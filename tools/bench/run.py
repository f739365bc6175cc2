"""Taking contenders through a course."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rich.progress import Progress

from cil.learner.dataset import Dataset
from cil.learner.method import Step, load_method
from cil.runtime.manifest import Settings
from cil.tools.bench.contenders import Contender, Recipe
from cil.tools.bench.metrics import Score, Stage, confusion_of, forgetting, mean_of, stage_of
from cil.tools.bench.model import Model, learn_step
from cil.tools.bench.protocol import Course

if TYPE_CHECKING:
    from cil.learner.device import Device
    from cil.tools.bench.memory import Tags


@dataclass(frozen=True)
class Run:
    name: str
    settings: Settings
    seed: int
    order: int | None  # the seed of the shuffle
    stages: list[Stage]
    average: Score
    forgetting: Score
    mean_forgetting: Score  # of `forgetting` as it stood after each later step
    store_bytes: int
    head_bytes: int
    image_bytes: int  # of stored images, each taken at the training split's mean file size
    seconds: float
    notes: tuple[str, ...]


@dataclass
class Runner:
    course: Course
    seed: int
    device: "Device"
    progress: Progress
    weights: Path | None = None
    every_step: bool = True  # False scores the last step alone
    _first: tuple[Recipe, Model, list[Stage]] | None = None
    _cuts: dict[int, Dataset] = field(default_factory=dict)

    def run_all(self, contenders: Sequence[Contender]) -> Iterator[Run]:
        """Neighbours with the same first recipe share that step."""
        settings = [self._configure(contender.first) for contender in contenders]  # refusals come before any training
        for contender, chosen in zip(contenders, settings, strict=True):
            yield self._run(contender, chosen)

    def _configure(self, recipe: Recipe) -> Settings:
        request = replace(recipe.request, options=recipe.options)
        return load_method(recipe.method).configure(request, self.course.source.train)

    def _run(self, contender: Contender, settings: Settings) -> Run:
        course, name = self.course, contender.name
        memory: Tags = {}
        if contender.later is None:
            model = self._learn(settings, course.joint(), contender.first, name)
            stages = [self._score(model, len(course.ends) - 1)]
        else:
            if self._first is None or self._first[0] != contender.first:
                model = self._learn(settings, self._training(0), contender.first, f"{name}, step 1")
                self._first = contender.first, model, [self._score(model, 0)] if self.every_step else []
            model, stages = self._first[1], list(self._first[2])
            for step in range(1, len(course.ends)):
                if contender.stores_images:
                    from cil.tools.bench.memory import reselect

                    rng = np.random.default_rng([self.seed, step])
                    memory = reselect(course, step, memory, model.snapshot, self.device.where, rng)
                data = course.training(step, list(memory)) if memory else self._training(step)
                model = self._learn(model, data, contender.later, f"{name}, step {step + 1}")
                if self.every_step or step == len(course.ends) - 1:
                    stages.append(self._score(model, step))
        drops = [forgetting(stages[:end]) for end in range(2, len(stages) + 1)]
        train = course.source.train
        return Run(
            name=name,
            settings=settings,
            seed=self.seed,
            order=course.order_seed,
            stages=stages,
            average=mean_of([stage.all for stage in stages]) if drops else None,
            forgetting=drops[-1] if drops else None,
            mean_forgetting=mean_of(drops),
            store_bytes=len(model.snapshot.data),
            head_bytes=len(model.snapshot.read("head")),
            image_bytes=len(memory) * train.image_bytes // len(train.samples),
            seconds=model.seconds,
            notes=model.notes,
        )

    def _training(self, step: int) -> Dataset:
        if step not in self._cuts:
            self._cuts[step] = self.course.training(step)
        return self._cuts[step]

    def _learn(self, start: Model | Settings, data: Dataset, recipe: Recipe, title: str) -> Model:
        for task in self.progress.task_ids:
            self.progress.remove_task(task)
        self.progress.add_task(f"{title}, seed {self.seed}", total=None)
        make_step = partial(
            Step, device=self.device, seed=self.seed, epochs=recipe.epochs, options=recipe.options, weights=self.weights
        )
        return learn_step(start, data, make_step, self.progress)

    def _score(self, model: Model, step: int) -> Stage:
        source, ends = self.course.source, self.course.ends[: step + 1]
        confusion = confusion_of(model, self.course.test(ends[-1]), source.view, self.progress)
        return stage_of(confusion, ends, segmenting=source.segmenting)
