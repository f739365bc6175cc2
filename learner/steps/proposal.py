"""`cil.Proposal`: a finished step that waits in memory for its commit."""

from dataclasses import dataclass, field, replace

from cil.learner.steps.guard import Objection, refusal
from cil.learner.steps.report import StepReport
from cil.learner.steps.serving import Serving
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import ImageLike, LoadedStep, as_pixels
from cil.runtime.answers.region import Region
from cil.runtime.engines.choice import open_engine
from cil.runtime.errors import CilError
from cil.runtime.model.folder import Snapshot, Writer


@dataclass(frozen=True, eq=False)
class Proposal:
    """A step with its scores and the guard's objections. Nothing is written until `Learner.commit` takes it."""

    report: StepReport  # as the commit will give it
    _onto: Snapshot | None = field(repr=False)
    _serving: Serving | None = field(repr=False, default=None)  # None if the model holds this already
    _forced: bool = field(repr=False, default=False)

    @property
    def changed(self) -> bool:
        return self.report.changed

    @property
    def objections(self) -> tuple[Objection, ...]:
        """Why a commit would be refused without `force`."""
        return self.report.objections

    def predict(self, image: ImageLike) -> Prediction:
        """What `cil.Predictor` will answer after the commit."""
        return self._answer(self._serving.proposed if self._serving else None, image)

    def preview(self, image: ImageLike) -> Prediction:
        """As `predict`, but quick for the step's own images, whose features it has. A few edge pixels may differ."""
        return self._answer(self._serving.quick_proposed if self._serving else None, image)

    def _answer(self, step: LoadedStep | None, image: ImageLike) -> Prediction:
        if step is None:
            assert self._onto is not None
            step = LoadedStep(open_engine(self._onto, "auto"), Region())
        return step.predict(as_pixels(image, step.manifest.settings.value_range))

    def _commit(self, writer: Writer, *, force: bool) -> StepReport:
        folder = writer.folder
        if getattr(folder.current(), "hash", None) != getattr(self._onto, "hash", None):
            raise CilError(f"{folder.path} has changed since this step was proposed. Propose the step again.")
        if self._serving is None:
            return self.report
        if self.objections and not (force or self._forced):
            raise refusal(self.objections)
        committed = self._serving.draft.commit(writer)
        overridden = (f"Committed against the guard: {objection.text}" for objection in self.objections)
        notes = (*overridden, *self.report.notes)
        return replace(self.report, model_hash=committed.hash, store_bytes=len(committed.data), notes=notes)
