import json
import shutil

import pytest
from msgspec.structs import replace
from support import folder_bytes, run_cil, scores

from cil import CilError, Learner, Predictor
from cil.learner.mixture import method
from cil.runtime.model.folder import ModelFolder
from cil.tools.audit.run import audit_path


def counts(model):
    step = ModelFolder(model).load()
    rows = step.tensors
    return {
        record.name: (record.images, round(float(rows["rows/count"][rows["rows/class"] == record.value].sum())))
        for record in step.manifest.classes
    }


def test_two_copies_combine_what_each_learned(segmenter, scenes, tmp_path):
    other = shutil.copytree(segmenter, tmp_path / "other")
    Learner(segmenter).learn(scenes("nut"))
    Learner(other).learn(cones := scenes("cone", unlabelled=["ball", "crate"]))
    expected, theirs, before = counts(segmenter) | counts(other), folder_bytes(other), ModelFolder(segmenter).load()
    report = Learner(segmenter).merge(other)
    assert (report.added, report.extended) == (("cone",), ())
    assert Predictor(segmenter).names == ("background", "ball", "crate", "nut", "cone")
    assert counts(segmenter) == expected
    for pair in (["ball", "cone"], ["crate", "nut"]):
        assert min(scores(segmenter, scenes(*pair, seed=1)).values()) > 70
    assert folder_bytes(other) == theirs
    assert audit_path(segmenter).ok
    assert not Learner(segmenter).merge(other).changed
    assert not Learner(segmenter).learn(cones).changed
    assert Learner(segmenter).undo().model_hash == before.hash


def test_models_with_no_shared_step_merge_in_both_directions(segmenter, scenes, tmp_path):
    other = tmp_path / "other"
    Learner(other).learn(scenes("cone", unlabelled=["ball"]), size=(112, 84))
    for receiver, giver in [(shutil.copytree(other, tmp_path / "copy"), segmenter), (segmenter, other)]:
        Learner(receiver).merge(giver)
        assert min(scores(receiver, scenes("ball", "crate", "cone", seed=1)).values()) > 60


def test_shared_images_count_once_and_a_renamed_class_still_matches(classifier, photos, tmp_path):
    other = shutil.copytree(classifier, tmp_path / "other")
    Learner(classifier).learn(photos("ball", count=2, seed=1))
    Learner(classifier).rename("crate", "box")
    Learner(other).learn(photos("ball", "crate", "cone", count=3, seed=2))
    assert Learner(classifier).merge(other).extended == ("ball", "box")
    assert counts(classifier) == {"ball": (11, 11), "box": (9, 9), "cone": (3, 3)}
    Learner(other).merge(classifier)
    assert counts(other) == {"ball": (11, 11), "crate": (9, 9), "cone": (3, 3)}


def test_a_merge_does_not_bring_a_forgotten_class_back(classifier, photos, tmp_path):
    other = shutil.copytree(classifier, tmp_path / "other")
    Learner(classifier).forget("ball")
    Learner(other).learn(photos("cone"))
    report = Learner(classifier).merge(other)
    assert report.classes == ("crate", "cone")
    assert "'ball' was forgotten here" in report.notes[0]


def test_a_class_that_the_other_model_forgot_and_relearned_joins_ours(classifier, photos, tmp_path):
    other = shutil.copytree(classifier, tmp_path / "other")
    Learner(other).forget("ball")
    Learner(other).learn(photos("ball", count=2, seed=1))
    Learner(classifier).merge(other)
    assert counts(classifier)["ball"] == (8, 8)


def test_a_name_passed_on_to_another_class_does_not_replace_ours(classifier, photos, tmp_path):
    other = shutil.copytree(classifier, tmp_path / "other")
    Learner(other).rename("ball", "orb")
    Learner(other).learn(photos("ball", count=2, seed=1))
    assert "'orb' is 'ball' here" in Learner(classifier).merge(other).notes[0]
    assert counts(classifier)["ball"] == (8, 8)


def test_a_step_that_comes_back_through_a_third_model_counts_once(classifier, photos, tmp_path):
    second, third = (shutil.copytree(classifier, tmp_path / name) for name in ("second", "third"))
    Learner(classifier).learn(photos("cone", count=3))
    Learner(second).merge(classifier)
    Learner(second).learn(photos("nut", count=4))
    Learner(third).merge(second)
    assert Learner(classifier).merge(third).extended == ()
    assert counts(classifier) == {"ball": (6, 6), "crate": (6, 6), "cone": (3, 3), "nut": (4, 4)}


