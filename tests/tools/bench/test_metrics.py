"""Scores against values worked out by hand, and the published figures' right to stand beside them."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from tools.bench.sources import scenes

from cil.learner.data.dataset import IGNORE
from cil.learner.method import Request, load_method
from cil.runtime.model.manifest import Manifest, Settings
from cil.runtime.progress import progress_bars
from cil.tools.bench.contenders import StepFlags, line_up
from cil.tools.bench.metrics import Stage, confusion_of, forgetting, stage_of
from cil.tools.bench.protocol import ClassSchedule, Protocol
from cil.tools.bench.published import published_for
from cil.tools.bench.report import Report, Result, spread_of


def test_confusion_is_truth_by_answer_without_ignored_pixels():
    settings = Settings(task="segmentation", method="star", backbone="toy", size=(4, 1), recipe={})
    manifest = Manifest.empty(settings).with_classes([("a", "a" * 16), ("b", "b" * 16)])
    model = SimpleNamespace(
        snapshot=SimpleNamespace(manifest=manifest), answer=lambda images: np.tile([0, 1, 2, 2], (len(images), 1, 1))
    )
    samples = scenes([[0, 1, 1, IGNORE], [0, 0, 2, 2]]).test
    assert confusion_of(model, samples, None, progress_bars(show=False)).tolist() == [[2, 1, 0], [0, 1, 1], [0, 0, 2]]


def test_a_model_that_learned_from_tiles_is_scored_on_tiles():
    settings = Settings(task="segmentation", method="mixture", backbone="toy", size=(16, 1), recipe={}, tile=(16, 16))
    manifest = Manifest.empty(settings).with_classes([("a", "a" * 16)])
    model = SimpleNamespace(snapshot=SimpleNamespace(manifest=manifest), answer=lambda images: images[..., 0])
    stripes = scenes([[0, 1] * 32]).test  # too fine to survive shrinking to the model's size
    assert confusion_of(model, stripes, None, progress_bars(show=False)).tolist() == [[32, 0], [0, 32]]


def test_old_miou_counts_background_and_a_class_that_is_not_in_the_test_split_is_left_out():
    confusion = np.array([[6, 1, 1, 2], [1, 3, 0, 0], [2, 0, 2, 0], [0, 0, 0, 0]])
    stage = stage_of(confusion, [1, 2, 3], segmenting=True)
    background, first, second = 600 / 13, 300 / 5, 200 / 5
    assert (stage.old, stage.new) == approx(((background + first) / 2, second))
    assert stage.all == approx((background + first + second) / 3)
    assert stage.by_step == [stage.old, stage.new, None]


def test_accuracy_pools_the_images():
    confusion = np.array([[0, 0, 0, 0], [0, 9, 1, 0], [1, 0, 1, 0], [0, 4, 2, 2]])
    stage = stage_of(confusion, [2, 3], segmenting=False)
    assert (stage.old, stage.new, stage.all) == approx((1000 / 12, 200 / 8, 1200 / 20))


def test_forgetting_is_the_fall_from_the_best_earlier_score():
    stages = [Stage(0, 0, 0, 0, scores) for scores in ([80], [85, 70], [60, 75, 90])]
    assert forgetting(stages[:1]) is None
    assert forgetting(stages[:2]) == -5
    assert forgetting(stages) == ((85 - 60) + (70 - 75)) / 2


def test_spread_is_the_sample_standard_deviation():
    assert [str(spread_of(values)) for values in ([1, 2, 6], [4, None], [None])] == ["3.0 ±2.6", "4.0", "None"]


def published(method="star", *, protocol=(15, 1), order=None, images=10_582, name="voc", **flags):
    """For each contender, on a stand-in with the counts of VOC."""
    splits = scenes([list(range(21))], name=name, preset="voc")
    splits = replace(splits, train=replace(splits.train, samples=splits.test * images), test=splits.test * 1_449)
    schedule = ClassSchedule(splits, Protocol(*protocol), order)
    return [
        published_for(contender, load_method("star").configure(contender.first.request, splits.train), schedule)
        for contender in line_up([method], StepFlags("", **flags), splits, schedule.protocol, baselines=True)
    ]


def test_a_published_figure_stands_beside_the_method_and_not_its_baselines():
    assert published() == [{"old": 79.5, "new": 50.6, "all": 72.6}, None, None]
    assert published(protocol=(15, 1, True))[0]["all"] == 70.6
    assert published("star-m", options={"workers": "4"})[0] == {"all": 73.8}
    disjoint = published("star-m", protocol=(15, 1, True), options={"precision": "fp16"})
    assert disjoint[0] == {"old": 77.8, "new": 49.0, "all": 71.0}


@pytest.mark.parametrize(
    "change",
    [
        *({"protocol": (15, 2)}, {"protocol": (10, 1, True)}, {"order": 1}, {"images": 1_464}, {"name": "folder"}),
        {"protocol": (15, 1, False, 5)},
        *({"epochs": 5}, {"options": {"sad": "off"}}, {"request": Request(backbone="resnet50")}),
        *({"request": Request(size_wh=(512, 256))}, {"request": Request(preset="ade20k")}),
    ],
    ids=str,
)
def test_any_other_experiment_has_no_published_figure(change):
    assert published(**change) == [None, None, None]


def test_the_table_gives_a_published_figure_its_own_row():
    results = [Result("star", {"all": spread_of([70])}, {"all": 72.6}, []), Result("star joint", {}, None, [])]
    columns, rows = Report("voc", "voc", "segmentation", "15-1", False, 1, 1, "cpu", results, []).score_table()
    found = [(row[0], str(row[columns.index("All")])) for row in rows]
    assert found == [("star", "70.0"), ("star, published", "72.6"), ("star joint", "None")]
