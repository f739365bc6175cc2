"""A model that lives in memory. Nothing that a benchmark learns can become a model folder."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace
from rich.progress import Progress

from cil.learner.data.dataset import Dataset
from cil.learner.method import Step, load_method
from cil.learner.steps import records
from cil.learner.steps.draft import FolderInMemory, draft_step, outcome_store
from cil.runtime.arrays import Labels, Pixels
from cil.runtime.model.folder import Snapshot, sha256
from cil.runtime.model.manifest import Manifest, Role, Settings
from cil.runtime.model.store import encode_store


@dataclass(frozen=True)
class Model:
    store: bytes
    objects: dict[str, bytes]  # by hash
    seconds: float  # of learning, over all its steps
    notes: tuple[str, ...]

    @property
    def snapshot(self) -> Snapshot:
        return FolderInMemory("(the benchmark's model)", self.objects).snapshot(self.store, "The benchmark's store")


@dataclass(frozen=True)
class Learned:
    """A model straight after its step, while the learner's network is still loaded."""

    model: Model
    answer: Callable[[Pixels], Labels]  # mask values for a batch at the model's size

    @property
    def snapshot(self) -> Snapshot:
        return self.model.snapshot


def learn_step(start: Model | Settings, data: Dataset, make_step: Callable[..., Step], progress: Progress) -> Learned:
    """`make_step` supplies the device, the seed and the options."""
    started = time.perf_counter()
    before = start if isinstance(start, Model) else None
    previous = before.snapshot if before else None
    manifest, values = records.admit_classes(
        start.snapshot.manifest if isinstance(start, Model) else Manifest.empty(start), data
    )
    step = make_step(data=data, values=values, manifest=manifest, previous=previous, progress=progress)
    draft = draft_step(step, load_method(manifest.settings.method))
    outcome = draft.outcome
    objects: dict[Role, bytes] = {role: previous.read(role) for role in manifest.objects} if previous else {}
    objects |= outcome.objects
    names = {role: sha256(content) for role, content in objects.items()}
    model = Model(
        store=encode_store(outcome_store(replace(manifest, objects=names), draft.record, outcome)),
        objects={names[role]: content for role, content in objects.items()},
        seconds=time.perf_counter() - started + (before.seconds if before else 0),
        notes=(*(before.notes if before else ()), *outcome.notes),
    )
    return Learned(model, outcome.reference)
