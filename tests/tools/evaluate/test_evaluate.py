"""`cil eval` against values worked out by hand. The toy model answers the nearest colour."""

import base64
import dataclasses
import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from readers_support import put
from scipy.stats import binomtest
from support import GREEN, RED, folder_bytes, toy_step, with_confidence
from typer.testing import CliRunner

from cil import Predictor
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.errors import CilError
from cil.runtime.model import history
from cil.runtime.model.folder import ModelFolder
from cil.runtime.scenes.layout import Layout, Rule
from cil.tools import cli
from cil.tools.commands.evaluate import app
from cil.tools.evaluate import evaluate_model
from cil.tools.evaluate.calibration import calibration_of
from cil.tools.evaluate.page import render_page
from cil.tools.evaluate.pictures import LONG_SIDE, ErrorKind

SHAPE = (48, 64)
LIT = (100, 100, 100), (0, 24, 48, 48)  # background that is not black, or no picture could be judged


def painted(areas, shape=SHAPE):
    """`areas` is a list of (value or colour, (left, top, right, bottom))."""
    picture = np.zeros(shape, np.uint8)
    for value, (left, top, right, bottom) in areas:
        picture[top:bottom, left:right] = value
    return picture


def add_image(root, name, colours, labels, shape=SHAPE):
    put(root / "classes.txt", "background\nred\ngreen")
    put(root / f"images/{name}.png", painted(colours, (*shape, 3)))
    put(root / f"masks/{name}.png", painted(labels, shape))
    return root


def add_boxes(root, colours, annotations):
    put(root / "a.png", painted(colours, (*SHAPE, 3)))
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "red"}, {"id": 2, "name": "green"}],
        "annotations": [{"image_id": 1, "category_id": 1, **annotation} for annotation in annotations],
    }
    put(root / "boxes.json", document)
    return root


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy_step(tmp_path_factory.mktemp("model"), {"green": GREEN, "red": RED}).folder.path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    add_image(root, "right", [(RED, (0, 0, 10, 10))], [(1, (0, 0, 10, 10))])
    add_image(root, "half", [(RED, (0, 0, 10, 5)), (GREEN, (0, 5, 10, 10))], [(1, (0, 0, 10, 10))])
    add_image(root, "missed", [(GREEN, (40, 0, 50, 10))], [(1, (0, 0, 20, 10)), (2, (40, 0, 50, 10))])
    add_image(root, "false", [(RED, (40, 20, 50, 25))], [])
    return add_image(root, "ignored", [(RED, (0, 0, 9, 9))], [(255, (0, 0, 9, 9))])


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_the_scores_of_pixels_and_images(model, folder):
    report = json.loads(run(folder, "--model", model, "--json").stdout)
    measures = ("iou", "precision", "recall", "found_in", "falsely_found_in")
    assert [report[key]["red"] for key in measures] == pytest.approx([100 * 150 / 450, 75, 37.5, 200 / 3, 50])
    assert [report[key]["green"] for key in measures] == pytest.approx([200 / 3, 200 / 3, 100, 100, 25])
    assert report["miou"] == pytest.approx(np.mean(list(report["iou"].values())))
    assert [tuple(item.values())[:3] for item in report["confusions"]] == [
        ("red", "background", 200),
        ("red", "green", 50),
        ("background", "red", 50),
    ]
    assert [item["share"] for item in report["confusions"][:2]] == [50, 12.5]
    assert (report["images"], report["model_hash"], "objects" in report) == (5, Predictor(model).model_hash, False)
    assert re.search(r"red\s+33\.3\s+75\.0\s+37\.5\s+3\s+66\.7\s+50\.0", run(folder, "--model", model).stdout)


def test_a_class_that_the_folder_lacks_is_a_false_alarm_and_no_part_of_the_mean(model, tmp_path):
    result = evaluate_model(model, add_image(tmp_path, "a", [(GREEN, (0, 0, 32, 48))], []), "cpu")
    assert (result.scores.overall, result.scores.details["green"].falsely_found_in) == (50, 100)
    assert any("no labels of these classes" in note and "green" in note for note in result.notes)


