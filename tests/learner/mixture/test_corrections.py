"""Corrections add up: a marked mistake goes, and stays gone through later corrections, classes and merges."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import scores

from cil import Frame, Learner, Mark, Predictor
from cil.learner.device import choose_device
from cil.learner.mixture.backbone import Backbone
from cil.runtime.model.folder import ModelFolder
from cil.tools.scenes import draw_scene

SIZE = (112, 84)


def scene(name, seed):
    image, mask = draw_scene([name], SIZE, np.random.default_rng(seed))
    return image, mask == 1


def found_share(model, name, seeds):
    """Of the pixels of things called `name`, that are taken for any class."""
    predictor, shown = Predictor(model), [scene(name, seed) for seed in seeds]
    return np.concatenate([predictor.predict(image).labels[mask] > 0 for image, mask in shown]).mean()


@pytest.fixture(scope="module")
def _corrected(_segmenter, tmp_path_factory):
    """Nuts were taken for a class, and two of them were marked as none."""
    model = shutil.copytree(_segmenter, tmp_path_factory.mktemp("corrected") / "model")
    assert found_share(model, "nut", range(2)) > 0.2
    for image, mask in (scene("nut", seed) for seed in range(2)):
        marks = [Mark(name, mask, negative=True) for name in ("ball", "crate")]
        Learner(model).learn([Frame(image, marks, complete=False)])
    return model


@pytest.fixture
def corrected(_corrected, tmp_path):
    return shutil.copytree(_corrected, tmp_path / "corrected")


def test_a_marked_false_alarm_goes_and_stays_gone_without_swelling(corrected, scenes):
    assert found_share(corrected, "nut", range(2)) < 0.03
    before = scores(corrected, unseen := scenes("ball", "crate", seed=1))
    for image, mask in (scene("ball", seed) for seed in range(10, 13)):
        Learner(corrected).learn([Frame(image, [Mark("ball", mask)], complete=False)])
    Learner(corrected).learn(scenes("cone", count=4))
    assert found_share(corrected, "nut", range(2)) < 0.03
    assert all(score > max(90, before[name] - 1) for name, score in scores(corrected, unseen).items())


@pytest.mark.parametrize("as_background", [False, True])
def test_a_false_alarm_that_looks_like_its_class_costs_the_class_little(segmenter, tmp_path, as_background):
    """Against the same correction, fitted to its end."""
    image, mask = scene("ball", 0)
    image = np.where(mask[..., None], image * 0.85, image).astype(np.uint8)
    frame = Frame(image) if as_background else Frame(image, [Mark("ball", mask, negative=True)], complete=False)
    assert Predictor(segmenter).predict(image).labels[mask].mean() > 0.5
    overdone = shutil.copytree(segmenter, tmp_path / "overdone")
    Learner(segmenter).learn([frame])
    Learner(overdone).learn([frame], force=True, options={"denial_margin": "1000"})
    assert Predictor(segmenter).predict(image).labels[mask].mean() < 0.03
    assert found_share(segmenter, "ball", range(1, 9)) > found_share(overdone, "ball", range(1, 9)) + 0.02


def test_a_false_alarm_goes_at_the_sensitivity_that_is_served(segmenter):
    image, mask = scene("ball", 0)
    image = np.where(mask[..., None], image * 0.6, image).astype(np.uint8)
    Learner(segmenter).set_sensitivity("ball", 3)
    Learner(segmenter).learn([Frame(image, [Mark("ball", mask, negative=True)], complete=False)])
    assert Predictor(segmenter).predict(image).labels[mask].mean() < 0.03


@pytest.mark.parametrize("receiver", ["corrected", "other"])
def test_a_correction_holds_in_a_merge_with_a_model_that_taught_the_class_meanwhile(corrected, segmenter, receiver):
    image, mask = scene("ball", 10)
    Learner(segmenter).learn([Frame(image, [Mark("ball", mask)], complete=False)])
    ours, theirs = (corrected, segmenter) if receiver == "corrected" else (segmenter, corrected)
    Learner(ours).merge(theirs)
    assert found_share(ours, "nut", range(2)) < 0.05
    assert found_share(ours, "ball", [10]) > 0.9


def test_one_marked_sliver_leaves_the_boxes_of_other_objects_as_they_were(tmp_path):
    def boxes():
        predictor = Predictor(tmp_path)
        votes = [predictor.predict(scene("ball", seed)[0]).box_votes[0].votes for seed in range(20, 26)]
        return np.array([np.average(own[:, 2:], 0, own[:, 1]) for own in votes])

    Learner(tmp_path).learn(
        [Frame(image, [Mark("ball", mask)]) for image, mask in map(scene, ["ball"] * 4, range(4))], size=SIZE
    )
    before, (image, mask) = boxes(), scene("ball", 10)
    shift = SIZE[0] - 6 - mask.any(0).argmax()  # so that the frame's edge cuts off all but 6 columns
    image, mask = (np.concatenate([plane[:, :1].repeat(shift, 1), plane[:, :-shift]], 1) for plane in (image, mask))
    Learner(tmp_path).learn([Frame(image, [Mark("ball", mask)], complete=False)])
    moved = np.abs(boxes() - before)
    assert moved.mean() < 0.5  # pixels


def test_no_stored_vector_is_one_patchs_feature_even_after_one_tiny_mark(tmp_path):
    image, mask = scene("ball", 0)[0].copy(), np.zeros(SIZE[::-1], bool)
    mask[30:40, 30:40], image[30:40, 30:40] = True, (250, 0, 250)
    Learner(tmp_path / "model").learn([Frame(image, [Mark("spot", mask)])], size=SIZE)
    step = ModelFolder(tmp_path / "model").load()
    features = Backbone(step.manifest.settings, step, choose_device("cpu")).exact(torch.tensor(image[None]))[0]
    tensors = {name: torch.tensor(array.astype(np.float32)) for name, array in step.tensors.items()}
    width = features.shape[1]
    patches = F.normalize((features - tensors["shared/mean"][:width]) / tensors["shared/unit"][:width])
    stored = F.normalize(torch.cat([tensors["rows/centre"][:, :width], tensors["curvature/axes"][0, :, :width]]))
    assert (stored @ patches.T).abs().max() < 0.95
