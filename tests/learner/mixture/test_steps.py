import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from support import folder_bytes, scores

from cil import CilError, Learner, Predictor
from cil.learner.steps import verify
from cil.runtime.errors import CheckFailed
from cil.runtime.model.folder import ModelFolder
from cil.runtime.vision.images import read_image, resize_image
from cil.tools.audit.run import audit_path


def test_a_class_seen_as_background_is_learned_and_the_old_ones_stay(segmenter, scenes):
    report = Learner(segmenter).learn(scenes("cone", count=24, unlabelled=["ball", "crate"]))
    assert (report.step, report.added, report.classes) == (2, ("cone",), ("ball", "crate", "cone"))
    assert report.export_agreement >= 99.9
    assert report.old_classes.keys() == {"ball", "crate"}
    assert min(scores(segmenter, scenes("ball", "crate", "cone", seed=1)).values()) > 70
    assert audit_path(segmenter).ok


def test_without_replay_an_old_class_is_lost(segmenter, scenes):
    Learner(segmenter).learn(scenes("cone", unlabelled=["ball", "crate"]), options={"replay": "off"}, force=True)
    assert scores(segmenter, scenes("ball", "crate", "cone", seed=1))["ball"] < 10


def test_the_same_images_under_other_names_give_the_same_bytes(segmenter, scenes, tmp_path):
    twin, folder = shutil.copytree(segmenter, tmp_path / "twin"), scenes("cone")
    Learner(segmenter).learn(folder)
    for path in folder.glob("*/scene*"):
        path.rename(path.with_stem(path.stem[::-1]))
    Learner(twin).learn(folder)
    assert folder_bytes(twin) == folder_bytes(segmenter)
    assert not Learner(twin).learn(folder).changed


def test_the_export_runs_in_plain_onnx_runtime(segmenter, scenes, tmp_path):
    session = onnxruntime.InferenceSession(Learner(segmenter).export("onnx", tmp_path / "model.onnx"))
    images = np.stack([read_image(path) for path in (scenes("ball", "crate", count=3) / "images").iterdir()])
    (labels,), predictor = session.run(["labels"], {"image": images}), Predictor(segmenter, engine="cpu")
    assert set(np.unique(labels)) == {0, 1, 2}
    assert (labels == [predictor.predict(image).labels for image in images]).mean() >= 0.999


def test_a_graph_that_disagrees_with_the_learner_is_not_committed(segmenter, scenes, monkeypatch):
    before, run = folder_bytes(segmenter), verify.run_graphs
    monkeypatch.setattr(verify, "run_graphs", lambda *arguments: np.roll(run(*arguments), 3, axis=-1))
    with pytest.raises(CheckFailed, match="agrees with the learner on"):
        Learner(segmenter).learn(scenes("cone"))
    assert folder_bytes(segmenter) == before


def test_one_image_of_one_class_at_any_size_makes_a_model(scenes, tmp_path):
    folder = scenes("ball", count=1)
    Learner(tmp_path / "model").learn(folder, size="100x75")
    assert scores(tmp_path / "model", folder)["ball"] > 70


def test_more_examples_extend_a_class(segmenter, scenes):
    folder = scenes("cone")
    (folder / "classes.txt").write_text("background\nBALL\n")
    report = Learner(segmenter).learn(folder)
    assert (report.added, report.extended) == ((), ("ball",))
    assert scores(segmenter, folder)["BALL"] > 70
    assert scores(segmenter, scenes("ball", seed=1))["ball"] > 70


def test_confirmed_background_removes_a_false_alarm(segmenter, scenes):
    def alarms():
        predictor = Predictor(segmenter)
        return np.mean([predictor.predict(path).labels > 0 for path in unseen])

    unseen = list((scenes("nut", seed=1) / "images").iterdir())
    before = alarms()
    Learner(segmenter).learn(scenes("nut") / "images", background=True)
    assert before > 0.02
    assert alarms() < before / 10
    assert min(scores(segmenter, scenes("ball", "crate", seed=1)).values()) > 70


def test_a_part_of_an_old_class_splits_off_when_both_are_labelled(scenes, tmp_path):
    def named(folder, *names):
        (folder / "classes.txt").write_text("\n".join(["background", *names]))
        return folder

    dogs = named(scenes("ball", "cone", count=40), "dog")
    for path in (dogs / "masks").iterdir():
        Image.fromarray(np.asarray(Image.open(path)).clip(max=1)).save(path)
    learner = Learner(tmp_path / "model")
    learner.learn(dogs, size=(112, 84))
    both, unseen = (named(scenes("ball", "cone", count=n, seed=n), "dog", "puppy") for n in (40, 12))
    learner.learn(both)
    Learner(tmp_path / "at-once").learn(both, size=(112, 84))
    found = scores(tmp_path / "model", unseen)
    assert found == pytest.approx(scores(tmp_path / "at-once", unseen), abs=8)
    assert min(found.values()) > 80


