"""Scoring a committed step on a labelled folder."""

from dataclasses import dataclass
from pathlib import Path

from cil.learner.flags import check_task
from cil.learner.readers import read_dataset
from cil.learner.scoring import Scores, score_dataset
from cil.runtime.folder import ModelFolder
from cil.runtime.predictor import Predictor
from cil.runtime.progress import progress_bars


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    where: str
    engine: str
    model_hash: str
    notes: list[str]


def evaluate_model(model: Path, folder: Path, engine: str) -> Evaluation:
    snapshot = ModelFolder(model).load()
    with progress_bars() as progress:
        data = read_dataset(folder, scoring=True, value_range=snapshot.manifest.settings.value_range, progress=progress)
        check_task(data, snapshot)
        predictor = Predictor(model, engine=engine)
        scores = score_dataset(data, predictor.names, lambda image: predictor.predict(image).labels, progress)
    notes = list(data.warnings)
    if unlearned := [name for name in data.names[1:] if not snapshot.manifest.find(name)]:
        notes.append(f"The model has not learned these classes, which score 0: {', '.join(unlearned)}")
    return Evaluation(scores, data.where, predictor.engine, predictor.model_hash, notes)
