"""A step that learns from images, from its flags to its proposal."""

import os
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.progress import Progress

from cil.learner.data.dataset import Dataset, Sample
from cil.learner.data.frames import Frame
from cil.learner.data.outlines.boxes import sam_loader, with_masks_for_boxes
from cil.learner.flags import LearnFlags, check_task
from cil.learner.method import Step, load_method
from cil.learner.resident import AHEAD, picture_key
from cil.learner.steps import records
from cil.learner.steps.class_sizes import Sizing, size_step
from cil.learner.steps.draft import Draft, draft_step
from cil.learner.steps.guard import Guard, refusal
from cil.learner.steps.proposal import Proposal
from cil.learner.steps.reading import ReadOptions
from cil.learner.steps.replies import checked_samples, served_pictures
from cil.learner.steps.report import step_report
from cil.learner.steps.review import review_step
from cil.learner.steps.serving import KnownFeatures, Serving
from cil.learner.steps.verify import check_export, require_runtime
from cil.learner.steps.workshop import Workshop
from cil.runtime.errors import CilError
from cil.runtime.model.folder import Snapshot
from cil.runtime.model.manifest import Manifest, canonical_json
from cil.runtime.prefetch import prefetch
from cil.runtime.vision.images import resize_image

Source = str | os.PathLike[str] | Sequence[Frame] | Dataset
CHECKED_IMAGES = {"segmentation": 1, "classification": 4}  # one image has enough pixels


class _Trained(NamedTuple):
    draft: Draft
    features: KnownFeatures  # of the checked images
    export_agreement: float