def test_a_limit_given_with_a_learned_folder_is_not_ignored(classifier, photos):
    with pytest.raises(CilError, match="`cil adjust` changes --unknown"):
        Learner(classifier).learn(photos("ball", "crate"), unknown=1.5)


def test_a_budget_holds_for_later_steps(segmenter, scenes):
    learner = Learner(segmenter)
    assert learner.learn(scenes("cone"), budget=15_000).store_bytes <= 15_000
    assert learner.learn(scenes("nut")).store_bytes <= 15_000
    assert scores(segmenter, scenes("ball", "nut", seed=1))["ball"] > 60
    with pytest.raises(CilError, match="needs at least"):
        learner.learn(scenes("tile"), budget=5_000)


def test_no_centre_has_fewer_images_than_the_minimum(scenes, tmp_path):
    learner = Learner(tmp_path / "model")
    learner.learn(scenes("ball"), size=56, min_images=9)
    assert ModelFolder(tmp_path / "model").load().tensors["rows/images"].min() >= 9
    with pytest.raises(CilError, match=r"at least 9 images.*'cone' \(4\)"):
        learner.learn(scenes("cone", count=4))
    with pytest.raises(CilError, match=r"at least 9 images.*'ball' \(1\)"):
        learner.learn(scenes("ball", count=1, seed=1))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"size": 224}, "--size 224x224 contradicts"),
        ({"method": "star"}, "--method star contradicts"),
        ({"preset": "fast"}, "--preset fast contradicts"),
        ({"unknown": 1.5}, "--unknown is for classification"),
        ({"background": True, "classes": ["cone"]}, "takes no --classes"),
        ({"seed": -1}, "out of range"),
        ({"options": {"features": "plain"}}, "features=plain contradicts"),
        ({"options": {"speed": 2}}, "does not take --set speed=2"),
    ],
)
def test_a_wrong_flag_changes_nothing(segmenter, scenes, flags, message):
    before = folder_bytes(segmenter)
    with pytest.raises(CilError, match=message):
        Learner(segmenter).learn(scenes("cone", count=2), **flags)
    assert folder_bytes(segmenter) == before


def test_a_classification_folder_is_refused_by_a_segmentation_model(segmenter, photos):
    with pytest.raises(CilError, match=r"is a classification folder, and .* is a segmentation model"):
        Learner(segmenter).learn(photos("cone"))


def test_the_fast_preset_serves_with_8_bit_weights(scenes, tmp_path):
    learner, folder = Learner(tmp_path / "model"), scenes("ball", "crate")
    learner.learn(folder, preset="fast", size=(112, 84))
    predictor, exact = Predictor(tmp_path / "model", engine="cpu"), onnxruntime.InferenceSession(learner.export())
    image = resize_image(read_image(next((folder / "images").iterdir())), (112, 84))
    assert predictor.engine == "cpu-int8"
    assert (predictor.predict(image).labels == exact.run(["labels"], {"image": image[None]})[0]).mean() > 0.98


def test_classification_grows_step_by_step(classifier, photos):
    assert Learner(classifier).learn(photos("cone")).added == ("cone",)
    assert min(scores(classifier, photos("ball", "crate", "cone", seed=1)).values()) == 100


def test_two_halves_give_the_mean_of_the_whole(classifier, photos, tmp_path):
    halves, whole = [photos("cone", seed=seed) for seed in (0, 1)], tmp_path / "whole" / "cone"
    whole.mkdir(parents=True)
    twin = shutil.copytree(classifier, tmp_path / "twin")
    for number, half in enumerate(halves):
        Learner(classifier).learn(half)
        for path in half.glob("cone/*"):
            shutil.copy(path, whole / f"{number}{path.name}")
    Learner(twin).learn(whole.parent)
    a, b = (ModelFolder(model).load().tensors for model in (classifier, twin))
    assert a["rows/count"].tolist() == b["rows/count"].tolist() == [6, 6, 12]
    assert np.abs(a["rows/centre"].astype(int) - b["rows/centre"]).max() <= 2


def test_far_images_are_unknown(classifier, photos, tmp_path):
    folder = photos("cone", count=20)
    Learner(classifier).learn(folder, unknown=2.0)
    predictor, noise = Predictor(classifier), np.random.default_rng(0).integers(0, 256, (56, 56, 3), np.uint8)
    assert predictor.names[predictor.predict(noise).labels] == "unknown"
    assert predictor.names[predictor.predict(next(folder.glob("*/*"))).labels] == "cone"
    (tmp_path / "test" / "unknown").mkdir(parents=True)
    Image.fromarray(noise).save(tmp_path / "test" / "unknown" / "noise.png")
    assert scores(classifier, tmp_path / "test") == {"unknown": 100}
