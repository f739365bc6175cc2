"""A format-2 model of mixture. Every later release must keep it working, so never write its files again.

It is format1/mixture-blended after three more steps: a class with an expert and boxes, a sensitivity, and a class that
is not countable. Each row of the recorded objects is an image's place, a mask value and a box.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from cil import Learner, Predictor
from cil.runtime.model.folder import ModelFolder
from cil.tools.audit.run import audit_path

FORMAT2 = Path(__file__).with_name("format2")


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(FORMAT2 / "mixture", tmp_path / "model")


def assert_recorded_answers(model):
    recorded = safetensors.numpy.load_file(FORMAT2 / "mixture-answers.safetensors")
    answers = list(map(Predictor(model, engine="cpu").predict, recorded["images"]))
    objects = [[place, item.value, *item.box] for place, answer in enumerate(answers) for item in answer.objects]
    assert (np.stack([answer.labels for answer in answers]) == recorded["labels"]).mean() > 0.999
    np.testing.assert_allclose([answer.confidence for answer in answers], recorded["confidence"], atol=0.01)
    np.testing.assert_allclose(objects, recorded["objects"], atol=1)


def test_it_opens_and_gives_the_recorded_answers(model):
    classes = {record.name: record for record in ModelFolder(model).load().manifest.classes}
    assert classes["cone"].boxed and classes["nut"].sensitivity == 1 and not classes["tile"].countable
    assert audit_path(model).ok
    assert_recorded_answers(model)


def test_todays_code_makes_the_same_head_from_its_weights(model):
    for notches in (2, 1):
        assert Learner(model).set_sensitivity("nut", notches).changed
    assert_recorded_answers(model)
