"""The steps for which STAR and PRAKA have no answer, refused before any training."""

from cil.learner.data.dataset import Dataset
from cil.learner.method import Step
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task


def require_task(data: Dataset, task: Task, method: str) -> None:
    if data.task != task:
        other = "praka" if task == "segmentation" else "star"
        raise CilError(
            f"{data.where} is a {data.task} folder, and {method} does {task} only. Use --method {other} or mixture."
        )


def admit_step(step: Step, *, bytes_a_class: int) -> None:
    method, where = step.manifest.settings.method, step.data.where
    if len(step.values) == 1:
        raise CilError(
            f"{where} holds background alone, and a {method} step must bring a new class. Add these images, with empty "
            "masks, to the next class's folder, or use a model made with --method mixture."
        )
    old = step.previous.manifest.classes if step.previous else ()
    if known := [repr(record.name) for record in old if record.value in step.values]:
        raise CilError(
            f"{where} labels {', '.join(known)}, which the model already has, and {method} learns each class once. "
            "Name only the new classes with --classes, or use a model made with --method mixture."
        )
    needed = bytes_a_class * len(step.manifest.classes) + 4  # both methods share one float32 among all classes
    if step.tensor_budget is not None and needed > step.tensor_budget:
        budget = step.manifest.settings.budget or 0
        raise CilError(
            f"{method} stores {bytes_a_class:,} bytes a class and cannot shrink them to fit --budget {budget:,}. "
            f"The model is unchanged. Give --budget {budget + needed - step.tensor_budget + 16} or more."
        )