def test_only_the_region_of_interest_counts(model, tmp_path):
    add_image(tmp_path, "a", [(RED, (64, 0, 74, 10))], [(1, (64, 0, 74, 10)), (2, (0, 0, 9, 9))], (48, 128))
    assert evaluate_model(model, tmp_path, "cpu", roi="64,0,64,48").scores.by_class == {"background": 100, "red": 100}
    with pytest.raises(CilError, match=r"a\.png: --roi .* reaches outside"):
        evaluate_model(model, tmp_path, "cpu", roi="100,0,64,48")


def test_tiles_find_what_shrinking_loses(model, tmp_path):
    add_image(tmp_path, "a", [(RED, (300, 200, 303, 203))], [(1, (300, 200, 303, 203))], (480, 640))
    reports = [run(tmp_path, "--model", model, "--json", *flags).stdout for flags in ([], ["--tile", "64x48"])]
    assert [json.loads(report)["iou"]["red"] for report in reports] == [0, 100]


def test_boxes_are_scored_as_objects(model, tmp_path):
    colours = [(RED, (0, 0, 10, 10)), (RED, (20, 0, 30, 10)), (RED, (40, 0, 50, 10)), (GREEN, (0, 30, 10, 40))]
    exactly_half, under_half, unseen = [0, 0, 10, 20], [20, 0, 10, 21], [50, 30, 10, 10]
    boxes = [{"bbox": box} for box in (exactly_half, under_half, unseen, [40, 0, 10, 10], [40, 0, 10, 11])]
    add_boxes(tmp_path, colours, [*boxes, {"bbox": [0, 30, 10, 10], "category_id": 2}])
    objects = json.loads(run(tmp_path, "--model", model, "--json").stdout)["objects"]
    red = {"labelled": 5, "found": 2, "false": 1, "precision": 200 / 3, "recall": 40, "f1": 50}
    assert objects["by_class"]["red"] == pytest.approx(red)
    assert (objects["by_class"]["green"]["f1"], objects["all"]["f1"]) == (100, 60)
    (worst,) = evaluate_model(model, tmp_path, "cpu", worst=3).worst
    assert worst.findings == ("red: 3 missed", "red: 1 false")


def test_answers_on_a_crowd_or_on_ignored_pixels_are_not_judged(model, tmp_path):
    colours = [(RED, (left, 0, left + 10, 10)) for left in (0, 20, 40)]
    boxes = [{"bbox": [0, 0, 10, 10]}, {"bbox": [15, 0, 20, 40], "iscrowd": 1}, {"bbox": [38, 0, 20, 40], "ignore": 1}]
    total = evaluate_model(model, add_boxes(tmp_path, colours, boxes), "cpu").objects.all
    assert (total.labelled, total.found, total.false) == (1, 1, 0)


def test_a_class_that_is_not_countable_has_no_objects_to_miss(tmp_path):
    folder = toy_step(tmp_path / "model", {"red": RED, "green": GREEN}).folder
    history.set_countable(folder, "green", False)
    boxes = [{"bbox": [0, 0, 10, 10]}, {"bbox": [20, 0, 30, 30], "category_id": 2}]
    result = evaluate_model(folder.path, add_boxes(tmp_path / "data", [(RED, (0, 0, 10, 10))], boxes), "cpu")
    assert (list(result.objects.by_class), result.objects.all.f1) == (["red"], 100)
    assert any("not countable" in note and "green" in note for note in result.notes)


def test_objects_outside_the_region_of_interest_are_not_missed(model, tmp_path):
    add_boxes(tmp_path, [(RED, (10, 10, 20, 20))], [{"bbox": [10, 10, 10, 10]}, {"bbox": [30, 10, 20, 10]}])
    assert evaluate_model(model, tmp_path, "cpu", roi="0,0,32,48").objects.all.f1 == 100


def test_the_calibration_error_weighs_each_bin_by_its_answers():
    scores, rights = np.array([1, 0.98, 0.96, 0.5]), np.array([True, True, False, True])
    assert calibration_of(scores, rights).error == pytest.approx(100 * (3 * (0.98 - 2 / 3) + 0.5) / 4)


