import pytest
from support import folder_bytes, scores

from cil import Learner
from cil.learner.steps import proposal as step
from cil.learner.steps.guard import judge
from cil.runtime.errors import CheckFailed
from cil.runtime.model.manifest import Manifest, Settings

SETTINGS = Settings(task="segmentation", method="mixture", backbone="toy", size=(16, 16), recipe={})
MODEL = Manifest.empty(SETTINGS).with_classes([("pit", "0" * 16), ("crack", "1" * 16)])


def test_the_guard_sees_background_erase_a_class(segmenter, scenes):
    both, before = scenes("ball", "crate", count=24, seed=3) / "images", folder_bytes(segmenter)
    with pytest.raises(CheckFailed, match=r"--max-drop 15: 'ball' \([\d. to]+\), 'crate' .* is unchanged"):
        Learner(segmenter).learn(both, background=True, max_drop=15)
    assert folder_bytes(segmenter) == before
    assert "This step took most of 'ball'" in Learner(segmenter).learn(both, background=True).notes[0]
    assert scores(segmenter, scenes("ball", "crate", seed=1))["ball"] < 50


@pytest.mark.parametrize("estimates", [{1: (0.0, 0.0), 2: (90.0, 90.0)}, {2: (90.0, 90.0)}])
def test_a_class_that_the_estimate_cannot_judge_is_not_passed_in_silence(estimates):
    judgement = judge(MODEL, MODEL, estimates)
    assert judgement.unjudged == ("pit",) and "cannot judge 'pit'" in judgement.notes[0]
    with pytest.raises(CheckFailed, match="--max-drop 1 cannot vouch for 'pit'"):
        judgement.check(1)
    measured = judge(MODEL, MODEL, estimates, {1: (20.0, 19.5)}, "val")
    measured.check(1)
    assert measured.old_classes == {"pit": (20.0, 19.5), "crack": (90.0, 90.0)}


def test_val_scores_both_steps_on_the_engine_that_serves(scenes, tmp_path, monkeypatch):
    learner, val, engines = Learner(model := tmp_path / "model", device="cpu"), scenes("ball", count=4, seed=1), []
    learner.learn(scenes("ball"), preset="fast", size=(112, 84))
    before, load = scores(model, val)["ball"], step.LoadedStep
    monkeypatch.setattr(step, "LoadedStep", lambda engine, region: engines.append(engine.name) or load(engine, region))
    report = learner.learn(scenes("cone"), val=val)
    assert engines == ["cpu-int8"] * 2
    assert report.old_classes["ball"] == pytest.approx((before, scores(model, val)["ball"]))
