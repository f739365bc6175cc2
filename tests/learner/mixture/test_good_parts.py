"""Good parts through whole steps, on generated plates with the real backbone."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw

from cil import CilError, Frame, Learner, Mark, Predictor
from cil.runtime.model.folder import ModelFolder

SIZE = (112, 84)
STAIN = (70, 20, 92, 40)


def plate(seed, stained=False, colour=(150, 155, 165)):
    """A brushed plate with two holes, which lies a little differently each time."""
    rng = np.random.default_rng(seed)
    brushed = np.array(colour) + rng.normal(0, 6, (SIZE[1], 1, 1)) + rng.normal(0, 3, (*SIZE[::-1], 1))
    image = Image.fromarray(brushed.clip(0, 255).astype(np.uint8))
    draw, (x, y) = ImageDraw.Draw(image), rng.integers(-3, 4, 2)
    for left in (15, 45):
        draw.ellipse((left + x, 50 + y, left + x + 16, 66 + y), fill=(30, 30, 35))
    if stained:
        draw.ellipse(STAIN, fill=(170, 70, 20))
    return np.asarray(image)


def plates(seeds, **flags):
    return [Frame(plate(seed, **flags)) for seed in seeds]


def verdicts(model, seeds, **flags):
    predictor = Predictor(model)
    return [predictor.predict(plate(seed, **flags)).verdict for seed in seeds]


@pytest.fixture(scope="module")
def _inspector(tmp_path_factory):
    path = tmp_path_factory.mktemp("inspector") / "model"
    Learner(path).learn(plates(range(8)), good=True, size=SIZE)
    return path


@pytest.fixture
def inspector(_inspector, tmp_path):
    return shutil.copytree(_inspector, tmp_path / "inspector")


def test_eight_good_parts_pass_new_ones_and_show_where_a_stain_is(_inspector):
    predictor = Predictor(_inspector)
    good = [predictor.predict(plate(seed)) for seed in range(100, 110)]
    assert [(answer.verdict, answer.reason, answer.unfamiliar_places) for answer in good] == [("pass", None, ())] * 10
    bad = predictor.predict(plate(100, stained=True).repeat(2, 0).repeat(2, 1))
    assert bad.verdict == "fail" and "unfamiliar place" in bad.reason and bad.unfamiliarity > 1
    assert bad.unfamiliar_map.shape == (168, 224) and not bad.labels.any()
    row, column = np.unravel_index(bad.unfamiliar_map.argmax(), bad.unfamiliar_map.shape)
    x, y, width, height = bad.unfamiliar_places[0].box
    assert abs(column - 162) < 40 and abs(row - 60) < 40 and x < 162 < x + width and y < 60 < y + height


def test_too_few_images_are_refused(tmp_path):
    with pytest.raises(CilError, match=r"at least 8 images.* has 7"):
        Learner(tmp_path / "model").learn(plates(range(7)), good=True, size=SIZE)


def test_an_odd_image_is_named_and_left_out(tmp_path):
    (folder := tmp_path / "good").mkdir()
    for seed in range(9):
        Image.fromarray(plate(seed, stained=seed == 4)).save(folder / f"part{seed}.png")
    notes = " ".join(Learner(tmp_path / "model").learn(folder, good=True, size=SIZE).notes)
    assert "part4.png" in notes and notes.count(".png") == 1
    assert verdicts(tmp_path / "model", [100], stained=True) == ["fail"]


def test_a_flagged_frame_that_is_accepted_passes_and_stays_so_until_it_is_undone(inspector):
    learner = Learner(inspector)
    learner.learn(plates([100], stained=True), good=True)
    assert verdicts(inspector, [100], stained=True) == ["pass"]
    assert verdicts(inspector, [100], colour=(60, 160, 70)) != ["pass"]
    assert ModelFolder(inspector).load().tensors["good/count"].min() >= 8
    learner.learn(plates(range(8, 16)), good=True)
    assert verdicts(inspector, [100], stained=True) == ["pass"]
    learner.undo()
    learner.undo()
    assert verdicts(inspector, [100], stained=True) == ["fail"]


def test_the_threshold_moves_without_images(inspector):
    before = Predictor(inspector).predict(plate(100))
    Learner(inspector).set_false_rejects(40)
    after = Predictor(inspector).predict(plate(100))
    assert after.unfamiliarity > 1.03 * before.unfamiliarity
    assert after.unfamiliar_map / after.unfamiliarity == pytest.approx(
        before.unfamiliar_map / before.unfamiliarity, 1e-3
    )


def test_a_merge_brings_the_good_parts_of_the_other_model(inspector, tmp_path):
    other, green = shutil.copytree(inspector, tmp_path / "other"), {"colour": (60, 160, 70)}
    Learner(other).learn(plates(range(8, 16), **green), good=True)
    assert "pass" not in verdicts(inspector, [100, 101], **green)
    Learner(inspector).merge(other)
    assert verdicts(inspector, [100, 101], **green) + verdicts(inspector, [100, 101]) == ["pass"] * 4
    assert verdicts(inspector, [100], stained=True) == ["fail"]
    assert sum(step.good for step in ModelFolder(inspector).load().manifest.steps) == 16


def test_a_flagged_place_can_be_named_and_forgotten(inspector):
    mask = Image.new("1", SIZE)
    ImageDraw.Draw(mask).ellipse(STAIN, fill=1)
    learner = Learner(inspector)
    learner.learn([Frame(plate(seed, stained=True), [Mark("rust", mask=np.asarray(mask))]) for seed in (20, 21)])
    assert "rust" in Predictor(inspector).predict(plate(100, stained=True)).reason
    assert verdicts(inspector, range(100, 104)) == ["pass"] * 4
    learner.forget("rust")
    assert Predictor(inspector).predict(plate(100, stained=True)).reason.startswith("found 1 unfamiliar")


def test_tiles_are_judged_by_the_worst_within_a_budget(tmp_path):
    def pair(seed, stained=False):
        return np.hstack([plate(seed), plate(seed + 50, stained)])

    report = Learner(tmp_path / "model").learn([Frame(pair(n)) for n in range(8)], good=True, tile=SIZE, budget=60_000)
    predictor = Predictor(tmp_path / "model")
    assert report.store_bytes <= 60_000 and predictor.predict(pair(10)).verdict == "pass"
    x, _, width, _ = predictor.predict(pair(10, stained=True)).unfamiliar_places[0].box
    assert x < 112 + 81 < x + width
