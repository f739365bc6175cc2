"""Classes far smaller than a patch, as surface defects are."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import run_cil, scores

from cil import CilError, Frame, Learner, Mark, Predictor
from cil.export.graphs.graph import stored_weights
from cil.runtime.model.folder import ModelFolder
from cil.tools.scenes import draw_scene

SIZE = (140, 112)


def defects(folder, name, count=12, seed=0, size=SIZE):
    """Ground with one dark pit, or one dark scratch, in each image."""
    rng = np.random.default_rng([seed, *name.encode()])
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text(f"background\n{name}\n")
    for number in range(count):
        (x, y), mask = rng.uniform(22, np.subtract(size, 22)), Image.new("L", size)
        if name == "pit":
            ImageDraw.Draw(mask).ellipse((x - 3, y - 3, x + 3, y + 3), fill=1)
        else:
            across, down = 18 * np.cos(angle := rng.uniform(0, np.pi)), 18 * np.sin(angle)
            ImageDraw.Draw(mask).line((x - across, y - down, x + across, y + down), fill=1, width=2)
        ground = draw_scene([], size, rng)[0]
        Image.fromarray(np.where(np.asarray(mask)[..., None], ground // 3, ground)).save(
            folder / f"images/{number}.png"
        )
        mask.save(folder / f"masks/{number}.png")
    return folder


@pytest.fixture(scope="module")
def _first(tmp_path_factory):
    root = tmp_path_factory.mktemp("pits")
    return root / "model", Learner(root / "model").learn(defects(root / "step", "pit"), size=SIZE)


@pytest.fixture
def pits(_first, tmp_path):
    return shutil.copytree(_first[0], tmp_path / "model")


def test_a_class_under_half_a_percent_survives_the_next_one(pits, tmp_path):
    unseen = defects(tmp_path / "unseen", "pit", seed=1)
    assert np.mean([np.asarray(Image.open(path)) for path in unseen.glob("masks/*")]) < 0.005
    before, old = scores(pits, unseen)["pit"], stored_weights(ModelFolder(pits).load().read("head"))["rows"]
    report = Learner(pits).learn(defects(tmp_path / "step", "scratch"), max_drop=15)
    assert before > 70
    assert scores(pits, unseen)["pit"] > before - 3
    assert scores(pits, defects(tmp_path / "scratches", "scratch", seed=1))["scratch"] > 60
    assert report.old_classes["pit"][0] > 50 and not report.unjudged
    new = stored_weights(ModelFolder(pits).load().read("head"))["rows"]
    assert (new[:1] == old).all()


def test_a_faint_class_inside_another_is_drawn_as_well_as_its_fit_says(tmp_path):
    frames = []
    for seed in range(14):
        rng, pit = np.random.default_rng(seed), np.zeros((84, 112), bool)
        image, (y, x) = draw_scene([], (112, 84), rng)[0].copy(), rng.integers(10, (70, 100))
        pit[y : y + 4, x : x + 4] = True
        image[pit] = 0.7 * image[pit]
        frames.append(Frame(image, [Mark("ground", ~pit, whole=False), Mark("pit", pit, whole=False)]))
    report = Learner(tmp_path / "model").learn(frames, size=(112, 84))
    answers = map(Predictor(tmp_path / "model").predict, (frame.image for frame in frames))
    found = np.array([answer.labels == answer.names.index("pit") for answer in answers])
    truth = np.array([frame.marks[1].mask for frame in frames])
    assert 70 < 100 * (found & truth).sum() / (found | truth).sum() == pytest.approx(report.fit["pit"], abs=5)


def test_the_guard_sees_a_small_class_erased(pits, tmp_path):
    with pytest.raises(CilError, match=r"'pit' falls from .* by more than --max-drop 10"):
        Learner(pits).learn(defects(tmp_path / "step", "pit", seed=2) / "images", background=True, max_drop=10)


def test_the_first_step_says_how_small_a_class_is_and_how_well_it_fits(_first):
    report = _first[1]
    assert report.size == SIZE and report.class_sizes == {"pit": pytest.approx(6.1, abs=0.5)}
    assert "under one patch of 14 pixels across" in report.notes[0] and "'pit'" in report.notes[0]
    assert 70 < report.fit["pit"] <= 100


def test_the_dry_run_says_so_too_and_needs_no_torch(tmp_path):
    folder = defects(tmp_path / "step", "pit", 3, size=(280, 224))
    command = "learn", "--new-classes", folder, "--model", tmp_path / "model", "--dry-run"
    shrunk = run_cil(*command, "--size", "140x112", torch=False)
    assert "each image at 140x112" in shrunk.stdout and "--tile" in shrunk.stderr
    tiled = json.loads(run_cil(*command, "--tile", "140x112", "--json", torch=False).stdout)
    assert (tiled["size"], tiled["tile"], round(tiled["class_sizes"]["pit"])) == ([140, 112], [140, 112], 6)


def test_a_model_that_learned_from_tiles_predicts_in_tiles(tmp_path):
    learner = Learner(model := tmp_path / "model")
    assert learner.learn(defects(tmp_path / "step", "pit", 6, size=(240, 190)), tile=SIZE).tile == SIZE
    unseen = defects(tmp_path / "unseen", "pit", 3, seed=1, size=(340, 190))
    assert scores(model, unseen)["pit"] > 70
    followed, whole = (Predictor(model, tile=tile).predict(unseen / "images/0.png") for tile in (None, 340))
    assert (followed.labels == Predictor(model, tile=SIZE).predict(unseen / "images/0.png").labels).all()
    assert (followed.labels != whole.labels).any()
    with pytest.raises(CilError, match=r"--tile 64x64 contradicts"):
        learner.learn(unseen, tile=64)
