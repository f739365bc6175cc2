"""What a method made, as a store in memory that has not been judged."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from cil.learner.method import Method, Outcome, Step
from cil.learner.steps import records
from cil.runtime.engines.cache import clear_learned_engines
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder, Snapshot, Writer, sha256
from cil.runtime.model.manifest import Manifest, StepRecord
from cil.runtime.model.store import Store, encode_store


class FolderInMemory(ModelFolder):
    """Holds the objects of a step that is not committed. Those that it did not change are read from `under`."""

    def __init__(self, name: str, objects: Mapping[str, bytes], under: ModelFolder | None = None) -> None:
        super().__init__(name)
        self._objects, self._under = objects, under

    def read_object(self, name: str) -> bytes:
        return self._under.read_object(name) if self._under and name not in self._objects else self._objects[name]


@dataclass(frozen=True)
class Draft:
    previous: Snapshot | None
    manifest: Manifest  # with the classes as they will be, and without this step's record
    record: StepRecord
    outcome: Outcome

    @cached_property
    def snapshot(self) -> Snapshot:
        """The model as it would be committed."""
        names = {role: sha256(content) for role, content in self.outcome.objects.items()}
        kept = {role: name for role, name in self.manifest.objects.items() if role != "previous"}
        store = outcome_store(replace(self.manifest, objects=kept | names), self.record, self.outcome)
        objects = {names[role]: content for role, content in self.outcome.objects.items()}
        folder = FolderInMemory("(the new step)", objects, self.previous.folder if self.previous else None)
        return folder.snapshot(encode_store(store), "The new step's store")

    def check_budget(self) -> None:
        budget, size = self.manifest.settings.budget, len(self.snapshot.data)
        if budget is not None and size > budget:
            raise CilError(
                f"The store needs at least {size:,} bytes for these classes, and --budget is {budget:,}. "
                "The model is unchanged. Raise --budget."
            )

    def commit(self, writer: Writer) -> Snapshot:
        if self.record.kind == "forget":
            clear_learned_engines()  # first, so that a failure leaves the model as it was
        store = Store(self.snapshot.manifest, self.outcome.tensors)
        committed = writer.commit(store, self.outcome.objects, keep_history=self.record.kind != "forget")
        if self.record.kind == "learn":
            writer.folder.checkpoint_path.unlink(missing_ok=True)
        return committed


def draft_step(step: Step, method: Method, comment: str | None = None) -> Draft:
    record = records.learning_record(step, comment)
    outcome = method.learn(dataclasses.replace(step, tensor_budget=records.tensor_budget(step.manifest, record)))
    return Draft(step.previous, step.manifest, record, outcome)


def outcome_store(manifest: Manifest, record: StepRecord, outcome: Outcome) -> Store:
    tensor_bytes = sum(tensor.nbytes for tensor in outcome.tensors.values())
    classes = tuple(replace(item, boxed=item.value in outcome.boxed) for item in manifest.classes)
    return Store(
        replace(manifest, classes=classes).with_step(replace(record, tensor_bytes=tensor_bytes)), outcome.tensors
    )
