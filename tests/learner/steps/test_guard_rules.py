"""What counts as harm, on answers that are written by hand. A picture is one row of 1,000 patches."""

from types import SimpleNamespace

import numpy as np
import pytest

from cil import Frame, Mark
from cil.learner.data.frames import frames_dataset
from cil.learner.steps.corrections import Corrections
from cil.learner.steps.evidence import Evidence
from cil.learner.steps.guard import OWN_IMAGES, REPLAYED, Change, Found, Guard
from cil.learner.steps.records import admit_classes
from cil.learner.steps.replies import Reply
from cil.runtime.model.manifest import Manifest, Settings

SETTINGS = Settings(task="segmentation", method="mixture", backbone="toy", size=(1000, 1), recipe={}, patch=1)
MODEL = Manifest.empty(SETTINGS).with_classes([("cow", "0" * 16)])
COW, SHEEP = 1, 2
HOLDS, ERASED = Change(90, 89, REPLAYED), Change(90, 10, REPLAYED)


def row(*runs):
    """Each run is a value, its start and its end."""
    values = np.zeros((1, 1000), np.int32)
    for value, start, end in runs:
        values[0, start:end] = value
    return values


def answered(marks, before, after, complete=True):
    frame = Frame(np.zeros((1, 1000, 3), np.uint8), marks, complete=complete)
    data = frames_dataset([frame], MODEL)
    manifest, values = admit_classes(MODEL, data)
    step = SimpleNamespace(data=data, values=values, manifest=manifest, previous=SimpleNamespace(manifest=MODEL))
    reply = Reply(step, data.samples[0], *data.samples[0].load(), before, after)
    evidence, corrections = Evidence(step), Corrections(step, [frame])
    evidence.add(reply)
    corrections.add(reply)
    return evidence, corrections


def objections(evidence, estimate):
    judgement = Guard().judge({"cow": evidence.changes(COW, estimate)}, {"cow": evidence.advice(COW)}, "segmentation")
    return " ".join(objection.text for objection in judgement.objections)


def test_an_unlabelled_old_class_is_not_wrong_and_must_stay():
    marks, before = [Mark("sheep", row((1, 0, 100)))], row((COW, 500, 700))
    kept, _ = answered(marks, before, before + row((SHEEP, 0, 100)))
    assert kept.changes(COW, ERASED) == [Change(100, 100, OWN_IMAGES, erasure_only=True)]
    taken, _ = answered(marks, before, row((SHEEP, 0, 100), (SHEEP, 500, 680), (COW, 680, 700)))
    assert "'cow' falls from 100.0 to 10.0 on this step's images" in objections(taken, HOLDS)


def test_replay_tells_a_mended_confusion_from_a_second_name():
    evidence, _ = answered([Mark("sheep", row((1, 0, 100)))], row((COW, 0, 190)), row((SHEEP, 0, 100)))
    assert not objections(evidence, HOLDS)
    assert "knows as 'cow' is labelled 'sheep' here, as in Frame 1" in objections(evidence, ERASED)


def test_a_modest_estimated_fall_counts_only_where_the_images_show_a_cause():
    marks, weakened = [Mark("sheep", row((1, 0, 100)))], Change(100, 75, REPLAYED)
    assert objections(answered(marks, row((COW, 0, 80)), row((SHEEP, 0, 100)))[0], weakened)
    assert not objections(answered(marks, row((COW, 0, 30)), row((SHEEP, 0, 100)))[0], weakened)
    assert objections(answered([], row((COW, 0, 80)), row())[0], weakened)


def test_replay_tells_false_alarms_from_real_things_in_background_images():
    evidence, _ = answered([], row((COW, 0, 300)), row())
    assert not objections(evidence, HOLDS) and evidence.false_alarms() == {COW: (100, 0)}
    assert "may show a real 'cow', such as Frame 1. Take those out" in objections(evidence, ERASED)


def test_a_correction_may_remove_unmarked_false_alarms_too():
    marks = [Mark("cow", row((1, 0, 100)), negative=True)]
    evidence, _ = answered(marks, row((COW, 0, 100), (COW, 300, 900)), row(), complete=False)
    assert not objections(evidence, HOLDS)


def test_a_labelled_class_is_scored_with_its_false_alarms():
    evidence, _ = answered([Mark("cow", row((1, 0, 100)))], row((COW, 0, 100)), row((COW, 0, 200)))
    assert "falls from 100.0 to 50.0" in objections(evidence, HOLDS)


@pytest.mark.parametrize(
    ("change", "max_drop", "task", "is_refused"),
    [
        (Change(60, 51, "val"), None, "segmentation", False),
        (Change(60, 49, "val"), None, "segmentation", True),
        (Change(9, 2, "val"), None, "segmentation", True),
        (Change(60, 0, "val"), 100, "segmentation", False),
        (Change(90, 70, "val"), None, "classification", False),
        (Change(90, 40, "val"), None, "classification", True),
        (Change(60, 54, "val", (40, 40)), 3, "segmentation", True),
        (Change(60, 54, "val", (40, 10)), 3, "segmentation", False),
        (Change(60, 20, "val", (100, 0)), 3, "segmentation", True),
        (Change(0, 0, REPLAYED), None, "segmentation", False),
        (Change(0, 0, REPLAYED), 3, "segmentation", True),
    ],
)
def test_the_limits(change, max_drop, task, is_refused):
    assert bool(Guard(max_drop).judge({"cow": [change]}, {"cow": ""}, task).objections) == is_refused


def test_a_class_without_a_measure_is_not_passed_in_silence():
    judgement = Guard().judge({"cow": []}, {"cow": ""}, "segmentation")
    assert judgement.unjudged == ("cow",) and "no way to judge 'cow'" in judgement.notes[0]


def test_a_hard_class_is_learned_and_one_that_is_not_found_is_refused():
    found = {
        "hard": [Found(8, 20, OWN_IMAGES), Found(0, 3, "val")],
        "absent": [Found(1, 1, OWN_IMAGES)],
        "memorised": [Found(80, 5, OWN_IMAGES), Found(0, 30, "val")],
    }
    assert [objection.name for objection in Guard().unlearned(found, "segmentation")] == ["absent", "memorised"]


def test_a_false_alarm_that_stays_in_a_wide_mark_is_told_with_its_place():
    marks = [Mark("cow", row((1, 0, 100))), Mark("cow", row((1, 500, 900)), negative=True)]
    _, corrections = answered(marks, row((COW, 600, 620)), row((COW, 0, 90), (COW, 600, 620)), complete=False)
    assert [(item.mark, item.box, item.after, item.took) for item in corrections.results] == [
        (0, (0, 0, 100, 1), 90, True),
        (1, (500, 0, 900, 1), 95, False),
    ]
    assert "1 of 2 corrections did not take fully: in Frame 1 at 500,0 to 900,1" in corrections.notes[0]


def test_swollen_outlines_are_told_and_newly_found_objects_are_not():
    marks, before = [Mark("cow", row((1, 100, 200)))], row((COW, 100, 150))
    assert answered(marks, before, row((COW, 80, 225)), complete=False)[1].growth == {"cow": 45}
    assert answered(marks, before, row((COW, 100, 200), (COW, 500, 700)), complete=False)[1].growth == {}
