"""Judging what a method made, and committing it."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from cil.learner.dataset import Dataset
from cil.learner.method import Outcome, Step
from cil.learner.readers.listing import some
from cil.learner.scoring import Scores, score_dataset
from cil.runtime.arrays import Labels, Pixels
from cil.runtime.errors import CilError
from cil.runtime.folder import Snapshot, Writer
from cil.runtime.images import resize_image, resize_labels
from cil.runtime.manifest import Manifest, Role, StepRecord
from cil.runtime.names import name_key
from cil.runtime.store import Store, encode_store

CHECKED_IMAGES = {"segmentation": 1, "classification": 4}  # one image has enough pixels


def images_to_check(step: Step) -> Pixels:
    size, count = step.manifest.settings.size, CHECKED_IMAGES[step.data.task]
    return np.stack([resize_image(sample.load()[0], size) for sample in step.data.samples[:count]])


def score_outcome(step: Step, outcome: Outcome, data: Dataset) -> Scores:
    def answer(image: Pixels) -> Labels:
        labels = outcome.reference(resize_image(image, step.manifest.settings.size)[None])[0]
        return resize_labels(labels, (image.shape[1], image.shape[0])) if labels.ndim else labels

    return score_dataset(data, step.manifest.names, answer, step.progress, others_are_background=True)


def old_class_scores(
    step: Step, outcome: Outcome, val: Dataset | None
) -> tuple[dict[str, tuple[float, float]], str | None, tuple[str, ...]]:
    """Each old class before and after the step, what that was measured on, and notes."""
    if step.previous is None:
        return {}, None, ()
    estimates = named_scores(outcome.replay_scores, step.manifest)
    if val is None:
        return estimates, "replayed samples" if estimates else None, ()
    from cil.runtime.predictor import Predictor

    old = Predictor(step.previous.folder.path)
    before = score_dataset(
        val, old.names, lambda image: old.predict(image).labels, step.progress, others_are_background=True
    )
    after = score_outcome(step, outcome, val)
    known = {name_key(record.name): record.name for record in step.previous.manifest.classes}
    measured = {
        known[name_key(name)]: (was, after.by_class[name])
        for name, was in before.by_class.items()
        if name_key(name) in known
    }
    missing = some(repr(name) for name in known.values() if name not in measured)
    instead = "They are judged on replayed samples." if estimates else "They are not judged."
    return estimates | measured, val.where, (f"{val.where} has no labels of {missing}. {instead}",) if missing else ()


def named_scores(scores: Mapping[int, tuple[float, float]], manifest: Manifest) -> dict[str, tuple[float, float]]:
    return {record.name: scores[record.value] for record in manifest.classes if record.value in scores}


def commit_outcome(writer: Writer, manifest: Manifest, record: StepRecord, outcome: Outcome) -> Snapshot:
    tensor_bytes = sum(tensor.nbytes for tensor in outcome.tensors.values())
    store = Store(manifest.with_step(replace(record, tensor_bytes=tensor_bytes)), outcome.tensors)
    _check_budget(store, outcome)
    return writer.commit(store, outcome.objects, keep_history=record.kind != "forget")


def _check_budget(store: Store, outcome: Outcome) -> None:
    budget = store.manifest.settings.budget
    roles: set[Role] = {*store.manifest.objects, *outcome.objects, "previous"}
    named = replace(store.manifest, objects=dict.fromkeys(roles, "f" * 64))
    if budget is not None and (size := len(encode_store(Store(named, store.tensors)))) > budget:
        raise CilError(
            f"The store needs at least {size:,} bytes for these classes, and --budget is {budget:,}. "
            "The model is unchanged. Raise --budget."
        )