def test_a_merge_judges_a_class_that_the_other_model_extended(segmenter, scenes, tmp_path):
    other = shutil.copytree(segmenter, tmp_path / "other")
    Learner(other).learn(scenes("ball", seed=1))
    assert Learner(segmenter).merge(other).old_classes.keys() == {"ball", "crate"}


def test_the_last_class_with_a_centre_is_not_forgotten(classifier, photos):
    Learner(classifier).learn(photos("cone"), options={"replay": "off"}, force=True)
    with pytest.raises(CilError, match="lost to --set replay=off"):
        Learner(classifier).forget("cone")


def learn_without(choice, model, folder, size):
    """As a release that did not have this choice of the recipe."""

    def configure(*arguments, today=method.configure):
        settings = today(*arguments)
        return replace(settings, recipe={key: value for key, value in settings.recipe.items() if key != choice})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(method, "configure", configure)
        Learner(model).learn(folder, size=size)
    return model


def test_recipes_may_differ_in_all_but_the_features(classifier, segmenter, photos, scenes, tmp_path):
    recipe = ModelFolder(classifier).load().manifest.settings.recipe
    assert recipe["by_angle"]
    assert Learner(classifier).merge(learn_without("by_angle", tmp_path / "a", photos("cone"), 56)).added == ("cone",)
    assert ModelFolder(classifier).load().manifest.settings.recipe == recipe
    assert min(scores(classifier, photos("ball", "crate", "cone", seed=1)).values()) == 100
    Learner(tmp_path / "b").learn(scenes("cone"), size=(112, 84), options={"features": "plain"})
    with pytest.raises(CilError, match=r"different feature recipes.*features=plain"):
        Learner(segmenter).merge(tmp_path / "b")


def test_models_that_cannot_merge_are_refused(classifier, segmenter, photos, tmp_path):
    larger, unrelated = tmp_path / "larger", tmp_path / "unrelated"
    Learner(larger).learn(photos("cone"), size=70)
    Learner(unrelated).learn(photos("cone"), size=56)
    Learner(unrelated).learn(photos("ball", "crate"))
    before = folder_bytes(classifier)
    for other, cause in [
        (larger, "--size 56x56"),
        (unrelated, "a common first step"),
        (segmenter, "task classification"),
        (tmp_path / "missing", "holds no model"),
    ]:
        with pytest.raises(CilError, match=cause):
            Learner(classifier).merge(other)
    assert folder_bytes(classifier) == before


def test_a_forgotten_class_becomes_background_and_leaves_no_history(segmenter, scenes):
    learner, old = Learner(segmenter), ModelFolder(segmenter).load()
    learner.rename("crate", "Crate")
    learner.forget("BALL")
    found = scores(segmenter, scenes("ball", "crate", seed=1))
    assert found["ball"] == 0
    assert found["crate"] > 70
    step = ModelFolder(segmenter).load()
    assert step.manifest.names == ("background", "(unused 1)", "Crate")
    assert 1 not in step.tensors["rows/class"]
    assert {path.name for path in step.folder.objects()} == {
        old.manifest.objects["backbone"],
        step.manifest.objects["head"],
    }
    with pytest.raises(CilError, match="erased the earlier steps"):
        learner.undo()
    with pytest.raises(CilError, match="only class"):
        learner.forget("crate")
    learner.learn(scenes("ball"))
    assert Predictor(segmenter).names[3] == "ball"


def test_the_commands(classifier, photos, tmp_path):
    other = shutil.copytree(classifier, tmp_path / "other")
    Learner(other).learn(photos("cone"))
    without_torch = run_cil("merge", other, "--model", classifier, torch=False)
    assert without_torch.returncode == 2
    assert 'pip install ".[learn]"' in without_torch.stderr
    assert json.loads(run_cil("merge", other, "--model", classifier, "--json").stdout)["added"] == ["cone"]
    forgotten = run_cil("forget", "ball", "--model", classifier, "--json")
    assert json.loads(forgotten.stdout)["classes"] == ["crate", "cone"]
    assert "not certified unlearning" in forgotten.stderr
