"""Models that the release eff8feb learned from their first step. Never write these files again.

Both have a backbone of two blocks with random weights. The segmenter learned ball and crate from masks, cone with
boxes, more balls, a background correction and a sensitivity, and keeps the step before. The classifier has two steps.
"""

import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy

from cil import Learner, Predictor
from cil.runtime.model.folder import ModelFolder
from cil.tools.audit.run import audit_path

STORED = Path(__file__).with_name("eff8feb")


def answers(name, tmp_path):
    model = shutil.copytree(STORED / name, tmp_path / name)
    assert audit_path(model).ok
    recorded = safetensors.numpy.load_file(STORED / f"{name}-answers.safetensors")
    return list(map(Predictor(model, engine="cpu").predict, recorded["images"])), recorded


def test_the_segmenter_gives_the_recorded_answers(tmp_path):
    found, recorded = answers("segmenter", tmp_path)
    objects = [[place, item.value, *item.box] for place, answer in enumerate(found) for item in answer.objects]
    assert (np.stack([answer.labels for answer in found]) == recorded["labels"]).mean() > 0.999
    np.testing.assert_allclose([answer.confidence for answer in found], recorded["confidence"], atol=0.01)
    np.testing.assert_allclose(objects, recorded["objects"], atol=1)


def test_the_segmenters_next_step_carries_its_masks_and_boxes_over(tmp_path):
    before, recorded = answers("segmenter", tmp_path)
    learner = Learner(model := tmp_path / "segmenter")
    learner.set_sensitivity("cone", 1)
    learner.set_sensitivity("cone", 0)
    assert "curvature/axes" in ModelFolder(model).load().tensors and audit_path(model).ok
    after = list(map(Predictor(model, engine="cpu").predict, recorded["images"]))
    found = np.stack([answer.labels for answer in after])
    for value in (1, 2, 3):
        old, new = recorded["labels"] == value, found == value
        assert (old & new).sum() / (old | new).sum() > 0.98
    cones = [[[o.box for o in one.objects if o.name == "cone"] for one in side] for side in (before, after)]
    assert any(cones[0])
    for old, new in zip(*cones, strict=True):
        np.testing.assert_allclose(new, old, atol=3)


def test_the_classifier_gives_the_recorded_answers(tmp_path):
    found, recorded = answers("classifier", tmp_path)
    assert [int(answer.labels) for answer in found] == recorded["labels"].tolist()
    np.testing.assert_allclose([answer.score for answer in found], recorded["scores"], atol=1e-3)


def test_both_keep_their_history(tmp_path):
    for name, step in ("segmenter", 4), ("classifier", 1):
        assert Learner(shutil.copytree(STORED / name, tmp_path / name)).undo().step == step
