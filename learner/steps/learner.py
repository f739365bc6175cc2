"""`cil.Learner`: the Python interface to changing a model."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cil.learner.data.frames import Frame
from cil.learner.flags import FixedFlags, LearnFlags, Size
from cil.learner.method import load_method
from cil.learner.resident import AHEAD, PREPARED
from cil.learner.steps.editing import Editor
from cil.learner.steps.learning import Lesson, Source
from cil.learner.steps.proposal import Proposal
from cil.learner.steps.report import StepReport, step_report
from cil.learner.steps.workshop import Workshop
from cil.runtime.arrays import Pixels
from cil.runtime.model import history
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.model.manifest import Task
from cil.runtime.progress import Listener, progress_bars

PathLike = str | os.PathLike[str]


class Learner:
    """Changes the model in one folder. Each call commits whole, or raises CilError and changes nothing."""

    def __init__(
        self,
        model: PathLike = "cil-model",
        *,
        device: str = "auto",
        weights: PathLike | None = None,
        progress: bool | Listener = False,
    ) -> None:
        self._folder = ModelFolder(model)
        self._shop = Workshop(self._folder, device, None if weights is None else Path(weights), progress)

    def learn(self, folder: Source, **flags: Any) -> StepReport:
        """Learn one folder, or frames in memory, and commit the step. `LearnFlags` lists the keywords."""
        is_first_process = os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
        started = time.perf_counter()
        with progress_bars(show=is_first_process and self._shop.progress) as progress:
            lesson = Lesson(self._shop, folder, LearnFlags(**flags), progress)
            if not is_first_process:
                lesson.assist()
                return step_report(None, started, changed=False)
            report = self._commit(lambda: lesson.propose(committing=True))
        return replace(report, seconds=time.perf_counter() - started)

    def propose(self, folder: Source, **flags: Any) -> Proposal:
        """As `learn`, but the step stays in memory. It takes no lock, and writes nothing."""
        with progress_bars(show=self._shop.progress) as progress:
            return Lesson(self._shop, folder, LearnFlags(**flags), progress).propose()

    def commit(self, proposal: Proposal, *, force: bool = False) -> StepReport:
        """Refused if the model has changed since the proposal, or if that has objections and is not forced."""
        return self._commit(lambda: proposal, force=force)

    def prepare(
        self,
        image: Pixels | None = None,
        *,
        task: Task = "segmentation",
        preset: str | None = None,
        size: Size | None = None,
        seed: int = 0,
    ) -> None:
        """Load the backbone, and keep the features of `image` in memory, so that a step that learns it is quick.

        `task`, `preset` and `size` are those that the first step will have, and mean nothing once there is a model.
        """
        shop, previous = self._shop, self._shop.current()
        if not _has_frozen_backbone(previous):
            return
        implementation = load_method("mixture")
        from cil.learner.mixture.backbone import Backbone
        from cil.learner.mixture.segmenter.preparing import prepare, stand_in_data

        if previous:
            settings = previous.manifest.settings
        else:
            flags = FixedFlags.parse(size=size, preset=preset)
            settings = flags.settings(stand_in_data(image, task), {}, implementation.configure)
        backbone = Backbone(settings, previous, device := shop.choose_device(), shop.weights, shop.resident)
        with progress_bars(show=shop.progress) as progress, device.explaining_full_memory():
            prepare(backbone, settings, image, progress)

    def learn_ahead(self, frames: Sequence[Frame], **flags: Any) -> None:
        """Train on the frames and change nothing, so that `learn` or `propose` of the same has only to judge the step.

        It replaces the step that was learned ahead before; without frames, it only drops that one. It takes no lock.
        """
        self._shop.resident.drop(AHEAD)
        if frames and _has_frozen_backbone(self._shop.current()):
            with progress_bars(show=self._shop.progress) as progress:
                Lesson(self._shop, frames, LearnFlags(**flags), progress).learn_ahead()

    def release(self) -> None:
        """Drop what `prepare` and `learn_ahead` kept. The backbone stays loaded."""
        self._shop.resident.drop(AHEAD)
        self._shop.resident.drop(PREPARED)

    def merge(self, other: PathLike, *, force: bool = False, **flags: Any) -> StepReport:
        """Take in what the model in `other` has learned. The other keywords are those of `propose_merge`."""
        return self._edit(lambda: self.propose_merge(other, **flags), force=force)

    def propose_merge(
        self,
        other: PathLike,
        *,
        seed: int = 0,
        max_drop: float | None = None,
        val: PathLike | None = None,
        comment: str | None = None,
    ) -> Proposal:
        return Editor(self._shop, seed, comment).merge(ModelFolder(other), max_drop, None if val is None else Path(val))

    def forget(self, name: str, *, seed: int = 0, comment: str | None = None) -> StepReport:
        """Remove a class, and with it the undo history and this user's cached engines."""
        return self._edit(lambda: self.propose_forget(name, seed=seed, comment=comment))

    def propose_forget(self, name: str, *, seed: int = 0, comment: str | None = None) -> Proposal:
        return Editor(self._shop, seed, comment).forget(name)

    def set_sensitivity(self, name: str, notches: int, *, comment: str | None = None) -> StepReport:
        """From -5 to 5. Each notch doubles the class's odds, so more of it is found, and more falsely."""
        return self._edit(lambda: Editor(self._shop, comment=comment).set_sensitivity(name, notches))

    def set_false_rejects(self, percent: float, *, comment: str | None = None) -> StepReport:
        """Move the threshold of the good parts, so that it rejects this share of them."""
        return self._edit(lambda: Editor(self._shop, comment=comment).set_false_rejects(percent))

    def set_unknown(self, distance: float | str, *, comment: str | None = None) -> StepReport:
        """When a classifier answers "unknown": "auto", "off", or beyond a distance."""
        return self._edit(lambda: Editor(self._shop, comment=comment).set_unknown(distance))

    def set_min_score(self, name: str, score: float, *, comment: str | None = None) -> StepReport:
        """From 0 to 1. The class's objects that score less are not reported."""
        return self._amend(lambda: history.set_min_score(self._folder, name, score, comment=comment or ""))

    def set_countable(self, name: str, countable: bool, *, comment: str | None = None) -> StepReport:
        """A class that is not countable, such as road, has masks and no objects."""
        return self._amend(lambda: history.set_countable(self._folder, name, countable, comment=comment or ""))

    def rename(self, old: str, new: str, *, comment: str | None = None) -> StepReport:
        return self._amend(lambda: history.rename(self._folder, old, new, comment=comment or ""))

    def undo(self) -> StepReport:
        """Undoing the first step leaves an empty model, whose report has step 0."""
        started = time.perf_counter()
        return step_report(history.undo(self._folder), started, changed=True)

    def redo(self) -> StepReport:
        started = time.perf_counter()
        return step_report(history.redo(self._folder), started, changed=True)

    def export(
        self,
        format: str = "onnx",
        out: PathLike | None = None,
        *,
        precision: str | None = None,
        single_tile: bool = False,
    ) -> Path:
        """Write the current step as onnx, trt or triton, and return where."""
        from cil.export.formats import export_model

        return export_model(
            self._folder.path, format, None if out is None else Path(out), precision, single_tile=single_tile
        )

    def _edit(self, propose: Callable[[], Proposal], *, force: bool = False) -> StepReport:
        self._folder.load()  # a missing model is told as that, before the lock makes a folder
        return self._commit(propose, force=force)

    def _commit(self, propose: Callable[[], Proposal], *, force: bool = False) -> StepReport:
        """`propose` runs under the lock, so that a second writer is turned away before it does the slow work."""
        with self._folder.writing() as writer:
            proposal = propose()
            if proposal.changed and callable(self._shop.progress):
                self._shop.progress("Commit", 0, 1)  # the listener's last chance to cancel
            return proposal._commit(writer, force=force)

    def _amend(self, change: Callable[[], Snapshot]) -> StepReport:
        """A change of the manifest alone, which needs no torch."""
        started, before = time.perf_counter(), self._folder.load()
        after = change()
        return step_report(after, started, changed=after.hash != before.hash)


def _has_frozen_backbone(model: Snapshot | None) -> bool:
    """The other methods' features change while they train, and they train for long."""
    return model is None or model.manifest.settings.method == "mixture"
