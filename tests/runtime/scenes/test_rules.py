"""What fails a part, with the rules as a user writes them."""

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image, ImageDraw
from runtime.scenes.painted import BALL, CRATE, painted

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.cameras.config import read_camera_view
from cil.runtime.cameras.saving import save_layout
from cil.runtime.errors import CilError
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.measuring import millimetres
from cil.runtime.scenes.rules import judge

PLACES = """\
frame: [600, 100]
zones:
  left: [[0, 0], [300, 0], [300, 100], [0, 100]]
  right: [[300, 0], [600, 0], [600, 100], [300, 100]]
scale:
  points: [[0, 0], [100, 0]]
  mm: 10
"""
PART = [(20, 20, 40, 10, 1), (280, 50, 30, 20, 1), (400, 20, 20, 20, 2)]  # balls of 4 and 3 mm, and a crate
SPOT = FoundObject("unfamiliar", 0, 1.0, (500, 50, 10, 10), 100, np.ones((10, 10), bool))
FLAGGED = {"unfamiliarity": 1.4, "unfamiliar_places": (SPOT,), "verdict": "fail", "reason": "Odd."}
FAMILIAR = {"unfamiliarity": 0.5, "verdict": "pass"}


@pytest.fixture
def read(tmp_path):
    def layout(rule, places=PLACES):
        (tmp_path / "zones.yaml").write_text(f"{places}rules:\n  check: {{{rule}}}\n", "utf-8")
        layout = read_camera_view(tmp_path / "zones.yaml").layout
        (copy := tmp_path / "copy.yaml").unlink(missing_ok=True)
        save_layout(copy, "camera", layout)
        assert read_camera_view(copy).layout == layout
        return layout

    return layout


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("", "ball, crate"),
        ("classes: crate", "crate"),
        ("classes: crate, zone: left", None),
        ("classes: ball, zone: right", "ball in right"),
        ("classes: ball, zone: right, more_than: 0", None),
        ("classes: ball, more_than: 1", "2 ball, more than 1"),
        ("classes: ball, more_than: 2, fewer_than: 2", None),
        ("classes: crate, zone: left, fewer_than: 1", "0 crate in left, fewer than 1"),
        ("longer_than: 3.5 mm", "ball of 4 mm"),
        ("longer_than: 4.1mm", None),
        ("shorter_than: 25 PX", "crate of 20 px"),
        ("larger_than: 5 mm²", "ball of 6 mm²"),
        ("longer_than: 2.5 mm, shorter_than: 3.5 mm", "ball of 3 mm"),
        ("classes: ball, longer_than: 3.5 mm, shorter_than: 2.5 mm", "ball of 4 mm"),
        ("classes: ball, longer_than: 4.5 mm, shorter_than: 2.5 mm", None),
    ],
)
def test_a_rule_fails_a_part_and_says_why(read, rule, reason):
    verdict, why, culprits = judge(painted(*PART), read(rule))
    assert (verdict, why) == (("fail", f"check: {reason}.") if reason else ("pass", "No rule is broken."))
    assert bool(culprits) == bool(reason and "fewer" not in reason)


@pytest.mark.parametrize("rule", ["longer_than: 3.5 mm, zone: left", "longer_than: 35 px, zone: left"])
def test_a_rule_means_the_same_at_another_resolution(read, rule):
    doubled = painted(*[(*(2 * side for side in box[:4]), box[4]) for box in PART], size=(1200, 200))
    assert judge(doubled, read(rule)).reason == judge(painted(*PART), read(rule)).reason


@pytest.mark.parametrize(
    ("rule", "places", "size", "cause"),
    [
        ("classes: dent", PLACES, (600, 100), "no class 'dent'"),
        ("zone: middle", PLACES, (600, 100), "no zone 'middle'"),
        ("zone: right", PLACES.replace("frame: [600, 100]\n", ""), (300, 100), "outside what the model sees"),
        ("longer_than: 1 mm", "", (600, 100), "no length is marked"),
        ("longer_than: 1 mm", PLACES, (600, 200), "other proportions"),
        ("unfamiliarity: 2", "", (600, 100), "no good parts"),
    ],
)
def test_a_rule_that_cannot_be_applied_is_never_a_pass(read, rule, places, size, cause):
    verdict, reason, _ = judge(painted(size=size), read(rule, places))
    assert verdict == "cannot judge" and cause in reason


