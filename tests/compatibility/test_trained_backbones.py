"""Format-1 models of star and praka, as release 0.1 wrote them. Every later release must keep them working.

Never write these files again: a failure here means that users' models would break. Each is a `resnet18-micro` that
learned generated scenes in two steps, without pretrained weights. Its answers are those for other such scenes.
"""

import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from learner.training.tiny import learn, step_folder, tensors

from cil import Predictor
from cil.runtime.model.folder import ModelFolder
from cil.tools.audit.run import audit_path

FORMAT1 = Path(__file__).with_name("format1")
CLASSES = {"star": ("ball", "crate", "tile", "nut"), "praka": ("ball", "crate", "nut", "tile")}
pytestmark = pytest.mark.parametrize("method", CLASSES)


@pytest.fixture
def model(method, tmp_path):
    return shutil.copytree(FORMAT1 / method, tmp_path / "model")


@pytest.fixture
def recorded(method):
    return safetensors.numpy.load_file(FORMAT1 / f"{method}-answers.safetensors")


def test_it_opens_and_passes_the_audit(model, method):
    manifest = ModelFolder(model).load().manifest
    assert (manifest.names[1:], len(manifest.steps)) == (CLASSES[method], 2)
    assert audit_path(model).ok


def test_it_gives_the_recorded_answers(model, recorded):
    predictor = Predictor(model, engine="cpu")
    labels = np.stack([predictor.predict(image).labels for image in recorded["images"]])
    assert {1, 2, 3} <= set(recorded["labels"].ravel())
    assert (labels == recorded["labels"]).mean() > 0.999


def test_it_learns_a_further_step(model, method, tmp_path):
    before = tensors(model)["rows/centre"]
    report = learn(model, step_folder(tmp_path, method, ["cone"], 4), method)
    assert (report.step, report.classes) == (3, (*CLASSES[method], "cone"))
    assert np.array_equal(tensors(model)["rows/centre"][:4], before) and audit_path(model).ok


def test_a_further_step_starts_from_the_same_features(model, method, recorded, tmp_path, monkeypatch):
    """The stored weights, today's network and today's preprocessing together must still be the stored graph."""

    def features():
        graph = ModelFolder(model).load().read("backbone")
        return onnxruntime.InferenceSession(graph).run(None, {"image": recorded["images"]})[0]

    before = features()
    monkeypatch.setattr(import_module(f"cil.learner.{method}.method"), "train", lambda network, *rest: network.eval())
    learn(model, step_folder(tmp_path, method, ["cone"], 4), method)
    assert np.allclose(features(), before, atol=1e-4)
