from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from cil.export.sample import sample_step
from cil.runtime.engines.backend import EngineRefused
from cil.runtime.engines.check import probe_image
from cil.runtime.engines.choice import next_engine, open_engine
from cil.tools.doctor import engines as doctor_engines


def step_with(backbone):
    step = sample_step((56, 42), width=64, depth=3)
    settings = structs.replace(step.manifest.settings, backbone=backbone)
    return replace(step, manifest=structs.replace(step.manifest, settings=settings))


def test_its_features_are_rounded_but_close():
    step, frame = step_with("dinov2-small"), probe_image((90, 70))
    found, exact = (open_engine(step, name).trunk.run(frame)["features"] for name in ("int8", "cpu"))
    assert 1e-4 < np.linalg.norm(found - exact) / np.linalg.norm(exact) < 0.05


def test_a_later_step_stays_on_it_and_keeps_the_backbone():
    first = open_engine(step := step_with("dinov2-small"), "int8")
    later = next_engine(first, step)
    assert later.name == "int8" and later.trunk is first.trunk


def test_a_backbone_that_it_would_leave_in_fp32_is_refused():
    with pytest.raises(EngineRefused, match="resnet101"):
        open_engine(step_with("resnet101"), "int8")


@pytest.mark.parametrize(("backbone", "results"), [("dinov2-small", [None]), ("resnet101", [])])
def test_doctor_tries_it_where_it_applies(backbone, results, monkeypatch):
    monkeypatch.setattr(doctor_engines, "milliseconds_a_run", lambda run: 1.0)
    trials = doctor_engines.try_engines(step_with(backbone))
    assert [trial.problem for trial in trials if trial.engine == "int8"] == results
