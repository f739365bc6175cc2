"""What a mask comes with, and what steers it: confidence, sensitivity, boxes, and labels that say less than all."""

import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageFilter
from support import folder_bytes, run_cil, scores

from cil import CilError, Frame, Learner, Mark, Predictor
from cil.learner.backbones import vit
from cil.learner.data.outlines.windows import bounding_box
from cil.runtime.model.folder import ModelFolder
from cil.runtime.vision.images import read_image
from cil.tools.scenes import draw_scene

SIZE = (112, 84)


def scene(names, seed):
    return draw_scene(names, SIZE, np.random.default_rng(seed))


def test_confidence_is_lower_where_the_mask_is_wrong_and_the_export_gives_the_same(segmenter, tmp_path):
    image, truth = scene(["ball", "crate", "nut"], 0)  # the model does not know nuts
    truth = truth * (truth < 3)
    answer = Predictor(segmenter, engine="cpu").predict(image)
    right = answer.labels == truth
    assert answer.confidence.shape == truth.shape and 1 / 3 <= answer.confidence.min() <= answer.confidence.max() <= 1
    assert np.median(answer.confidence[~right]) < np.median(answer.confidence[right]) > 0.9
    session = onnxruntime.InferenceSession(Learner(segmenter).export("onnx", tmp_path / "model.onnx"))
    np.testing.assert_allclose(session.run(["confidence"], {"image": image[None]})[0][0], answer.confidence, atol=0.01)


def test_masks_have_true_areas_after_three_images(scenes, tmp_path):
    Learner(tmp_path / "model").learn(folder := scenes("ball", count=3), size=SIZE)
    predictor = Predictor(tmp_path / "model")
    found = sum((predictor.predict(path).labels == 1).sum() for path in folder.glob("images/*"))
    assert found == pytest.approx(sum(np.asarray(Image.open(path)).sum() for path in folder.glob("masks/*")), rel=0.1)


def test_a_class_puts_no_halo_around_an_unknown_thing_of_the_opposite_hue(scenes, tmp_path):
    Learner(tmp_path / "model").learn(scenes("cone", unlabelled=["ball"]), size=SIZE)
    assert scores(tmp_path / "model", scenes("cone", unlabelled=["crate"], seed=1))["cone"] > 90


def test_a_sensitivity_is_a_step_that_can_be_undone(segmenter):
    # A sensitivity moves doubtful pixels, and a sharp scene has none.
    image = np.asarray(Image.fromarray(scene(["ball", "crate"], 0)[0]).filter(ImageFilter.GaussianBlur(1)))

    def areas():
        return np.bincount(Predictor(segmenter).predict(image).labels.ravel())[1:]

    learner, start, (ball, crate) = Learner(segmenter), ModelFolder(segmenter).load(), areas()
    done = run_cil("adjust", "ball", "--sensitivity", "-5", "--model", segmenter)
    assert done.returncode == 0 and "changing the sensitivity of ball from" in done.stdout
    fewer = areas()
    assert learner.set_sensitivity("ball", 5).step == 3 and not learner.set_sensitivity("BALL", 5).changed
    assert fewer[0] < ball < areas()[0] and fewer[1] == pytest.approx(crate, rel=0.01)
    learner.undo()
    assert learner.undo().model_hash == start.hash
    for wrong in (6, 0.5, "2"):
        with pytest.raises(CilError, match="whole number from -5 to 5"):
            learner.set_sensitivity("ball", wrong)


def test_a_class_that_is_not_countable_has_masks_and_no_objects(segmenter):
    done = run_cil("adjust", "crate", "--not-countable", "--model", segmenter, "--json", torch=False)
    answer = Predictor(segmenter).predict(scene(["ball", "crate"], 0)[0])
    assert json.loads(done.stdout)["changed"] and (answer.labels == 2).any()
    assert [item.name for item in answer.objects] == ["ball"]


