"""Flags that make star and praka small enough to train in a test, and a look inside what they made."""

import safetensors.numpy

from cil import Learner
from cil.runtime.model.folder import ModelFolder
from cil.tools.scenes import write_classification, write_segmentation

STAR = {"method": "star", "backbone": "resnet18-micro", "size": "64x48"}
PRAKA = {"method": "praka", "backbone": "resnet18-micro", "size": 16}
FLAGS = {"star": STAR, "praka": PRAKA}


def step_folder(parent, method, names, count=8, **details):
    folder = parent / "-".join([method, *names])
    if method == "star":
        return write_segmentation(folder, names, count, size_wh=(64, 48), **details)
    return write_classification(folder, names, count, size_wh=(16, 16), **details)


def learn(model, folder, method, *, epochs=1, options=None, **flags):
    flags = {**FLAGS[method], **flags}
    return Learner(model, device="cpu").learn(folder, epochs=epochs, options={"batch": 4, **(options or {})}, **flags)


def tensors(model):
    return ModelFolder(model).load().tensors


def weights(model):
    return safetensors.numpy.load(ModelFolder(model).load().read("weights"))
