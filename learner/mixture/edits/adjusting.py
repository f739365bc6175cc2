"""Writing a model's head again for another sensitivity. Nothing is trained."""

import torch

from cil.learner.method import Edit, Outcome
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classifier.step import classification_outcome
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.segmenter.storing import knowledge_tensors, segmentation_outcome, stored_knowledge
from cil.learner.mixture.tuning import Tuning


def adjust(edit: Edit) -> Outcome:
    settings, tensors, tuning = edit.manifest.settings, edit.previous.tensors, Tuning()
    backbone = Backbone(settings, edit.previous, edit.device, resident=edit.resident)
    if settings.task == "classification":
        memory = Memory.from_tensors(tensors, torch.device("cpu"))
        return classification_outcome(edit.manifest, backbone, memory, edit.tensor_budget)
    known = stored_knowledge(edit.previous, tuning, torch.Generator().manual_seed(edit.seed))
    is_migrated = len(known.memory.mean) != len(tensors["shared/mean"])
    # Under a budget, the step's line in the log may need room.
    if is_migrated or edit.tensor_budget is not None:
        tensors = knowledge_tensors(known, settings, edit.tensor_budget, tuning)
    return segmentation_outcome(edit.manifest, backbone, tensors, known.head)
