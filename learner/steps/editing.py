"""The steps that change the head without images: forget, merge, and adjustments."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path

from msgspec.structs import replace

from cil.learner.flags import check_false_rejects, check_range, parse_unknown
from cil.learner.method import Edit, Outcome, load_method
from cil.learner.mixture.edits.merge_plan import check_mergeable, plan_merge
from cil.learner.steps import records
from cil.learner.steps.draft import Draft
from cil.learner.steps.guard import Guard
from cil.learner.steps.proposal import Proposal
from cil.learner.steps.reading import ReadOptions
from cil.learner.steps.report import step_report
from cil.learner.steps.review import review_edit
from cil.learner.steps.serving import Serving
from cil.learner.steps.verify import check_export, require_runtime
from cil.learner.steps.workshop import Workshop
from cil.runtime.engines.check import probe_image
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.model.manifest import MAX_SENSITIVITY, Manifest, Settings, StepRecord, clean_comment
from cil.runtime.progress import progress_bars

NOT_UNLEARNING = (
    "The class's statistics, the undo history and the cached engines are erased. This is not certified unlearning."
)
GOOD_SCORES = "good/scores"


@dataclass(frozen=True)
class Editor:
    """Each method proposes one edit of the model as it is now."""

    shop: Workshop
    seed: int = 0
    comment: str | None = None
    started: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        check_range("--seed", self.seed, 0)
        clean_comment(self.comment)

    def forget(self, name: str) -> Proposal:
        previous = self._model("forget a class", "Go back with `cil undo`, or learn a new model.")
        gone = previous.manifest.require(name)
        classes = tuple(record for record in previous.manifest.classes if record is not gone)
        if not classes and GOOD_SCORES not in previous.tensors:
            raise CilError(f"{gone.name!r} is the only class of {previous.folder.path}. Delete the folder instead.")
        _require_learning()
        from cil.learner.mixture.method import forget

        manifest = replace(previous.manifest, classes=classes)
        record = StepRecord(kind="forget", values=(gone.value,), seed=self.seed)
        # Whoever must be rid of a class is told what that costs the others, and is not stopped.
        guard = Guard(max_drop=100)
        return self._propose(
            previous, manifest, record, lambda edit: forget(edit, gone.value), (NOT_UNLEARNING,), guard
        )

    def merge(self, other: ModelFolder, max_drop: float | None, val: Path | None) -> Proposal:
        check_range("--max-drop", max_drop, 0)
        theirs, remedy = other.load(), "Learn the other classes from their images."
        previous = self._model("merge", remedy)
        _require_mixture(theirs, "merge", remedy)
        check_mergeable(previous, theirs)
        if (plan := plan_merge(previous.manifest, theirs.manifest, self.seed)) is None:
            return self._unchanged(previous, f"{other.path} has no step that is new.")
        _require_learning()
        from cil.learner.mixture.method import merge

        return self._propose(
            previous,
            plan.manifest,
            plan.record,
            lambda edit: merge(edit, theirs, plan),
            plan.notes,
            Guard(max_drop),
            val,
        )

    def set_sensitivity(self, name: str, notches: int) -> Proposal:
        if not isinstance(notches, Integral) or abs(notches) > MAX_SENSITIVITY:
            raise CilError(
                f"{notches!r} is not a sensitivity. Give a whole number from -{MAX_SENSITIVITY} to {MAX_SENSITIVITY}."
            )
        previous = self._model("change a sensitivity", "Threshold its confidence instead.")
        item = previous.manifest.require(name)
        return self._adjust(
            previous, previous.manifest.with_changed(replace(item, sensitivity=int(notches))), item.value
        )

    def set_false_rejects(self, percent: float) -> Proposal:
        check_false_rejects(percent)
        previous = self._model("learn good parts", "Start a model with the default method.")
        if GOOD_SCORES not in previous.tensors:
            raise CilError(f"{previous.folder.path} has no good parts. Learn some first, with: cil learn --good DIR")
        return self._set(previous, replace(previous.manifest.settings, false_rejects=float(percent)))

    def set_unknown(self, distance: float | str) -> Proposal:
        previous = self._model('answer "unknown"', "Start a model with the default method.")
        if previous.manifest.settings.task != "classification":
            raise CilError(f"--unknown is for classifiers, and {previous.folder.path} segments. Leave it out.")
        return self._set(previous, replace(previous.manifest.settings, unknown=parse_unknown(distance)))

    def _set(self, previous: Snapshot, settings: Settings) -> Proposal:
        return self._adjust(previous, replace(previous.manifest, settings=settings))

    def _adjust(self, previous: Snapshot, manifest: Manifest, *values: int) -> Proposal:
        if manifest == previous.manifest:
            return self._unchanged(previous)
        _require_learning()
        from cil.learner.mixture.method import adjust

        record = StepRecord(kind="adjust", values=values)
        return self._propose(previous, manifest, record, adjust)

    def _model(self, action: str, remedy: str) -> Snapshot:
        _require_mixture(model := self.shop.folder.load(), action, remedy)
        return model

    def _unchanged(self, previous: Snapshot, *notes: str) -> Proposal:
        return Proposal(step_report(previous, self.started, changed=False, notes=notes), previous)

    def _propose(
        self,
        previous: Snapshot,
        manifest: Manifest,
        record: StepRecord,
        change: Callable[[Edit], Outcome],
        notes: tuple[str, ...] = (),
        guard: Guard | None = None,
        val: Path | None = None,
    ) -> Proposal:
        device, record = self.shop.choose_device(), replace(record, comment=clean_comment(self.comment))
        with progress_bars(show=self.shop.progress) as progress, device.explaining_full_memory():
            val_data = ReadOptions.of(previous, None, False, None, None).scoring_data(val, progress) if val else None
            budget = records.tensor_budget(manifest, record)
            outcome = change(Edit(manifest, previous, device, progress, self.seed, budget, self.shop.resident))
            serving = Serving(draft := Draft(previous, manifest, record, outcome))
            draft.check_budget()
            agreement = check_export(outcome, previous, probe_image(manifest.settings.size)[None])
            is_judged = record.kind == "merge" or outcome.replay_scores
            judgement = review_edit(serving, guard, val_data, progress) if guard and is_judged else None
        report = step_report(
            draft.snapshot,
            self.started,
            changed=True,
            learned=record.kind != "adjust",
            device=str(device),
            export_agreement=agreement,
            judgement=judgement,
            notes=(*notes, *outcome.notes),
        )
        return Proposal(report, previous, serving)


def _require_learning() -> None:
    load_method("mixture")
    require_runtime()


def _require_mixture(model: Snapshot, action: str, remedy: str) -> None:
    if (method := model.manifest.settings.method) != "mixture":
        raise CilError(
            f"{model.folder.path} was learned with {method}, which trains the backbone, so it cannot {action}. {remedy}"
        )
