from dataclasses import replace

import numpy as np
import pytest
from tools.bench.sources import scenes

from cil import CilError
from cil.learner.data.dataset import IGNORE, LabelledObject
from cil.tools.bench.protocol import ClassSchedule, Protocol, choose_protocol, parse_protocol
from cil.tools.bench.splits import hold_out, order_classes, relabel, split_dataset
from cil.tools.bench.stored_images import choose_images

ROWS = [[0, 1, 1], [1, 2, IGNORE], [1, 3, 0], [2, 3, 3], [0, 0, 0], [3, 3, 0]]


def masks(samples):
    return [sample.load()[1][0].tolist() for sample in samples]


def one_of_each(classes):
    return scenes([[label] for label in range(1, classes + 1)])


@pytest.mark.parametrize(
    ("classes", "protocol", "steps"),
    [
        *((20, "19-1", 2), (20, "15-5", 2), (20, "15-1", 6), (20, "10-1", 11), (20, "5-3", 6)),
        *((150, "100-50", 2), (150, "100-10", 6), (150, "50-50", 3)),
        *((100, "50-10", 6), (100, "40-3", 21), (100, "5-5", 20), (200, "100-5", 21), (11, "5-4", 3)),
    ],
)
def test_each_class_comes_once_and_in_order(classes, protocol, steps):
    schedule = ClassSchedule(one_of_each(classes), parse_protocol(protocol), None)
    taught = [schedule.labels(step) for step in range(len(schedule.ends))]
    assert len(taught) == steps and f"{len(taught[0])}-{len(taught[1])}" == protocol
    assert sum(taught, ()) == tuple(range(1, classes + 1))


def test_the_literatures_shuffle():
    order = ClassSchedule(one_of_each(100), Protocol(50, 10), 1993).order
    assert [label - 1 for label in order[:10]] == [68, 56, 78, 8, 23, 84, 90, 65, 74, 76]


def test_overlapped_takes_every_image_of_a_current_class_and_hides_the_others():
    step = ClassSchedule(scenes(ROWS), Protocol(1, 1), None).training(1)
    assert masks(step.samples) == [[0, 1, IGNORE], [1, 0, 0]]
    assert (step.names, step.pixel_counts) == (("background", "class 2"), (3, 2))


def test_disjoint_also_drops_images_of_later_classes():
    schedule = ClassSchedule(scenes(ROWS), Protocol(1, 1, disjoint=True), None)
    assert [schedule.images(step) for step in range(3)] == [[0], [1], [2, 3, 5]]


def test_joint_training_has_every_label_in_the_order_of_the_course():
    schedule = ClassSchedule(scenes(ROWS), Protocol(1, 1), 0)
    assert schedule.order == (3, 2, 1)
    assert masks(schedule.joint().samples) == [[0, 3, 3], [3, 2, IGNORE], [3, 1, 0], [2, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize(("name", "unseen"), [("voc", 0), ("ade20k", IGNORE)])
def test_published_sets_score_the_images_that_show_a_seen_class(name, unseen):
    schedule = ClassSchedule(scenes(ROWS, name=name, unseen=unseen), Protocol(1, 1), None)
    assert masks(schedule.test(1)) == [[0, 1, 1], [1, unseen, IGNORE], [1, unseen, 0]]


def test_a_folder_scores_every_image():
    assert len(ClassSchedule(scenes(ROWS), Protocol(1, 1), None).test(1)) == len(ROWS)


def test_without_a_test_split_a_fifth_of_each_class_is_held_out():
    splits = split_dataset(scenes([[1], [2]] * 10).train)
    assert sorted(sample.labels for sample in splits.test) == [(1,), (1,), (2,), (2,)]
    assert len(splits.train.samples) == 16 and set(splits.test).isdisjoint(splits.train.samples)


def test_validating_scores_training_images_alone():
    splits = replace(scenes([[1], [2]] * 10), test=scenes([[1]]).test)
    held = hold_out(splits, "is validated")
    assert {*held.test, *held.train.samples} == set(splits.train.samples) and len(held.test) == 4


def test_a_folders_images_of_no_class_go_with_the_first_step():
    data = scenes(ROWS).train
    schedule = ClassSchedule(split_dataset(replace(data, validation=data)), Protocol(1, 1), None)
    assert [schedule.images(step) for step in range(3)] == [[0, 1, 2, 4], [1, 3], [2, 3, 5]]
    assert len(schedule.joint().samples) == len(ROWS)


def test_named_classes_come_first_and_shuffles_start_from_that_order():
    splits = order_classes(one_of_each(4), ["Class 3", "class 1"])
    assert ClassSchedule(splits, Protocol(1, 1), splits.order_seed).order == (3, 1, 2, 4)
    np.random.RandomState(1).shuffle(shuffled := [3, 1, 2, 4])
    assert ClassSchedule(splits, Protocol(1, 1), 1).order == tuple(shuffled)


def test_shots_are_a_later_classs_first_images_by_name():
    splits = scenes([[1], [1], [2], [2], [3], [3]])
    samples = tuple(replace(sample, name=name) for sample, name in zip(splits.train.samples, "abdcef", strict=True))
    schedule = ClassSchedule(
        replace(splits, train=replace(splits.train, samples=samples)), Protocol(1, 2, shots=1), None
    )
    assert [schedule.images(step) for step in (0, 1)] == [[0, 1], [3, 4]]


def test_a_step_keeps_the_objects_of_its_own_classes():
    objects = tuple(LabelledObject(label, (label, 0, label + 1, 1)) for label in (1, 2))
    sample = relabel(replace(scenes([[0, 1, 2]]).test[0], objects=objects, partly_marked=(1, 2)), {2: 1})
    assert (sample.objects, sample.partly_marked) == ((LabelledObject(1, (2, 0, 3, 1)),), (1,))


def test_a_folders_usual_protocol_is_half_and_then_five_steps():
    assert choose_protocol(one_of_each(20), None) == Protocol(10, 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: parse_protocol("15-0"), "not a protocol"),
        (lambda: choose_protocol(scenes(ROWS), Protocol(3, 1)), "Start with fewer"),
        (lambda: choose_protocol(one_of_each(1), None), "needs two steps"),
        (lambda: ClassSchedule(scenes([[1, 2]]), Protocol(1, 1, disjoint=True), None).check(), "leave out --disjoint"),
        (lambda: split_dataset(one_of_each(4).train), "too few images"),
        (lambda: order_classes(one_of_each(2), ["cat"]), "names 'cat', and scenes has: class 1"),
        (lambda: order_classes(one_of_each(2), ["class 1", "CLASS 1"]), "twice"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(CilError, match=message):
        mistake()


def test_star_m_takes_an_image_for_each_class_in_turn():
    tags = {**dict.fromkeys(range(100), frozenset({1})), **dict.fromkeys(range(100, 200), frozenset({2})), 200: {3}}
    chosen = choose_images(tags, [1, 2, 3], 9, np.random.default_rng(0))
    assert np.bincount([min(labels) for labels in chosen.values()]).tolist() == [0, 4, 4, 1]
    assert len(choose_images(tags, [3], 9, np.random.default_rng(0))) == 1
