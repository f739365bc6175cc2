"""`cil.Learner`: the Python interface to changing a model."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace
from rich.progress import Progress

from cil.learner.data.dataset import Dataset
from cil.learner.data.frames import Frame
from cil.learner.data.outlines.boxes import sam_loader, with_masks_for_boxes
from cil.learner.flags import FixedFlags, Size, check_range, check_task
from cil.learner.method import Step, load_method
from cil.learner.resident import AHEAD, PREPARED, Resident
from cil.learner.steps import records
from cil.learner.steps.ahead import StepAhead, identity
from cil.learner.steps.class_sizes import ClassSizes, class_sizes
from cil.learner.steps.editing import Editor
from cil.learner.steps.proposal import propose
from cil.learner.steps.reading import ReadOptions
from cil.learner.steps.report import StepReport, step_report
from cil.learner.steps.verify import require_runtime
from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.model import history
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.model.manifest import Manifest, Task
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
        self._device = device
        self._weights = None if weights is None else Path(weights)
        self._progress = progress
        self._resident = Resident()

    def learn(
        self,
        folder: PathLike | Sequence[Frame] | Dataset,
        *,
        background: bool = False,
        classes: Sequence[str] | None = None,
        method: str | None = None,
        backbone: str | None = None,
        size: Size | None = None,
        preset: str | None = None,
        min_images: int | None = None,
        budget: int | None = None,
        unknown: float | None = None,
        seed: int = 0,
        epochs: int | None = None,
        options: Mapping[str, object] | None = None,
        max_drop: float | None = None,
        val: PathLike | None = None,
        value_range: str | tuple[float, float] | None = None,
        mask_threshold: int | None = None,
        fill_boxes: bool = False,
        tile: Size | None = None,
    ) -> StepReport:
        """Learn one folder, or frames in memory. The arguments are the flags of `cil learn`; see docs/commands.md."""
        started = time.perf_counter()
        for flag, value in {"--min-images": min_images, "--budget": budget, "--epochs": epochs}.items():
            check_range(flag, value, 1)
        for flag, number in {"--seed": seed, "--max-drop": max_drop, "--unknown": unknown}.items():
            check_range(flag, number, 0)
        flags = FixedFlags.parse(method, backbone, size, preset, min_images, tile)
        flags.check(self._current())
        reading = ReadOptions.of(self._current(), classes, background, value_range, mask_threshold)
        chosen = {name: str(value) for name, value in (options or {}).items()}
        # Under torchrun every process trains, and the first alone commits.
        commits = os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
        with progress_bars(show=commits and self._progress) as progress:
            data = reading.step_data(folder, progress)
            val_data = None if val is None else reading.scoring_data(Path(val), progress)
            with self._folder.writing() if commits else nullcontext() as writer:
                previous = self._current()
                flags.check(previous)
                if previous and records.is_learned(previous.manifest, data):
                    _refuse_new_limits(previous.manifest, data, budget, unknown)
                    return step_report(previous, started, changed=False, notes=(f"{data.where} is already learned.",))
                implementation = load_method(previous.manifest.settings.method if previous else method or "mixture")
                require_runtime()
                data = with_masks_for_boxes(
                    data, None if fill_boxes else sam_loader(self._device, self._weights), progress
                )
                if previous:
                    check_task(data, previous)
                    manifest, sizes = previous.manifest, ClassSizes({})
                else:
                    manifest = Manifest.empty(flags.settings(data, chosen, implementation.configure))
                    sizes = class_sizes(data, manifest.settings)
                if max_drop is not None and previous and not val_data and manifest.settings.method != "mixture":
                    raise CilError(f"--max-drop needs --val DIR with {manifest.settings.method}, whose features move.")
                step = self._step(
                    data, _with_limits(manifest, budget, unknown), previous, progress, seed, epochs, chosen
                )
                ahead: StepAhead | None = self._resident.take(AHEAD, identity(step))
                proposal = ahead.proposal if ahead else propose(step, implementation)
                if writer is None:
                    return StepReport(len(manifest.steps) + 1, False, (), 0, "", time.perf_counter() - started)
                agreement = ahead.export_agreement if ahead else proposal.check_export()
                judgement = proposal.judge(val_data)
                judgement.check(max_drop)
                validation = proposal.score(data.validation).document() if data.validation else None
                if callable(self._progress):
                    self._progress("Commit", 0, 1)  # the listener's last chance to cancel
                committed = proposal.commit(writer)
                self._folder.checkpoint_path.unlink(missing_ok=True)
        outcome = proposal.outcome
        return step_report(
            committed,
            started,
            changed=True,
            learned=True,
            device=str(outcome.device or step.device),
            images=len(data.samples),
            export_agreement=agreement,
            judgement=judgement,
            validation=validation,
            fit={step.manifest.names[value]: fit for value, fit in outcome.fit.items()},
            class_sizes=sizes.sides,
            notes=(*data.warnings, *sizes.notes, *outcome.notes, *self._warnings_about_place(folder)),
        )

    def _step(
        self,
        data: Dataset,
        manifest: Manifest,
        previous: Snapshot | None,
        progress: Progress,
        seed: int,
        epochs: int | None,
        options: Mapping[str, str],
    ) -> Step:
        from cil.learner.device import choose_device

        manifest, values = records.admit_classes(manifest, data)
        return Step(
            data=data,
            values=values,
            manifest=manifest,
            previous=previous,
            device=choose_device(self._device),
            progress=progress,
            seed=seed,
            epochs=epochs,
            options=options,
            weights=self._weights,
            checkpoint=self._folder.checkpoint_path,
            resident=self._resident,
        )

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
        previous = self._current()
        if previous and previous.manifest.settings.method != "mixture":
            return  # its features change while it trains
        implementation = load_method("mixture")
        from cil.learner.device import choose_device
        from cil.learner.mixture.backbone import Backbone
        from cil.learner.mixture.segmenter.preparing import prepare, stand_in_data

        if previous:
            settings = previous.manifest.settings
        else:
            flags = FixedFlags.parse(size=size, preset=preset)
            settings = flags.settings(stand_in_data(image, task), {}, implementation.configure)
        backbone = Backbone(settings, previous, device := choose_device(self._device), self._weights, self._resident)
        with progress_bars(show=self._progress) as progress, device.explaining_full_memory():
            prepare(backbone, settings, image, seed, progress)

    def learn_ahead(
        self, frames: Sequence[Frame], *, preset: str | None = None, size: Size | None = None, tile: Size | None = None
    ) -> None:
        """Learn the frames and change nothing, so that a `learn` of the same frames and model has only to commit.

        It replaces the step that was learned ahead before; without frames, it only drops that one. It takes no lock.
        """
        self._resident.drop(AHEAD)
        if not frames:
            return
        flags, previous = FixedFlags.parse(size=size, preset=preset, tile=tile), self._current()
        flags.check(previous)
        if previous and previous.manifest.settings.method != "mixture":
            return  # the others train for long, and write checkpoints
        mixture = load_method("mixture")
        with progress_bars(show=self._progress) as progress:
            data = ReadOptions.of(previous, None, False, None, None).step_data(frames, progress)
            data = with_masks_for_boxes(data, sam_loader(self._device, self._weights), progress)
            manifest = previous.manifest if previous else Manifest.empty(flags.settings(data, {}, mixture.configure))
            step = self._step(data, manifest, previous, progress, seed=0, epochs=None, options={})
            proposal = propose(step, mixture)
            self._resident.get(AHEAD, identity(step), lambda: StepAhead(proposal, proposal.check_export()))

    def release(self) -> None:
        """Drop what `prepare` and `learn_ahead` kept. The backbone stays loaded."""
        self._resident.drop(AHEAD)
        self._resident.drop(PREPARED)

    def merge(self, other: PathLike, *, seed: int = 0, max_drop: float | None = None) -> StepReport:
        """Take in what the model in `other` has learned."""
        return Editor(self._folder, self._device, self._progress, self._resident, seed, max_drop).merge(
            ModelFolder(other)
        )

    def forget(self, name: str, *, seed: int = 0) -> StepReport:
        """Remove a class, and the undo history with it."""
        return Editor(self._folder, self._device, self._progress, self._resident, seed).forget(name)

    def set_sensitivity(self, name: str, notches: int) -> StepReport:
        """From -5 to 5. Each notch doubles the class's odds, so more of it is found, and more falsely."""
        return Editor(self._folder, self._device, self._progress, self._resident, 0).set_sensitivity(name, notches)

    def set_countable(self, name: str, countable: bool) -> StepReport:
        """A class that is not countable, such as road, has masks and no objects."""
        started, before = time.perf_counter(), self._folder.load()
        after = history.set_countable(self._folder, name, countable)
        return step_report(after, started, changed=after.hash != before.hash)

    def rename(self, old: str, new: str) -> StepReport:
        started, before = time.perf_counter(), self._folder.load()
        after = history.rename(self._folder, old, new)
        return step_report(after, started, changed=after.hash != before.hash)

    def undo(self) -> StepReport:
        started = time.perf_counter()
        return step_report(history.undo(self._folder), started, changed=True)

    def export(self, format: str = "onnx", out: PathLike | None = None, *, precision: str | None = None) -> Path:
        """Write the current step as onnx, trt or triton, and return where."""
        from cil.export.formats import export_model

        return export_model(self._folder.path, format, None if out is None else Path(out), precision)

    def _current(self) -> Snapshot | None:
        return self._folder.load() if self._folder.exists() else None

    def _warnings_about_place(self, folder: object) -> list[str]:
        inside = isinstance(folder, str | os.PathLike) and self._folder.path.resolve().is_relative_to(
            Path(folder).resolve()
        )
        return [f"The model is inside {folder}. Move it out before you delete that folder."] if inside else []


def _refuse_new_limits(manifest: Manifest, data: Dataset, budget: int | None, unknown: float | None) -> None:
    if _with_limits(manifest, budget, unknown) != manifest:
        raise CilError(
            f"{data.where} is already learned, and --budget and --unknown change only with a step. "
            "Give them with the next folder, or run `cil undo` and learn this one again."
        )


def _with_limits(manifest: Manifest, budget: int | None, unknown: float | None) -> Manifest:
    settings = manifest.settings
    if unknown is not None:
        if (settings.method, settings.task) != ("mixture", "classification"):
            raise CilError("--unknown is for classification with the mixture method. Leave it out.")
        settings = replace(settings, unknown=float(unknown) or None)
    return replace(manifest, settings=replace(settings, budget=budget or settings.budget))
