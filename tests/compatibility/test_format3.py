"""A segmenter of format 3, with a backbone of two blocks with random weights. Never write these files again.

It learned ball from masks, cone with boxes, and good parts.
"""

import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy

from cil import Learner, Predictor
from cil.tools.audit.run import audit_path

STORED = Path(__file__).with_name("format3")


def check_answers(model):
    assert audit_path(model).ok
    recorded = safetensors.numpy.load_file(STORED / "segmenter-answers.safetensors")
    found = list(map(Predictor(model, engine="cpu").predict, recorded["images"]))
    objects = [[place, item.value, *item.box] for place, answer in enumerate(found) for item in answer.objects]
    assert (np.stack([answer.labels for answer in found]) == recorded["labels"]).mean() > 0.999
    np.testing.assert_allclose([answer.unfamiliarity for answer in found], recorded["unfamiliarity"], rtol=0.01)
    np.testing.assert_allclose(objects, recorded["objects"], atol=1)


def test_it_gives_the_recorded_answers_also_after_steps_that_teach_nothing(tmp_path):
    learner = Learner(model := shutil.copytree(STORED / "segmenter", tmp_path / "model"))
    check_answers(model)
    learner.set_sensitivity("ball", 1)
    learner.set_sensitivity("ball", 0)
    check_answers(model)


def test_it_keeps_its_history(tmp_path):
    assert Learner(shutil.copytree(STORED / "segmenter", tmp_path / "model")).undo().step == 2
