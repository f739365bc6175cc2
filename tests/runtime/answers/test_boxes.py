"""Objects from the cells' votes, and the manual's examples."""

import re
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace as replace_fields
from PIL import Image
from runtime.server.harness import flag
from support import RED, toy_step

from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.region import Region
from cil.runtime.answers.stitching import TileVotes
from cil.runtime.engines.engine import Answer
from cil.runtime.model.manifest import ClassRecord

CELL = ClassRecord(id="a" * 16, name="cell", value=1, step=1, images=1, boxed=True)
SMEAR = ClassRecord(id="b" * 16, name="smear", value=2, step=1, images=1)
TOUCHING = [(20, 16, 60, 56), (52, 20, 92, 60), (92, 20, 124, 52)]  # left, top, right, bottom
DOCS = Path(__file__).parents[3] / "docs"
PAGES = "".join((DOCS / name).read_text("utf-8") for name in ("objects.md", "development/finding-objects.md"))
LOOP, SUPERVISION, *_, OTHER_RUNTIME = re.findall(r"```python\n(.*?)```", PAGES, re.DOTALL)


def ideal_head(view, noise=1.0, boxes=TOUCHING):
    """The answer for a part of `frame()`, whose pixels hold their own place and label. A cell is 4 pixels."""
    (height, width), (left, top) = view.shape[:2], view[0, 0, :2].tolist()
    y, x = np.mgrid[top + 2 : top + height : 4, left + 2 : left + width : 4]
    grid, rng = np.zeros((*x.shape, 6), np.float32), np.random.default_rng(0)
    for box in boxes:
        across, down = np.sort([x - box[0], box[2] - x], 0), np.sort([y - box[1], box[3] - y], 0)
        centredness = np.sqrt((across[0] / across[1]).clip(0) * (down[0] / down[1]).clip(0))
        own = centredness > grid[..., 1]
        corners = np.subtract(box, (left, top) * 2) + rng.normal(0, noise, (own.sum(), 4))
        grid[own] = np.column_stack([np.ones(own.sum()), centredness[own], corners / ((width, height) * 2)])
    return Answer(view[..., 2].astype(np.int32), None, None, grid)


def frame(boxes=TOUCHING):
    y, x = np.indices((96, 160))
    labels = np.zeros_like(x)
    for left, top, right, bottom in boxes:
        labels[top:bottom, left:right] = CELL.value
    labels[70:80, 10:150] = SMEAR.value
    return np.stack([x, y, labels], -1).astype(np.uint8)


def predicted(region=None, classes=(CELL, SMEAR)):
    answer = (region or Region()).small_answer(frame(), ideal_head)
    names = "background", "cell", "smear"
    return Prediction(answer.labels, names, None, "", classes, box_votes=answer.box_votes, given_stretch=answer.stretch)


def voted(labels, votes, classes=(CELL,)):
    votes = np.array(votes, np.float32).reshape(-1, 6)
    tile = TileVotes(votes, np.ones(len(votes), bool), np.array([0, 0, *labels.shape[::-1]]), 16)
    return Prediction(
        labels.astype(np.int32), ("background", "cell", "smear"), None, "", classes, box_votes=(tile,)
    ).objects


def corners_of(objects):
    return np.array(sorted((x, y, x + width, y + height) for x, y, width, height in (item.box for item in objects)))


