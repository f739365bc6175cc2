"""From what a method made to a step: its store, its scores as it would be served, and its commit."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from cil.learner.data.dataset import Dataset
from cil.learner.data.scoring import Scores, score_dataset
from cil.learner.method import Method, Outcome, Step
from cil.learner.steps import records
from cil.learner.steps.guard import Judgement, judge
from cil.learner.steps.verify import check_export
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.engines.choice import next_engine, open_engine
from cil.runtime.engines.engine import Engine
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder, Snapshot, Writer, sha256
from cil.runtime.model.manifest import Manifest, Role, StepRecord
from cil.runtime.model.store import Store, encode_store
from cil.runtime.vision.images import resize_image

CHECKED_IMAGES = {"segmentation": 1, "classification": 4}  # one image has enough pixels


class FolderInMemory(ModelFolder):
    """Holds the objects of a step that is not committed."""

    def __init__(self, name: str, objects: Mapping[str, bytes]) -> None:
        super().__init__(name)
        self._objects = objects

    def read_object(self, name: str) -> bytes:
        return self._objects[name]


@dataclass(frozen=True)
class Proposal:
    """A step that is learned, and can be checked and scored before it is committed."""

    step: Step
    record: StepRecord
    outcome: Outcome

    def check_export(self) -> float:
        size, samples = self.step.manifest.settings.size, self.step.data.samples[: CHECKED_IMAGES[self.step.data.task]]
        images = np.stack([resize_image(sample.load()[0], size) for sample in samples])
        return check_export(self.outcome, self.step.previous, images)

    def score(self, data: Dataset) -> Scores:
        return self._score(self._engine, data)

    def judge(self, val: Dataset | None) -> Judgement:
        """On `val`, both steps run on one engine, so that the change is the step's alone."""
        previous, manifest, estimates = self.step.previous, self.step.manifest, self.outcome.replay_scores
        if previous is None:
            return Judgement()
        if val is None:
            return judge(previous.manifest, manifest, estimates)
        before, after = self._score(next_engine(self._engine, previous), val).by_class, self.score(val).by_class
        known = {name: previous.manifest.find(name) for name in before}
        measured = {record.value: (before[name], after[name]) for name, record in known.items() if record}
        return judge(previous.manifest, manifest, estimates, measured, val.where)

    def commit(self, writer: Writer) -> Snapshot:
        return commit_outcome(writer, self.step.manifest, self.record, self.outcome)

    @cached_property
    def _engine(self) -> Engine:
        objects, previous = dict(self.outcome.objects), self.step.previous
        if previous and "backbone" not in objects:
            objects["backbone"] = previous.read("backbone")
        names = {role: sha256(content) for role, content in objects.items()}
        store = outcome_store(replace(self.step.manifest, objects=names), self.record, self.outcome)
        folder = FolderInMemory("(the new step)", {names[role]: content for role, content in objects.items()})
        snapshot = folder.snapshot(encode_store(store), "The new step's store")
        return open_engine(snapshot, "cpu" if self.step.device.where.type == "cpu" else "auto")

    def _score(self, engine: Engine, data: Dataset) -> Scores:
        served = LoadedStep(engine, Region())
        return score_dataset(
            data,
            served.names,
            lambda image: served.predict(image).labels,
            self.step.progress,
            others_are_background=True,
        )


def propose(step: Step, method: Method) -> Proposal:
    record = records.learning_record(step.data, step.values, step.seed)
    step = dataclasses.replace(step, tensor_budget=records.tensor_budget(step.manifest, record))
    return Proposal(step, record, method.learn(step))


def outcome_store(manifest: Manifest, record: StepRecord, outcome: Outcome) -> Store:
    tensor_bytes = sum(tensor.nbytes for tensor in outcome.tensors.values())
    classes = tuple(replace(item, boxed=item.value in outcome.boxed) for item in manifest.classes)
    return Store(
        replace(manifest, classes=classes).with_step(replace(record, tensor_bytes=tensor_bytes)), outcome.tensors
    )


def commit_outcome(writer: Writer, manifest: Manifest, record: StepRecord, outcome: Outcome) -> Snapshot:
    store = outcome_store(manifest, record, outcome)
    _check_budget(store, outcome)
    return writer.commit(store, outcome.objects, keep_history=record.kind != "forget")


def _check_budget(store: Store, outcome: Outcome) -> None:
    budget = store.manifest.settings.budget
    roles: set[Role] = {*store.manifest.objects, *outcome.objects, "previous"}
    named = replace(store.manifest, objects=dict.fromkeys(roles, "f" * 64))
    if budget is not None and (size := len(encode_store(Store(named, store.tensors)))) > budget:
        raise CilError(
            f"The store needs at least {size:,} bytes for these classes, and --budget is {budget:,}. "
            "The model is unchanged. Raise --budget."
        )
