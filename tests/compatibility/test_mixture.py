"""Format-1 models of mixture, one for each recipe that was released. Every later release must keep them working.

Never write these files again: a failure here means that users' models would break. Each has a backbone of two blocks
with random weights, and learned generated scenes in two steps. Its answers are those for other such scenes.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from cil import Learner, Predictor
from cil.runtime.model.folder import ModelFolder
from cil.tools.audit.run import audit_path
from cil.tools.scenes import write_classification, write_segmentation

FORMAT1 = Path(__file__).with_name("format1")
WRITERS = {
    "mixture": write_segmentation,
    "mixture-blended": write_segmentation,
    "mixture-classes": write_classification,
    "mixture-angles": write_classification,
}
pytestmark = pytest.mark.parametrize("name", WRITERS)


@pytest.fixture
def model(name, tmp_path):
    return shutil.copytree(FORMAT1 / name, tmp_path / "model")


def agreement(model, name):
    recorded, predictor = safetensors.numpy.load_file(FORMAT1 / f"{name}-answers.safetensors"), Predictor(model)
    assert {1, 2, 3, 4} <= set(recorded["labels"].ravel())
    return (np.stack([predictor.predict(image).labels for image in recorded["images"]]) == recorded["labels"]).mean()


def test_it_opens_and_gives_the_recorded_answers(model, name):
    assert set(ModelFolder(model).load().manifest.names[1:]) == {"ball", "crate", "tile", "nut"}
    assert audit_path(model).ok
    assert agreement(model, name) > 0.999


def test_it_keeps_its_history(model):
    assert Learner(model).undo().classes == ("ball", "crate")


def test_a_further_step_keeps_its_settings_and_its_answers(model, name):
    """Steps that teach nothing, so that today's code must give the old answers from the stored numbers."""
    before = ModelFolder(model).load().manifest
    learner = Learner(model)
    learner.set_sensitivity("ball", 1)
    learner.set_sensitivity("ball", 0)
    after = ModelFolder(model).load().manifest
    assert (after.settings, after.objects["backbone"]) == (before.settings, before.objects["backbone"])
    assert agreement(model, name) > 0.999


def test_it_learns_a_further_class(model, name, tmp_path):
    report = Learner(model).learn(WRITERS[name](tmp_path / "step", ["cone"], 6, size_wh=(70, 56)))
    assert report.added == ("cone",) and audit_path(model).ok


def test_it_merges_with_its_own_copy_and_forgets(model, name, tmp_path):
    other = shutil.copytree(model, tmp_path / "other")
    Learner(other).learn(WRITERS[name](tmp_path / "step", ["ball"], 3, size_wh=(70, 56), seed=5), force=True)
    assert Learner(model).merge(other).extended == ("ball",)
    recorded = safetensors.numpy.load_file(FORMAT1 / f"{name}-answers.safetensors")["images"]
    merged, taught = (
        np.stack([one.predict(image).labels for image in recorded]) for one in map(Predictor, (model, other))
    )
    assert (merged == taught).mean() > 0.99
    assert "ball" not in Learner(model).forget("ball").classes and audit_path(model).ok