@pytest.mark.parametrize("region", [Region(), Region(None, (64, 48)), Region((8, 4, 152, 88), (64, 64))])
def test_touching_objects_come_apart_and_share_out_their_pixels(region):
    prediction = predicted(region)
    cells = [item for item in prediction.objects if item.name == "cell"]
    assert corners_of(cells) == pytest.approx(np.array(TOUCHING), abs=1)
    claims = np.zeros_like(prediction.labels)
    for item in cells:
        x, y, width, height = item.box
        claims[y : y + height, x : x + width] += item.mask
        assert item.mask[height // 2, width // 2] and item.area == item.mask.sum()
    # The best cell lies 2 pixels from its box's middle.
    assert sorted(item.score for item in cells) == pytest.approx([14 / 18, 18 / 22, 18 / 22])
    assert claims.max() == 1 and claims.sum() == pytest.approx((prediction.labels == 1).sum(), rel=0.03)
    assert [item.box for item in prediction.objects if item.name == "smear"] == [(10, 70, 140, 10)]


def test_without_learned_boxes_they_are_one_region_and_uncountable_ones_are_none():
    assert [item.name for item in predicted(classes=(replace_fields(CELL, boxed=False),)).objects] == ["cell"]
    assert predicted(classes=tuple(replace_fields(item, countable=False) for item in (CELL, SMEAR))).objects == ()


@pytest.mark.parametrize(
    "votes",
    [
        [],
        [[1, 0.3, 20, 16, 60, 56]] * 9,  # no cell is sure
        [[1, 0.9, 130, 10, 150, 30]] * 9,  # the mask shows nothing there
        [[1, 0.9, -50, -50, -10, -10]] * 9,
        [[1, 0.9, 30, 30, 30, 30]] * 9,
    ],
)
def test_weak_and_empty_votes_make_no_object(votes):
    assert voted(frame()[..., 2], votes) == ()


def test_objects_longer_than_a_tile_are_whole_and_their_neighbours_stay_apart():
    planks = [(8, 8, 152, 24), (8, 24, 152, 40), (8, 44, 80, 60), (80, 44, 152, 60)]

    def seeing_only_its_tile(view):
        (left, top), (right, bottom) = view[0, 0, :2].tolist(), (view[-1, -1, :2] + 1).tolist()
        cut = np.clip(planks, (left, top) * 2, (right, bottom) * 2)
        return ideal_head(view, 0, [box for box in cut.tolist() if box[0] < box[2] and box[1] < box[3]])

    answer = Region(None, (64, 96)).small_answer(frame(planks), seeing_only_its_tile)
    prediction = Prediction(answer.labels, ("", "cell"), None, "", (CELL,), box_votes=answer.box_votes)
    assert corners_of(prediction.objects).tolist() == sorted(map(list, planks))


def test_a_small_object_needs_fewer_votes_than_a_large_one():
    labels = np.ones((96, 160))
    assert [item.box for item in voted(labels, [[1, 0.6, 8, 8, 16, 16], [1, 0.6, 40, 40, 80, 80]])] == [(8, 8, 8, 8)]


def test_a_box_far_larger_than_its_pixels_is_drawn_around_them():
    labels = np.zeros((96, 160))
    labels[20:40, 30:50] = 1
    assert [item.box for item in voted(labels, [[1, 0.9, 10, 10, 90, 80]] * 9)] == [(30, 20, 20, 20)]
    assert [item.box for item in voted(labels, [[1, 0.9, 29, 19, 51, 41]] * 9)] == [(29, 19, 22, 22)]


@pytest.mark.parametrize("boxed", [True, False])
def test_the_fringe_that_one_class_keeps_of_anothers_object_is_no_object(boxed):
    labels, classes = np.zeros((96, 160)), (CELL, replace_fields(SMEAR, boxed=boxed))
    labels[10:80, 10:90], labels[12:78, 12:88] = 1, 2
    votes = [[value, 0.9, 10, 10, 90, 80] for value in (1, 2)] * 9
    assert [item.name for item in voted(labels, votes, classes)] == ["smear"]
    labels[12:78, 12:88], labels[30:60, 30:60] = 1, 2  # one thing on another
    votes = [[1, 0.9, 10, 10, 90, 80], [2, 0.9, 30, 30, 60, 60]] * 9
    assert [item.name for item in voted(labels, votes, classes)] == ["cell", "smear"]


def test_a_classs_own_threshold_leaves_weak_objects_out():
    prediction = predicted(classes=(replace_fields(CELL, min_score=0.8), SMEAR))
    assert (len(prediction.objects), len(prediction.candidates)) == (3, 4)


def test_the_manuals_decoding_gives_the_same_boxes():
    exec(OTHER_RUNTIME, variables := {})
    theirs = sorted(box.tolist() for _, _, box in variables["objects_of"](ideal_head(frame()).box_votes))
    assert np.array_equal(
        (np.array(theirs) * (160, 96, 160, 96)).round(), corners_of(predicted(classes=(CELL,)).objects)
    )


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(flag()).save("photo.jpg", quality=100, subsampling=0)
    toy_step("cil-model", {"red": RED})
    exec(LOOP, variables := {})
    return variables


def test_the_manuals_loop_lists_the_objects(capsys, example):
    assert capsys.readouterr().out == "red 1.0 (16, 0, 16, 48) 768\n"


def test_the_manuals_detections(example):
    pytest.importorskip("supervision")
    exec(SUPERVISION, example)
    assert example["detections"].xyxy.tolist() == [[16, 0, 32, 48]]
