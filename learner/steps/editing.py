"""The steps that refit the head without images: forget, merge, and a change of sensitivity."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from numbers import Integral

from msgspec.structs import replace

from cil.learner.flags import check_range
from cil.learner.method import Edit, Outcome
from cil.learner.mixture.edits.merge_plan import check_mergeable, plan_merge
from cil.learner.resident import Resident
from cil.learner.steps import records
from cil.learner.steps.guard import judge
from cil.learner.steps.proposal import commit_outcome
from cil.learner.steps.report import StepReport, step_report
from cil.learner.steps.verify import check_export, require_runtime
from cil.runtime.engines.check import probe_image
from cil.runtime.errors import CilError, needs_extra
from cil.runtime.model.folder import ModelFolder, Snapshot, Writer
from cil.runtime.model.manifest import MAX_SENSITIVITY, Manifest, StepRecord
from cil.runtime.progress import Listener, progress_bars

NOT_UNLEARNING = "The class's prototypes and the undo history are erased. This is not certified unlearning."


@dataclass(frozen=True)
class Editor:
    folder: ModelFolder
    device: str
    progress: bool | Listener
    resident: Resident
    seed: int
    max_drop: float | None = None

    def forget(self, name: str) -> StepReport:
        started = time.perf_counter()
        _require_mixture(self.folder.load(), "forget a class", "Go back with `cil undo`, or learn a new model.")
        with self.folder.writing() as writer:
            previous = self.folder.load()
            gone = previous.manifest.require(name)
            classes = tuple(record for record in previous.manifest.classes if record is not gone)
            if not classes:
                raise CilError(f"{gone.name!r} is the only class of {self.folder.path}. Delete the folder instead.")
            _require_learning("Forgetting")
            from cil.learner.mixture.edits.forgetting import forget

            manifest = replace(previous.manifest, classes=classes)
            record = StepRecord(kind="forget", values=(gone.value,), seed=self.seed)
            return self._apply(writer, manifest, record, lambda e: forget(e, gone.value), started, (NOT_UNLEARNING,))

    def merge(self, other: ModelFolder) -> StepReport:
        started = time.perf_counter()
        theirs = other.load()
        for model in (self.folder.load(), theirs):
            _require_mixture(model, "merge", "Learn the other classes from their images.")
        with self.folder.writing() as writer:
            previous = self.folder.load()
            check_mergeable(previous, theirs)
            if (plan := plan_merge(previous.manifest, theirs.manifest, self.seed)) is None:
                return step_report(previous, started, changed=False, notes=(f"{other.path} has no step that is new.",))
            _require_learning("Merging")
            from cil.learner.mixture.edits.merging import merge

            return self._apply(
                writer, plan.manifest, plan.record, lambda e: merge(e, theirs, plan), started, plan.notes
            )

    def set_sensitivity(self, name: str, notches: int) -> StepReport:
        started = time.perf_counter()
        if not isinstance(notches, Integral) or abs(notches) > MAX_SENSITIVITY:
            raise CilError(
                f"{notches!r} is not a sensitivity. Give a whole number from -{MAX_SENSITIVITY} to {MAX_SENSITIVITY}."
            )
        _require_mixture(self.folder.load(), "change a sensitivity", "Threshold its confidence instead.")
        with self.folder.writing() as writer:
            previous = self.folder.load()
            if (item := previous.manifest.require(name)).sensitivity == notches:
                return step_report(previous, started, changed=False)
            _require_learning("Changing a sensitivity")
            from cil.learner.mixture.edits.adjusting import adjust

            manifest = previous.manifest.with_changed(replace(item, sensitivity=int(notches)))
            return self._apply(writer, manifest, StepRecord(kind="adjust", values=(item.value,)), adjust, started, ())

    def _apply(
        self,
        writer: Writer,
        manifest: Manifest,
        record: StepRecord,
        change: Callable[[Edit], Outcome],
        started: float,
        notes: tuple[str, ...],
    ) -> StepReport:
        from cil.learner.device import choose_device

        check_range("--seed", self.seed, 0)
        check_range("--max-drop", self.max_drop, 0)
        previous, device = self.folder.load(), choose_device(self.device)
        with progress_bars(show=self.progress) as progress, device.explaining_full_memory():
            budget = records.tensor_budget(manifest, record)
            outcome = change(Edit(manifest, previous, device, progress, self.seed, budget, self.resident))
        agreement = check_export(outcome, previous, probe_image(manifest.settings.size)[None])
        judgement = judge(previous.manifest, manifest, outcome.replay_scores)
        judgement.check(self.max_drop)
        return step_report(
            commit_outcome(writer, manifest, record, outcome),
            started,
            changed=True,
            learned=record.kind != "adjust",
            device=str(device),
            export_agreement=agreement,
            judgement=judgement,
            notes=notes,
        )


def _require_mixture(model: Snapshot, action: str, remedy: str) -> None:
    if (method := model.manifest.settings.method) != "mixture":
        raise CilError(
            f"{model.folder.path} was learned with {method}, which trains the backbone, so it cannot {action}. {remedy}"
        )


def _require_learning(purpose: str) -> None:
    with needs_extra("learn", purpose):
        import_module("torch")
    require_runtime()
