"""Scoring a committed step on a labelled folder."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from cil.learner.data.dataset import Dataset
from cil.learner.data.readers import read_dataset
from cil.learner.data.scoring import Scorer, Scores
from cil.learner.flags import check_task
from cil.runtime.answers.predictor import Predictor
from cil.runtime.answers.region import Region, RoiLike, TileLike
from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.manifest import Manifest
from cil.runtime.prefetch import prefetch
from cil.runtime.progress import progress_bars
from cil.runtime.wording import some
from cil.tools.evaluate.answered import AnsweredImage, answer_image
from cil.tools.evaluate.calibration import Calibration, calibration_of
from cil.tools.evaluate.objects import ObjectScorer, ObjectScores
from cil.tools.evaluate.worst import WorstImage, WorstImages


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    where: str
    engine: str
    model_hash: str
    notes: list[str]
    objects: ObjectScores | None = None  # where the labels tell objects apart
    boxes_only: bool = False  # then the pixels' scores are against filled boxes, and the objects' matter
    calibration: Calibration | None = None  # of a classifier
    worst: tuple[WorstImage, ...] = ()

    def document(self) -> dict[str, object]:
        document = self.scores.document()
        if self.objects:
            document["objects"] = asdict(self.objects)
        if self.scores.task == "classification":
            document["calibration_error"] = self.calibration.error if self.calibration else None
        return {**document, "engine": self.engine, "model_hash": self.model_hash}


def evaluate_model(
    model: Path,
    folder: Path,
    engine: str,
    *,
    roi: RoiLike = None,
    tile: TileLike = None,
    mask_threshold: int | None = None,
    worst: int = 0,
) -> Evaluation:
    """`worst` is how many of the worst images to draw."""
    snapshot, region = ModelFolder(model).load(), Region.parse(roi, tile)
    settings = snapshot.manifest.settings
    region.check_task(settings.task)
    with progress_bars() as progress:
        data = read_dataset(
            folder,
            scoring=True,
            value_range=settings.value_range,
            mask_threshold=mask_threshold,
            model_task=settings.task,
            progress=progress,
        )
        check_task(data, snapshot)
        predictor = Predictor(model, engine=engine, roi=roi, tile=tile)
        loaded = prefetch(lambda sample: (sample, *sample.load()), data.samples, ahead=4)
        examples = (answer_image(predictor, region, *item) for item in loaded)
        tracked = progress.track(examples, len(data.samples), description="Scoring")
        return _evaluate(data, snapshot.manifest, predictor, tracked, worst)


def _evaluate(
    data: Dataset, manifest: Manifest, predictor: Predictor, examples: Iterable[AnsweredImage], worst: int
) -> Evaluation:
    scorer = Scorer(data, predictor.names)
    uncountable = [int(scorer.label_of_value[record.value]) for record in manifest.classes if not record.countable]
    object_scorer = ObjectScorer(data, scorer.label_of_value, uncountable)
    worst_images = WorstImages(data, scorer, worst)
    confidences, rights = [], []
    for example in examples:
        pairs = scorer.add(example.truth, example.prediction.labels)
        matching = object_scorer.add(example)
        worst_images.consider(example, pairs, matching)
        if example.prediction.score is not None and example.prediction.labels:  # a rejection claims no confidence
            confidences.append(example.prediction.score)
            rights.append(scorer.label_of_value[example.prediction.labels] == example.truth.item())
    scores = scorer.scores()
    return Evaluation(
        scores=scores,
        where=data.where,
        engine=predictor.engine,
        model_hash=predictor.model_hash,
        notes=[*data.warnings, *_notes(data, manifest, scores)],
        objects=object_scorer.scores(),
        boxes_only=data.boxes_only,
        calibration=calibration_of(np.array(confidences), np.array(rights)) if confidences else None,
        worst=worst_images.ranked(),
    )


def _notes(data: Dataset, manifest: Manifest, scores: Scores) -> list[str]:
    unlearned = [name for name in data.names[1:] if not manifest.find(name) and name != manifest.names[0]]
    unlabelled = [name for name in scores.details if name not in data.names and name != manifest.names[0]]
    with_objects = {data.names[found.label] for sample in data.samples for found in sample.objects}
    uncountable = [name for name in sorted(with_objects) if (record := manifest.find(name)) and not record.countable]
    lists = {
        "These classes are not countable, so their objects are not scored": uncountable,
        "The model has not learned these classes, which score 0": unlearned,
        "The folder has no labels of these classes, so every answer of them counts as wrong": unlabelled,
        "These classes have boxes only, so their pixels are scored against filled boxes. Judge them as objects": [
            data.names[label] for label in data.boxed
        ],
    }
    return [f"{cause}: {some(names, 20)}" for cause, names in lists.items() if names]