def test_ignored_pixels_teach_nothing(segmenter, scenes):
    """Most cones lie under the ignored value. As background they would outweigh the others."""
    folder = scenes("cone", count=16)
    for path in sorted(folder.glob("masks/*"))[4:]:
        Image.fromarray(np.asarray(Image.open(path)) * 255).save(path)
    Learner(segmenter).learn(folder)
    assert scores(segmenter, scenes("cone", seed=1))["cone"] > 80


def test_unmarked_pixels_teach_only_against_the_classes_that_are_fully_marked(segmenter, scenes):
    frames = []
    for seed in range(10):
        image, mask = scene(["cone", "nut"], seed)
        marks = [Mark("nut", mask == 2), *([Mark("cone", mask == 1)] if seed < 3 else [])]
        frames.append(Frame(image, marks, complete=seed < 3 or ["nut"]))
    Learner(segmenter).learn(frames)
    assert min(scores(segmenter, scenes("cone", "nut", seed=1)).values()) > 75


def touching_balls(seed):
    """Two balls that overlap a little, so that they make one region."""
    rng = np.random.default_rng(seed)
    image, (rows, columns), marks = draw_scene([], SIZE, rng)[0].copy(), np.indices(SIZE[::-1]), []
    x, y = rng.uniform((22, 24), (56, 60))
    for middle in (x, y), (x + 33, y + rng.uniform(-4, 4)):
        distance = np.hypot(columns - middle[0], rows - middle[1]) / 18
        image[distance < 1] = (1 - 0.6 * distance[distance < 1, None] ** 2) * (230, 120, 40)
        marks.append(Mark("orange", distance < 1))
    return Frame(image, marks)


def box_fit(model):
    """The mean IoU of each ball's box with the best that is found."""
    predictor, best = Predictor(model), []
    for frame in map(touching_balls, range(200, 210)):
        x, y, width, height = np.array([found.box for found in predictor.predict(frame.image).objects]).T
        for left, top, right, bottom in (bounding_box(mark.mask) for mark in frame.marks):
            across = (np.minimum(x + width, right) - np.maximum(x, left)).clip(0)
            shared = across * (np.minimum(y + height, bottom) - np.maximum(y, top)).clip(0)
            best.append((shared / (width * height + (right - left) * (bottom - top) - shared)).max())
    return np.mean(best)


def test_touching_objects_are_told_apart_and_stay_so_through_later_changes(segmenter, scenes, tmp_path):
    def counts(model):
        predictor = Predictor(model)
        return [len(predictor.predict(touching_balls(seed).image).objects) for seed in range(100, 105)]

    learner = Learner(segmenter)
    learner.learn([touching_balls(seed) for seed in range(12)])
    assert [item.name for item in ModelFolder(segmenter).load().manifest.classes if item.boxed] == ["orange"]
    assert counts(segmenter) == [2] * 5
    size = len(ModelFolder(segmenter).load().read("head"))
    learner.learn([touching_balls(seed) for seed in range(12, 22)])
    assert len(ModelFolder(segmenter).load().read("head")) == size
    assert size < 400_000 + 3 * 2**16
    Learner(tmp_path / "other").learn(scenes("nut"), size=SIZE)
    Learner(tmp_path / "other").merge(segmenter)
    assert counts(segmenter) == counts(tmp_path / "other") == [2] * 5
    assert box_fit(tmp_path / "other") > box_fit(segmenter) - 0.025


def test_prepared_frames_need_the_backbone_only_for_further_zooms_and_give_the_same_model(
    segmenter, scenes, monkeypatch
):
    image = read_image(next(scenes("cone", count=1).glob("images/*")))
    frames, learner = [Frame(image, [Mark("cone", image[..., 0] > 180)])], Learner(segmenter)
    learner.learn(frames)
    unprepared = folder_bytes(segmenter)
    learner.undo()
    learner.prepare(image)
    passes, run = [], vit.Vit.__call__
    monkeypatch.setattr(vit.Vit, "__call__", lambda network, images: passes.extend(images) or run(network, images))
    learner.learn(frames)
    assert len(passes) == 3 and not any(np.array_equal(seen, image) for seen in passes)
    assert folder_bytes(segmenter) == unprepared