class Lesson:
    """Making one reads the images and checks them, which needs no lock."""

    def __init__(self, shop: Workshop, source: Source, flags: LearnFlags, progress: Progress) -> None:
        self._shop, self._flags, self._progress, self._started = shop, flags, progress, time.perf_counter()
        self._frames = () if isinstance(source, str | os.PathLike | Dataset) else source
        model = shop.current()
        flags.check(model)
        if not flags.force:
            _refuse_model_inside(shop.folder.path, source)
        reading = ReadOptions.of(
            model,
            flags.classes,
            flags.background,
            flags.value_range,
            flags.mask_threshold,
            good=flags.good or flags.view,
            format=flags.format,
            assume=flags.assume,
        )
        self._data = reading.step_data(source, progress)
        if flags.good or flags.view:
            self._data = records.unlabelled(self._data, "good" if flags.good else "view")
        val_reading = replace(reading, background=False, good=False, format=None)
        self._val = None if flags.val is None else val_reading.scoring_data(Path(flags.val), progress)

    def propose(self, *, committing: bool = False) -> Proposal:
        """A step that is `committing` holds the lock, so it may keep a checkpoint, and stops at an early objection."""
        previous, flags = self._shop.current(), self._flags
        if previous and records.is_learned(previous.manifest, self._data):
            flags.refuse_new_limits(previous.manifest, self._data.where)
            notes = (f"{self._data.where} is already learned.",)
            return Proposal(step_report(previous, self._started, changed=False, notes=notes), previous)
        step, sizes = self._plan(previous, committing=committing)
        for note in () if self._progress.disable else sizes.notes:
            self._progress.console.print(f"note: {note}", markup=False, highlight=False, soft_wrap=True)
        with step.device.explaining_full_memory():
            checked = self._checked(step)
            trained = self._shop.resident.take(AHEAD, self._identity(step)) or self._train(step, checked)
            serving = Serving(trained.draft, trained.features)
            review = review_step(step, serving, Guard(flags.max_drop), checked, self._frames, self._val)
        outcome = trained.draft.outcome
        review["objections"] = (*sizes.objections, *review["objections"])
        review["notes"] = (*step.data.warnings, *sizes.notes, *outcome.notes, *review["notes"])
        report = step_report(
            trained.draft.snapshot,
            self._started,
            changed=True,
            learned=True,
            device=str(outcome.device or step.device),
            images=len(step.data.samples),
            export_agreement=trained.export_agreement,
            class_sizes=sizes.sides,
            early_notes=(*self._data.warnings, *sizes.notes),
            **review,
        )
        return Proposal(report, previous, serving, flags.force)

    def learn_ahead(self) -> None:
        step = self._plan(self._shop.current(), committing=False)[0]
        with step.device.explaining_full_memory():
            trained = self._train(step, self._checked(step))
        self._shop.resident.get(AHEAD, self._identity(step), lambda: trained)

    def assist(self) -> None:
        """Under torchrun every process trains, and the first alone judges and commits."""
        previous = self._shop.current()
        if not (previous and records.is_learned(previous.manifest, self._data)):
            step = self._plan(previous, committing=True)[0]
            draft_step(step, load_method(step.manifest.settings.method))

    def _plan(self, previous: Snapshot | None, *, committing: bool) -> tuple[Step, Sizing]:
        """All that can be refused before training."""
        shop, flags, data = self._shop, self._flags, self._data
        flags.check(previous)
        if previous and not flags.view:
            check_task(data, previous)
        method = load_method(previous.manifest.settings.method if previous else flags.method or "mixture")
        require_runtime()
        sizes = size_step(data, previous.manifest if previous else None, flags.fixed, method.configure, flags.chosen)
        if committing and sizes.objections and not flags.force:
            raise refusal(sizes.objections)
        manifest = flags.with_limits(previous.manifest if previous else Manifest.empty(sizes.settings))
        data = with_masks_for_boxes(
            data, None if flags.fill_boxes else sam_loader(shop.device, shop.weights), self._progress
        )
        manifest, values = records.admit_classes(manifest, data)
        step = Step(
            data=data,
            values=values,
            manifest=manifest,
            previous=previous,
            device=shop.choose_device(),
            progress=self._progress,
            seed=flags.seed,
            epochs=flags.epochs,
            options=flags.chosen,
            weights=shop.weights,
            checkpoint=shop.folder.checkpoint_path if committing else None,
            resident=shop.resident,
            good=flags.good,
            view=flags.view,
        )
        return step, sizes

    def _checked(self, step: Step) -> list[Sample]:
        """The images on which the guard runs both models. A method that trains its backbone has no features to lend."""
        settings = step.manifest.settings
        trains_classes = bool(step.manifest.classes) and not step.view
        is_judged = (settings.method, settings.task) == ("mixture", "segmentation") and trains_classes
        return checked_samples(step.data, settings, every=bool(self._frames)) if is_judged else []

    def _train(self, step: Step, checked: Sequence[Sample]) -> _Trained:
        settings = step.manifest.settings

        def keys_of(sample: Sample) -> list[bytes]:
            return [picture_key(picture) for _, picture in served_pictures(sample.load()[0], settings)]

        with step.resident.collecting({key for keys in prefetch(keys_of, checked) for key in keys}) as features:
            draft = draft_step(step, load_method(settings.method), self._flags.comment)
        draft.check_budget()
        samples = step.data.samples[: CHECKED_IMAGES[settings.task]]
        images = np.stack([resize_image(sample.load()[0], settings.size) for sample in samples])
        return _Trained(draft, features, check_export(draft.outcome, step.previous, images))

    def _identity(self, step: Step) -> Hashable:
        """All that a draft depends on. The digest alone does not tell outlined boxes from filled ones."""
        data, model = step.data, step.previous.hash if step.previous else None
        choices = step.seed, step.epochs, tuple(step.options.items()), self._flags.comment
        return data.digest, data.pixel_counts, model, canonical_json(step.manifest), choices


def _refuse_model_inside(model: Path, source: Source) -> None:
    if isinstance(source, str | os.PathLike) and model.resolve().is_relative_to(Path(source).expanduser().resolve()):
        raise CilError(
            f"The model {model} lies inside {source}, and would be lost when those images are deleted. "
            "Give --model a folder outside it, or --force to keep it there."
        )