def test_without_rules_the_models_own_verdict_holds():
    verdicts = [judge(painted(**fields), Layout()) for fields in (FLAGGED, FAMILIAR, {})]
    assert verdicts == [("fail", "Odd.", (SPOT,)), ("pass", "Nothing fails the part.", ()), (None, None, ())]
    speck = painted(PART[2], unfamiliarity=0.5, verdict="fail")
    assert [judge(speck, Layout(min_area=area)).verdict for area in (400, 401)] == ["fail", "pass"]


def test_cannot_judge_wins(read):
    dark = painted(*PART, verdict="cannot judge", reason="The picture is dark.")
    assert judge(dark, read("classes: ball"))[:2] == ("cannot judge", "The picture is dark.")


@pytest.mark.parametrize(
    ("rule", "boxes", "fields", "verdict"),
    [
        ("classes: ball, more_than: 5", PART[:2], FAMILIAR, "pass"),
        ("classes: ball, more_than: 5", PART[:2], FLAGGED, "fail"),
        ("classes: ball, more_than: 5", PART, FAMILIAR, "fail"),
        ("classes: ball, more_than: 5", PART, {}, "pass"),
        ("classes: [ball, crate], allow: yes", PART, FAMILIAR, "pass"),
        ("classes: [ball, crate], allow: yes", PART, {}, "cannot judge"),
        ("unfamiliarity: 1.5", [], FLAGGED, "pass"),
        ("unfamiliarity: 0.4", [], FAMILIAR, "fail"),
        ("unfamiliarity: 1.5", PART, FLAGGED, "fail"),
        ("unfamiliarity: 1, zone: left", [], FLAGGED, "pass"),
        ("unfamiliarity: 1, zone: right", [], FLAGGED, "fail"),
        ("unfamiliarity: 1, larger_than: 2 mm2", [], FLAGGED, "pass"),
    ],
)
def test_with_good_parts_what_no_rule_speaks_of_still_fails(read, rule, boxes, fields, verdict):
    assert judge(painted(*boxes, **fields), read(rule)).verdict == verdict


def test_a_surface_and_a_renamed_class_fail_a_part_too(read):
    classes = replace(BALL, countable=False, name="rust", former_names=("ball",)), CRATE
    assert judge(painted(*PART, classes=classes), read("classes: ball")).reason == "check: rust."


def test_a_classifier_is_judged_by_its_answer(read):
    crate = Prediction(np.array(2), ("unknown", "ball", "crate"), 0.9, "", (BALL, CRATE))
    rules = ["classes: crate", "classes: ball", "classes: ball, fewer_than: 1", "zone: left"]
    assert [judge(crate, read(rule)).verdict for rule in rules] == ["fail", "pass", "fail", "cannot judge"]
    unknown = Prediction(np.array(0), crate.names, 0.0, "", crate.classes)
    assert [judge(unknown, read(rule)).verdict for rule in rules[1:3]] == ["cannot judge", "fail"]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("longer_than: 2", "number and its unit"),
        ("longer_than: 2 mm2", "number and its unit"),
        ("longer_than: 2 mm, larger_than: 9 px", "both mm and px"),
        ("more_than: 2, fewer_than: 3", "No count would pass"),
        ("class: ball", "write: classes"),
        ("classes: ball, unfamiliarity: 1", "a rule of their own"),
    ],
)
def test_a_mistake_in_a_rule_names_its_line(read, rule, cause):
    with pytest.raises(CilError, match=f"line 9: .*{cause}"):
        read(rule)


@pytest.mark.parametrize("degrees", [0, 17, 45, 90])
def test_millimetres_are_the_same_however_a_part_lies(degrees):
    corners = 150 + 150j + np.array([-100 - 30j, 100 - 30j, 100 + 30j, -100 + 30j]) * np.exp(1j * np.radians(degrees))
    ImageDraw.Draw(image := Image.new("1", (300, 300))).polygon([(z.real, z.imag) for z in corners], 1)
    mask = np.asarray(image)
    sizes = millimetres(FoundObject("bar", 1, 1.0, (0, 0, 300, 300), int(mask.sum()), mask), 0.1)
    assert sizes == pytest.approx({"length_mm": 20, "width_mm": 6, "area_mm2": 120}, rel=0.04)
