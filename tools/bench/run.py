"""Taking contenders through a class schedule."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
import numpy as np
from rich.progress import Progress

from cil.learner.data.dataset import Dataset
from cil.learner.flags import FixedFlags
from cil.learner.method import Step, load_method
from cil.learner.resident import Resident
from cil.runtime.model.folder import sha256
from cil.runtime.model.manifest import Settings, canonical_json
from cil.tools.bench.contenders import Contender, StepFlags
from cil.tools.bench.metrics import Score, Stage, confusion_of, forgetting, mean_of, stage_of
from cil.tools.bench.model import Learned, Model, learn_step
from cil.tools.bench.protocol import ClassSchedule
from cil.tools.bench.stored_images import Tags, reselect

if TYPE_CHECKING:
    from cil.learner.device import Device
    from cil.tools.bench.journal import Journal

Value = TypeVar("Value")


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


@dataclass(frozen=True)
class RunState:
    """A run after one of its steps."""

    model: Model
    steps_done: int
    stages: list[Stage]
    stored_images: Tags
    pictures: list[bytes]  # what `Runner.picture` gave after each step


@dataclass
class Runner:
    schedule: ClassSchedule
    seed: int
    device: "Device"
    progress: Progress
    weights: Path | None = None
    every_step: bool = True  # False scores the last step alone
    journal: "Journal | None" = None
    picture: Callable[[Learned], bytes] | None = None  # called after each step
    on_finish: Callable[[Contender, RunState], None] | None = None  # called before a run is recorded as finished
    _first: tuple[StepFlags, RunState] | None = None
    _cuts: dict[int, Dataset] = field(default_factory=dict)
    _resident: Resident = field(default_factory=Resident)

    def run_all(self, contenders: Sequence[Contender]) -> Iterator[Run]:
        """Neighbours with the same first flags share that step."""
        for contender in contenders:  # refusals come before any training
            _configure(contender.first, self.schedule.splits.train)
        for contender in contenders:
            name = f"run-{sha256(canonical_json(self._inputs(contender)))[:16]}"
            if (run := self._load(name, contender, Run)) is None:
                state = self._last_step(contender)
                if self.on_finish:
                    self.on_finish(contender, state)
                self._save(name, contender, run := self._sum_up(contender.name, state))
            yield run

    def first_step(self, contender: Contender) -> RunState:
        flags = contender.first
        if self._first is None or self._first[0] != flags:
            if (state := self._load("first-step", flags, RunState)) is None:
                state = self._advance(None, self._training(0), flags, f"{contender.name}, step 1", 1)
                self._save("first-step", flags, state)
            self._first = flags, state
        return self._first[1]

    def _last_step(self, contender: Contender) -> RunState:
        schedule, steps = self.schedule, len(self.schedule.ends)
        if contender.later is None:
            return self._advance(None, schedule.joint(), contender.first, contender.name, steps)
        state = self._load("latest-step", contender, RunState) or self.first_step(contender)
        for step in range(state.steps_done, steps):
            if contender.stores_images:
                rng = np.random.default_rng([self.seed, step])
                stored = reselect(schedule, step, state.stored_images, state.model.snapshot, self.device.where, rng)
                state, data = replace(state, stored_images=stored), schedule.training(step, list(stored))
            else:
                data = self._training(step)
            state = self._advance(state, data, contender.later, f"{contender.name}, step {step + 1}", step + 1)
            self._save("latest-step", contender, state)
        return state

    def _advance(self, before: RunState | None, data: Dataset, flags: StepFlags, title: str, done: int) -> RunState:
        """Learn `data`, after which `done` of the schedule's steps are known."""
        for task in self.progress.task_ids:
            self.progress.remove_task(task)
        steps = len(self.schedule.ends)
        task = self.progress.add_task(f"{title}, seed {self.seed}", total=steps, completed=done - 1 if before else 0)
        make_step = partial(
            Step,
            device=self.device,
            seed=self.seed,
            epochs=flags.epochs,
            options=flags.options,
            weights=self.weights,
            checkpoint=self.journal.checkpoint() if self.journal else None,
            resident=self._resident,
        )
        learned = learn_step(before.model if before else _configure(flags, data), data, make_step, self.progress)
        state = before or RunState(learned.model, 0, [], {}, [])
        stages = [self._score(learned, done)] if self.every_step or done == steps else []
        pictures = [self.picture(learned)] if self.picture else []
        self.progress.update(task, completed=done)
        return RunState(learned.model, done, state.stages + stages, state.stored_images, state.pictures + pictures)

    def _score(self, learned: Learned, steps_done: int) -> Stage:
        splits, ends = self.schedule.splits, self.schedule.ends[:steps_done]
        confusion = confusion_of(learned, self.schedule.test(ends[-1]), splits.view, self.progress)
        return stage_of(confusion, ends, segmenting=splits.segmenting)

    def _sum_up(self, name: str, state: RunState) -> Run:
        stages, snapshot, train = state.stages, state.model.snapshot, self.schedule.splits.train
        drops = [forgetting(stages[:end]) for end in range(2, len(stages) + 1)]
        return Run(
            name=name,
            settings=snapshot.manifest.settings,
            seed=self.seed,
            order=self.schedule.order_seed,
            stages=stages,
            average=mean_of([stage.all for stage in stages]) if drops else None,
            forgetting=drops[-1] if drops else None,
            mean_forgetting=mean_of(drops),
            store_bytes=len(snapshot.data),
            head_bytes=len(snapshot.read("head")),
            image_bytes=len(state.stored_images) * train.image_bytes // len(train.samples),
            seconds=state.model.seconds,
            notes=state.model.notes,
        )

    def _training(self, step: int) -> Dataset:
        if step not in self._cuts:
            self._cuts[step] = self.schedule.training(step)
        return self._cuts[step]

    def _inputs(self, flags: Contender | StepFlags) -> list[object]:
        """All that decides what is learned and scored with these flags."""
        return [
            self.schedule.fingerprint,
            self.seed,
            str(self.device.dtype),
            self.every_step,
            bool(self.picture),
            flags,
        ]

    def _load(self, name: str, flags: Contender | StepFlags, kind: type[Value]) -> Value | None:
        return self.journal.load(name, self._inputs(flags), kind) if self.journal else None

    def _save(self, name: str, flags: Contender | StepFlags, value: object) -> None:
        if self.journal:
            self.journal.save(name, self._inputs(flags), value)


def _configure(flags: StepFlags, data: Dataset) -> Settings:
    request = flags.request
    fixed = FixedFlags(flags.method, request.backbone, request.size_wh, request.preset, None, request.tile_wh)
    settings = fixed.settings(data, flags.options, load_method(flags.method).configure)
    return msgspec.structs.replace(settings, budget=flags.budget)