def test_a_classifier(tmp_path):
    model = toy_step(tmp_path / "model", {"red": RED, "green": GREEN}, task="classification").folder.path
    for name, colour in {"red/a": RED, "red/b": GREEN, "green/c": GREEN, "green/d": (0, 0, 0)}.items():
        put(tmp_path / f"data/{name}.png", np.full((8, 8, 3), colour, np.uint8))
    report = json.loads(run(tmp_path / "data", "--model", model, "--json", "--html", tmp_path / "a.html").stdout)
    score = Predictor(model).predict(tmp_path / "data/red/a.png").score
    assert report["calibration_error"] == pytest.approx(100 * abs(2 / 3 - score), abs=0.01)  # without the rejection
    assert (report["accuracy"], report["precision"]["red"], report["precision"]["green"]) == (50, 100, 50)
    assert {(item["truth"], item["answer"]) for item in report["confusions"]} == {
        ("red", "green"),
        ("green", "unknown"),
    }
    assert set(re.findall(r"<h3>(.*?)</h3>", (tmp_path / "a.html").read_text())) == {"red/b.png", "green/d.png"}


def test_the_page_draws_the_errors_of_the_worst_images_and_says_that_it_holds_them(model, folder, tmp_path):
    before = folder_bytes(model)
    result = run(folder, "--model", model, "--html", tmp_path / "new/report.html")
    page = (tmp_path / "new/report.html").read_text(encoding="utf-8")
    assert "holds small copies of 3 of your images" in page and "report.html holds small copies" in result.stderr
    assert re.findall(r"<h3>(.*?)</h3>", page) == ["half.png", "missed.png", "false.png"]
    pictures = [
        np.asarray(Image.open(io.BytesIO(base64.b64decode(text)))) for text in re.findall(r"base64,(.*?)\"", page)
    ]
    places = {ErrorKind.CONFUSED: (5, 7), ErrorKind.MISSED: (10, 5), ErrorKind.FALSE: (45, 22)}
    for errors, (fault, (x, y)) in zip(pictures[2::3], places.items(), strict=True):
        np.testing.assert_allclose(errors[y * LONG_SIDE // 64, x * LONG_SIDE // 64], fault.value[1], atol=45)
        assert errors[-5, -5].max() < 10
    assert folder_bytes(model) == before and not re.search(r"https?://|<script", page)


def test_one_wrong_pixel_of_a_large_image_stays_visible(model, tmp_path):
    add_image(tmp_path, "a", [], [(1, (1001, 501, 1002, 502))], (1200, 1600))
    (worst,) = evaluate_model(model, tmp_path, "cpu", worst=1).worst
    assert np.asarray(Image.open(io.BytesIO(worst.panels[2].jpeg))).max() > 60


def test_names_stay_text_on_the_page(tmp_path):
    name = '<img src=x onerror="alert(1)">'
    model = toy_step(tmp_path / "model", {name: RED}).folder.path
    add_image(tmp_path / "<b>data", "<i>a", [(RED, (0, 0, 9, 9))], [(1, (5, 5, 20, 20))])
    put(tmp_path / "<b>data/classes.txt", f"background\n{name}")
    run(tmp_path / "<b>data", "--model", model, "--html", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "&lt;img src=x" in page and not re.search(r"<img src=x|<b>data|<i>a", page)


@pytest.mark.parametrize("command", ["eval", "audit"])
def test_a_page_goes_into_no_model_and_over_no_file_but_its_own_kind(model, folder, tmp_path, command):
    def write(command, name):
        words = [command, *[folder] * (command == "eval"), "--model", model, "--html", tmp_path / name]
        assert CliRunner().invoke(cli.app, list(map(str, words)), catch_exceptions=False).exit_code == 0

    toy_step(tmp_path / "other", {"red": RED})
    (tmp_path / "link").symlink_to(tmp_path / "other/objects")
    put(tmp_path / "mine.html", "<!doctype html><title>Mine</title>")
    write("audit" if command == "eval" else "eval", "theirs.html")
    before = folder_bytes(tmp_path)
    causes = {"other/new/a.html": "lies in", "link/a.html": "lies in", "a.pdf": "does not name a page"}
    for name, cause in (causes | {"mine.html": "left alone", "theirs.html": "left alone"}).items():
        with pytest.raises(CilError, match=cause):
            write(command, name)
    assert folder_bytes(tmp_path) == before
    write(command, "own.html"), write(command, "own.html")


def test_objects_of_a_class_that_the_folder_lacks_are_false(model, tmp_path):
    add_boxes(
        tmp_path,
        [(RED, (0, 0, 10, 10)), (GREEN, (20, 0, 30, 10)), (GREEN, (40, 0, 50, 10))],
        [{"bbox": [0, 0, 10, 10]}],
    )
    result = evaluate_model(model, tmp_path, "cpu", worst=1)
    assert (result.objects.all.f1, result.objects.by_class["green"].false) == (50, 2)
    assert result.worst[0].findings == ("green: 2 false",)


def test_the_mean_is_given_without_background_too(model, folder):
    report = json.loads(run(folder, "--model", model, "--json").stdout)
    assert report["miou_without_background"] == pytest.approx(50) and report["miou"] > 65


def test_a_weak_class_is_shown_though_its_errors_are_spread_thin(model, tmp_path):
    for number in range(8):
        add_image(tmp_path, f"green{number}", [], [(2, (number, 0, number + 9, 9))])
    for number in range(2):
        add_image(tmp_path, f"red{number}", [(RED, (0, number, 20, 10))], [(1, (0, number, 40, 10))])
    worst = evaluate_model(model, tmp_path, "cpu", worst=2).worst
    assert [image.findings for image in worst] == [("red: 50.0% missed",), ("green: 100.0% missed",)]


def test_classes_that_tie_for_last_are_all_named(model, tmp_path):
    result = evaluate_model(model, add_image(tmp_path, "a", [], [(1, (0, 0, 9, 9)), (2, (20, 0, 29, 9))]), "cpu")
    assert "Weakest classes, tied: red, green" in render_page(result, "")


def test_a_score_threshold_is_suggested_tried_and_stored(tmp_path):
    model = with_confidence(toy_step(tmp_path / "model", {"red": RED}).folder.path)
    data = add_boxes(
        tmp_path / "data", [(RED, (0, 0, 10, 10)), ((150, 0, 0), (30, 0, 40, 10))], [{"bbox": [0, 0, 10, 10]}]
    )
    strong, weak = sorted((found.score for found in Predictor(model).predict(data / "a.png").objects), reverse=True)
    objects = evaluate_model(model, data, "cpu").objects
    best = objects.best_thresholds["red"]
    assert objects.all.false == 1 and best.f1 == 100 and weak < best.min_score <= strong
    tried = json.loads(run(data, "--model", model, "--json", "--min-score", f"Red={best.min_score}").stdout)
    history.set_min_score(ModelFolder(model), "red", best.min_score)
    assert tried["objects"] == json.loads(run(data, "--model", model, "--json").stdout)["objects"]
    assert tried["objects"]["all"]["f1"] == 100 and len(Predictor(model).predict(data / "a.png").objects) == 1
    assert evaluate_model(model, data, "cpu", min_scores={"red": 1}).objects.by_class["red"].recall == 0
    for text, cause in {"0.5": "no class and score", "red=x": "no class and score", "red=50": "from 0 to 1"}.items():
        with pytest.raises(CilError, match=cause):
            run(data, "--model", model, "--min-score", text)


def test_parts_without_verdicts_fail_on_any_class_and_a_black_picture_is_declined(model, tmp_path):
    for left in range(3):
        add_image(tmp_path, f"bad{left}", [LIT, (RED, (left, 0, 10, 10))], [(1, (left, 0, 10, 10))])
    for name, colours in {"good": [LIT], "rejected": [LIT, (RED, (0, 9, 9, 19))], "black": []}.items():
        add_image(tmp_path, name, colours, [])
    report = json.loads(run(tmp_path, "--model", model, "--json").stdout)
    parts = report["parts"]
    assert any("cannot judge" in note and note.endswith(": black.png") for note in report["notes"])
    counts = [(parts[key]["count"], parts[key]["of"]) for key in ("escapes", "false_rejects", "declined")]
    assert counts == [(0, 3), (1, 3), (1, 6)] and not parts["has_verdicts"]
    assert parts["escapes"]["high"] == pytest.approx(100 * (1 - 0.025 ** (1 / 3)))
    exact = binomtest(1, 6).proportion_ci()
    assert (parts["declined"]["low"], parts["declined"]["high"]) == pytest.approx((100 * exact.low, 100 * exact.high))


def test_a_cameras_rules_judge_the_labels_as_they_judge_the_answer(model, tmp_path):
    short, long = (0, 0, 10, 5), (0, 0, 40, 5)
    cases = {"fine": (short, short), "caught": (long, long), "escape": (short, long), "reject": (long, short)}
    for number, (name, (seen, labelled)) in enumerate(cases.items()):
        add_image(tmp_path / "data", name, [LIT, (RED, seen), (GREEN, (50, 20, 60, 30 + number))], [(1, labelled)])
    put(tmp_path / "zones.yaml", "rules: {long: {classes: [red], longer_than: 20 px}}")
    words = (tmp_path / "data", "--model", model, "--zones", tmp_path / "zones.yaml", "--html", tmp_path / "a.html")
    parts = json.loads(run(*words, "--json").stdout)["parts"]
    assert [(part["name"], part["verdict"]) for part in parts["wrong"]] == [
        ("escape.png", "pass"),
        ("reject.png", "fail"),
    ]
    assert (parts["escapes"]["share"], parts["false_rejects"]["share"]) == (50, 50)
    assert "Escapes: 1 of 2" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_a_rule_counts_labelled_objects_that_touch(model, tmp_path):
    add_boxes(tmp_path, [(RED, (0, 0, 20, 10))], [{"bbox": [0, 0, 10, 10]}, {"bbox": [10, 0, 10, 10]}])
    parts = evaluate_model(model, tmp_path, "cpu", layout=Layout(rules=(Rule(name="two", fewer_than=2),))).parts
    assert (parts.false_rejects.count, parts.escapes.of) == (1, 0)


def test_good_parts_are_ranked_by_unfamiliarity_and_a_declined_part_is_neither_right_nor_wrong(
    model, tmp_path, monkeypatch
):
    scores = {"good": (0.5, 0.9, 1.2, 9.0), "bad": (0.8, 1.5, 0.1)}  # the last are declined, and show a named class
    found = [(kind, score) for kind in scores for score in scores[kind]]
    for grey, (kind, score) in enumerate(found):
        colours = [((grey,) * 3, (0, 0, 64, 48)), *[(RED, (9, 9, 30, 30))] * (score == 0.1)]
        add_image(tmp_path, f"{kind}{score}", colours, [(1, (9, 9, 30, 30))] * (kind == "bad"))

    def with_good_parts(step, frame, predict=LoadedStep.predict):
        score = found[frame[0, 0, 0]][1]
        verdict = "cannot judge" if score == 9 else "fail" if score > 1 or score == 0.1 else "pass"
        return dataclasses.replace(predict(step, frame), unfamiliarity=score, verdict=verdict)

    monkeypatch.setattr(LoadedStep, "predict", with_good_parts)
    result = evaluate_model(model, tmp_path, "cpu", worst=2)
    parts = result.parts
    assert [(rate.count, rate.of) for rate in (parts.escapes, parts.false_rejects, parts.declined)] == [
        (1, 3),
        (1, 4),
        (1, 7),
    ]
    assert parts.auroc == pytest.approx(100 * (1 + 3 + 4) / 12)
    assert {point.threshold: (round(point.escapes), point.false_rejects) for point in parts.trade} == {
        0: (0, 75),
        0.5: (0, 50),
        0.8: (33, 50),
        0.9: (33, 25),
        1.2: (33, 0),
        1.5: (67, 0),
    }
    assert [image.name for image in result.worst_parts] == ["bad0.8.png", "good1.2.png"]
    assert "<polyline" in render_page(result, "")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_every_column_fits_on_paper(tmp_path):
    name = "W" * 200
    model = toy_step(tmp_path / "model", {name: RED}).folder.path
    add_image(tmp_path / "data", "a", [(RED, (0, 0, 9, 9))], [(1, (5, 5, 20, 20))])
    put(tmp_path / "data/classes.txt", f"background\n{name}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 672, "height": 800})  # A4 within its margins
        page.emulate_media(media="print")
        page.set_content(render_page(evaluate_model(model, tmp_path / "data", "cpu", worst=1), ""))
        edges = page.evaluate("[...document.querySelectorAll('th, td, img')].map(e => e.getBoundingClientRect().right)")
    assert 0 < max(edges) <= 672
