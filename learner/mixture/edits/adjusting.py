"""Writing a model's head again for another sensitivity. Nothing is trained."""

import torch

from cil.learner.method import Edit, Outcome
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.classifier.step import classification_outcome
from cil.learner.mixture.head.network import Head
from cil.learner.mixture.memory.statistics import Memory
from cil.learner.mixture.outcome import segmentation_outcome, stored_tensors


def adjust(edit: Edit) -> Outcome:
    settings, cpu = edit.manifest.settings, torch.device("cpu")
    backbone = Backbone(settings, edit.previous, edit.device, resident=edit.resident)
    tensors, memory = edit.previous.tensors, Memory.from_tensors(edit.previous.tensors, cpu)
    if settings.task == "classification":
        return classification_outcome(edit.manifest, backbone, memory, edit.tensor_budget)
    if edit.tensor_budget is not None and sum(tensor.nbytes for tensor in tensors.values()) > edit.tensor_budget:
        tensors = stored_tensors(memory, settings, edit.tensor_budget)  # the step's line in the log needs the room
    return segmentation_outcome(edit.manifest, backbone, tensors, Head.of(edit.previous, cpu))
