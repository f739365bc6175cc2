"""Scoring a committed step on a labelled folder."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
from rich.progress import Progress

from cil.learner.data.dataset import Dataset
from cil.learner.data.readers import read_dataset
from cil.learner.data.scoring import Scorer, Scores
from cil.learner.flags import check_task
from cil.learner.steps.records import is_learned
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region, RoiLike, TileLike
from cil.runtime.engines.choice import open_engine
from cil.runtime.engines.engine import with_newest_step
from cil.runtime.model.folder import ModelFolder, Snapshot
from cil.runtime.model.history import with_min_score
from cil.runtime.model.manifest import Manifest
from cil.runtime.prefetch import prefetch
from cil.runtime.progress import progress_bars
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.rules import CANNOT_JUDGE
from cil.runtime.wording import some
from cil.tools.evaluate.answered import AnsweredImage, answer_image
from cil.tools.evaluate.calibration import Calibration, calibration_of
from cil.tools.evaluate.objects import ObjectScorer, ObjectScores
from cil.tools.evaluate.parts import PartScorer, PartScores, worst_parts
from cil.tools.evaluate.worst import WorstImage, WorstImages


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    where: str
    engine: str
    model_hash: str
    notes: list[str]
    min_scores: dict[str, float]  # of each of the model's classes, as they were applied
    objects: ObjectScores | None = None  # where the labels tell objects apart
    parts: PartScores | None = None
    boxes_only: bool = False  # then the pixels' scores are against filled boxes, and the objects' matter
    calibration: Calibration | None = None  # of a classifier
    worst: tuple[WorstImage, ...] = ()
    worst_parts: tuple[WorstImage, ...] = ()

    def document(self) -> dict[str, object]:
        document = self.scores.document()
        if self.objects:
            document["objects"] = asdict(self.objects)
        if self.parts:
            document["parts"] = asdict(self.parts)
        if self.scores.task == "classification":
            document["calibration_error"] = self.calibration.error if self.calibration else None
        else:
            document["min_scores"] = self.min_scores
        return {**document, "engine": self.engine, "model_hash": self.model_hash, "notes": self.notes}


def evaluate_model(
    model: Path,
    folder: Path,
    engine: str,
    *,
    roi: RoiLike = None,
    tile: TileLike = None,
    layout: Layout | None = None,
    min_scores: Mapping[str, float] | None = None,
    mask_threshold: int | None = None,
    format: str | None = None,
    assume: str | Sequence[str] = (),
    worst: int = 0,
) -> Evaluation:
    """`min_scores` stand in for the model's own. `worst` is how many of the worst images, and parts, to draw."""

    def adjusted(snapshot: Snapshot) -> Snapshot:
        manifest = snapshot.manifest
        for name, score in (min_scores or {}).items():
            manifest = manifest.with_changed(with_min_score(manifest, manifest.require(name), score))
        return dataclasses.replace(snapshot, manifest=manifest)

    snapshot, region = adjusted(ModelFolder(model).load()), Region.parse(roi, tile)
    settings = snapshot.manifest.settings
    region.check_task(settings.task)
    with progress_bars() as progress:
        data = read_dataset(
            folder,
            scoring=True,
            value_range=settings.value_range,
            mask_threshold=mask_threshold,
            model_task=settings.task,
            format=format,
            assume=assume,
            progress=progress,
        )
        check_task(data, snapshot)
        step = LoadedStep(with_newest_step(snapshot.folder, lambda new: open_engine(adjusted(new), engine)), region)
        return _evaluate(data, step, (layout or Layout()).used_at(*data.samples[0].size_wh), worst, progress)


def _evaluate(data: Dataset, step: LoadedStep, layout: Layout, worst: int, progress: Progress) -> Evaluation:
    manifest, names = step.manifest, _short_names(data)
    scorer = Scorer(data, step.names)
    uncountable = [int(scorer.label_of_value[record.value]) for record in manifest.classes if not record.countable]
    object_scorer = ObjectScorer(data, scorer.label_of_value, scorer.names, uncountable, layout)
    part_scorer, worst_images = PartScorer(data, scorer.label_of_value, layout), WorstImages(data, scorer)
    confidences, rights, declined = [], [], []
    loaded = prefetch(lambda sample: (sample, *sample.load()), data.samples, ahead=4)
    for name, item in zip(names, progress.track(loaded, len(names), description="Scoring"), strict=True):
        example = answer_image(step, *item)
        worst_images.add(example, scorer.add(example.truth, example.prediction.labels), object_scorer.add(example))
        part_scorer.add(example, name)
        declined += [name] * (example.prediction.verdict == CANNOT_JUDGE)
        if example.prediction.score is not None and example.prediction.labels:  # a rejection claims no confidence
            confidences.append(example.prediction.score)
            rights.append(scorer.label_of_value[example.prediction.labels] == example.truth.item())
    scores, objects, parts = scorer.scores(), object_scorer.scores(), part_scorer.scores()

    def answered(index: int) -> AnsweredImage:
        return answer_image(step, data.samples[index], *data.samples[index].load())

    def shown(index: int, labels: Sequence[int]) -> WorstImage:
        return worst_images.show(example := answered(index), names[index], object_scorer.match(example), labels)

    by_f1 = objects and data.boxes_only and {name: item.f1 or 0 for name, item in objects.by_class.items()}
    chosen = worst_images.chosen(worst if manifest.classes else 0, by_f1 or scores.by_class)
    wrong_parts = worst_parts(parts, worst) if parts and parts.has_verdicts else []
    return Evaluation(
        scores=scores,
        where=data.where,
        engine=step.engine.name,
        model_hash=step.hash,
        notes=[*data.warnings, *_notes(data, manifest, scores, declined)],
        min_scores={record.name: record.min_score for record in manifest.classes},
        objects=objects,
        parts=parts,
        boxes_only=data.boxes_only,
        calibration=calibration_of(np.array(confidences), np.array(rights)) if confidences else None,
        worst=tuple(shown(index, labels) for index, labels in chosen.items()),
        worst_parts=tuple(worst_images.show_part(answered(names.index(part.name)), part) for part in wrong_parts),
    )


def _short_names(data: Dataset) -> list[str]:
    """Without the folders that all of them lie in."""
    paths = [Path(sample.name).parts for sample in data.samples]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join(parts[shared:]) for parts in paths]


def _notes(data: Dataset, manifest: Manifest, scores: Scores, declined: list[str]) -> list[str]:
    unlearned = [name for name in data.names[1:] if not manifest.find(name) and name != manifest.names[0]]
    unlabelled = [name for name in scores.details if name not in data.names and name != manifest.names[0]]
    with_objects = {data.names[found.label] for sample in data.samples for found in sample.objects}
    uncountable = [name for name in sorted(with_objects) if (record := manifest.find(name)) and not record.countable]
    lists = {
        "The model says that it cannot judge these images, and its answers are scored all the same": declined,
        "These classes are not countable, so their objects are not scored": uncountable,
        "The model has not learned these classes, which score 0": unlearned if manifest.classes else [],
        "The folder has no labels of these classes, so every answer of them counts as wrong": unlabelled,
        "These classes have boxes only, so their pixels are scored against filled boxes. Judge them as objects": [
            data.names[label] for label in data.boxed
        ],
    }
    learned = ["The model has learned these very images, so these scores flatter it."] * is_learned(manifest, data)
    return learned + [f"{cause}: {some(names, 20)}" for cause, names in lists.items() if names]
