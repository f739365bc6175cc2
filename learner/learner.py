"""`cil.Learner`: the Python interface to changing a model."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace

from cil.learner import records
from cil.learner.dataset import Dataset
from cil.learner.editing import Editor
from cil.learner.flags import FixedFlags, Size, check_choice_of_classes, check_range, check_task, parse_size
from cil.learner.frames import Frame, frames_dataset
from cil.learner.method import Request, Step, load_method
from cil.learner.outlines.boxes import sam_loader, with_masks_for_boxes
from cil.learner.report import StepReport, check_drops, step_report
from cil.learner.resident import Resident
from cil.learner.step import commit_outcome, images_to_check, old_class_scores, score_outcome
from cil.learner.verify import check_export, require_runtime
from cil.runtime import history
from cil.runtime.errors import CilError
from cil.runtime.folder import ModelFolder, Snapshot
from cil.runtime.manifest import Manifest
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
    ) -> StepReport:
        """Learn one folder, or frames in memory. The arguments are the flags of `cil learn`; see docs/commands.md."""
        from cil.learner.readers import read_background, read_dataset, wanted_range

        started = time.perf_counter()
        for flag, value in {"--min-images": min_images, "--budget": budget, "--epochs": epochs}.items():
            check_range(flag, value, 1)
        for flag, number in {"--seed": seed, "--max-drop": max_drop, "--unknown": unknown}.items():
            check_range(flag, number, 0)
        check_choice_of_classes(classes, background=background)
        flags = FixedFlags(method, backbone, None if size is None else parse_size(size), preset, min_images)
        flags.check(self._current())
        wanted = wanted_range(self._current(), value_range)
        chosen = {name: str(value) for name, value in (options or {}).items()}
        # Under torchrun every process trains, and the first alone commits.
        commits = os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
        with progress_bars(show=commits and self._progress) as progress:
            if isinstance(folder, Dataset):
                data = folder
            elif not isinstance(folder, str | os.PathLike):
                if background or classes is not None:
                    raise CilError("background and classes are for folders. Frames say themselves what they show.")
                data = frames_dataset(folder, model.manifest if (model := self._current()) else None)
            elif background:
                data = read_background(Path(folder), value_range=wanted, progress=progress)
            else:
                data = read_dataset(
                    Path(folder), classes=classes, value_range=wanted, mask_threshold=mask_threshold, progress=progress
                )
            judge = (
                None
                if val is None
                else read_dataset(
                    Path(val), scoring=True, value_range=wanted, mask_threshold=mask_threshold, progress=progress
                )
            )
            self._check_data(data, judge)
            with self._folder.writing() if commits else nullcontext() as writer:
                previous = self._current()
                flags.check(previous)
                if previous and records.is_learned(previous.manifest, data):
                    if _with_limits(previous.manifest, budget, unknown) != previous.manifest:
                        raise CilError(
                            f"{data.where} is already learned, and --budget and --unknown change only with a step. "
                            "Give them with the next folder, or run `cil undo` and learn this one again."
                        )
                    return step_report(previous, started, changed=False, notes=(f"{data.where} is already learned.",))
                implementation = load_method(previous.manifest.settings.method if previous else method or "mixture")
                require_runtime()
                from cil.learner.device import choose_device

                load_sam = None if fill_boxes else sam_loader(self._device, self._weights)
                data = with_masks_for_boxes(data, load_sam, progress)
                if previous:
                    check_task(data, previous)
                    manifest = previous.manifest
                else:
                    settings = implementation.configure(Request(backbone, flags.size, preset, chosen), data)
                    manifest = Manifest.empty(
                        replace(settings, min_images=min_images or 1, value_range=data.value_range)
                    )
                manifest, values = records.admit_classes(_with_limits(manifest, budget, unknown), data)
                if max_drop is not None and previous and not judge and manifest.settings.method != "mixture":
                    raise CilError(f"--max-drop needs --val DIR with {manifest.settings.method}, whose features move.")
                record = records.learning_record(data, values, seed)
                step = Step(
                    data=data,
                    values=values,
                    manifest=manifest,
                    previous=previous,
                    device=choose_device(self._device),
                    progress=progress,
                    seed=seed,
                    epochs=epochs,
                    options=chosen,
                    weights=self._weights,
                    checkpoint=self._folder.checkpoint_path,
                    tensor_budget=records.tensor_budget(manifest, record),
                    resident=self._resident,
                )
                outcome = implementation.learn(step)
                if writer is None:
                    return StepReport(len(manifest.steps) + 1, False, (), 0, "", time.perf_counter() - started)
                agreement = check_export(outcome, previous, images_to_check(step))
                old_classes, judged_on, remarks = old_class_scores(step, outcome, judge)
                if max_drop is not None and judged_on:
                    check_drops(old_classes, max_drop, judged_on)
                validation = score_outcome(step, outcome, data.validation).document() if data.validation else None
                committed = commit_outcome(writer, manifest, record, outcome)
                self._folder.checkpoint_path.unlink(missing_ok=True)
        return step_report(
            committed,
            started,
            changed=True,
            learned=True,
            device=str(outcome.device or step.device),
            images=len(data.samples),
            export_agreement=agreement,
            old_classes=old_classes,
            judged_on=judged_on,
            validation=validation,
            notes=(*data.warnings, *outcome.notes, *remarks, *self._warnings_about_place(folder)),
        )

    def merge(self, other: PathLike, *, seed: int = 0, max_drop: float | None = None) -> StepReport:
        """Take in what the model in `other` has learned."""
        return Editor(self._folder, self._device, self._progress, self._resident, seed, max_drop).merge(
            ModelFolder(other)
        )

    def forget(self, name: str, *, seed: int = 0) -> StepReport:
        """Remove a class, and the undo history with it."""
        return Editor(self._folder, self._device, self._progress, self._resident, seed).forget(name)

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

    def _check_data(self, data: Dataset, judge: Dataset | None) -> None:
        model = self._current()
        if model is None and len(data.names) == 1:
            raise CilError(
                f"{data.where} holds background alone, and there is no model to correct. Learn a class first."
            )
        if model:
            check_task(data, model)
        if model and judge:
            check_task(judge, model)
            if not any(model.manifest.find(name) for name in judge.names[1:]):
                raise CilError(f"--val {judge.where} labels none of the model's classes. Give a folder that does.")


def _with_limits(manifest: Manifest, budget: int | None, unknown: float | None) -> Manifest:
    settings = manifest.settings
    if unknown is not None:
        if (settings.method, settings.task) != ("mixture", "classification"):
            raise CilError("--unknown is for classification with the mixture method. Leave it out.")
        settings = replace(settings, unknown=float(unknown) or None)
    return replace(manifest, settings=replace(settings, budget=budget or settings.budget))
