import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from runtime.video.clips import encode
from support import BLUE, RED, folder_bytes, toy_step

from cil.runtime.video import VideoFile

ZONES = """
zones:
  middle: [[16, 0], [50, 0], [50, 20], [16, 20]]
lines:
  gate: [[32, 0], [32, 48]]
"""


def scene(number):
    """A red square moves right along the top, and a larger blue one left along the bottom."""
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[4:14, 2 + 4 * number : 12 + 4 * number] = RED
    pixels[30:42, 50 - 4 * number : 62 - 4 * number] = BLUE
    return pixels


@pytest.fixture
def clip(cil, model):
    Path("zones.yaml").write_text(ZONES)
    return encode(Path("clip.mp4"), [scene(number) for number in range(13)], options={"qp": "0"})


def rows():
    return list(csv.DictReader(Path("out/objects.csv").read_text("utf-8").splitlines()))


def test_an_image_lists_its_objects_largest_first_and_runs_no_formula(cil):
    toy_step("model", {"=red": RED, "blau, groß": BLUE})
    Image.fromarray(scene(0)).save("@a.png")
    assert cil("predict", "@a.png", "--out", "out", "--objects").status == 0
    assert Path("out/objects.csv").read_text("utf-8").splitlines() == [
        "path,frame,id,class,score,x,y,width,height,area",
        './@a.png,0,,"blau, groß",1.0000,50,30,12,12,144',
        "./@a.png,0,,'=red,1.0000,2,4,10,10,100",
    ]


def test_an_object_keeps_its_id_through_a_video(cil, clip):
    assert cil("predict", clip, "--out", "out", "--objects").status == 0
    red = [row for row in rows() if row["class"] == "red"]
    assert [(row["path"], int(row["frame"]), int(row["x"])) for row in red] == [
        ("clip.mp4", number, 2 + 4 * number) for number in range(13)
    ]
    assert len({(row["class"], row["id"]) for row in rows()}) == len({int(row["id"]) for row in rows()}) == 2


@pytest.mark.parametrize(("source", "path", "rate"), [("clip.mp4", "clip.mp4", 10), ("frames", ".", 2)])
def test_a_recording_gives_the_totals_of_its_zones_and_lines(cil, clip, source, path, rate):
    Path("frames").mkdir()
    for number in range(13):
        Image.fromarray(scene(number)).save(f"frames/{number}.png")
    result = cil("predict", source, "--out", "out", "--zones", "zones.yaml", "--json")
    (totals,) = json.loads(result.out)["totals"]
    assert [totals] == json.loads(Path("out/totals.json").read_text()) and totals["path"] == path
    (zone,), (line,) = totals["zones"], totals["lines"]
    assert (line["forward"], line["backward"]) == ({"red": 1, "grün": 0, "blue": 0}, {"red": 0, "grün": 0, "blue": 1})
    assert zone["entries"] == {"red": 1, "grün": 0, "blue": 0}
    assert zone["seconds"]["red"] == pytest.approx(8 / rate, abs=1.5 / rate)


@pytest.mark.parametrize(
    ("zones", "note"),
    [("lines: {gate: [[960, 0], [960, 1080]]}", "'gate' lies outside the frame of 64x48"), ("min_area: 4", "no zone")],
)
def test_shapes_that_cannot_count_get_a_note(cil, clip, zones, note):
    assert note not in cil("predict", clip, "--out", "out", "--zones", "zones.yaml").err
    Path("zones.yaml").write_text(zones)
    result = cil("predict", clip, "--out", "out", "--zones", "zones.yaml")
    assert result.status == 0 and note in result.err


def test_rules_give_each_image_a_verdict_and_a_scale_gives_millimetres(cil, clip):
    Path("parts").mkdir()
    for number in (0, 6):
        Image.fromarray(scene(number)).save(f"parts/{number}.png")
    rules = (
        "scale: {points: [[0, 0], [20, 0]], mm: 5}\nrules:\n  =mark: {classes: red, zone: middle, longer_than: 2 mm}"
    )
    Path("zones.yaml").write_text(ZONES.partition("lines")[0] + rules)
    result = cil("predict", "parts", "--out", "out", "--zones", "zones.yaml", "--objects", "--overlay", "--json")
    assert json.loads(result.out)["verdicts"] == {"pass": 1, "fail": 1} and not Path("out/totals.json").exists()
    assert Path("out/verdicts.csv").read_text("utf-8").splitlines() == [
        "path,frame,verdict,reason,unfamiliarity",
        "0.png,0,pass,No rule is broken.,",
        "6.png,0,fail,'=mark: red of 2.5 mm in middle.,",
    ]
    assert [(row["id"], row["length_mm"], row["area_mm2"]) for row in rows()[:2]] == [
        ("", "3.0", "9.0"),
        ("", "2.5", "6.25"),
    ]
    assert "1 fail" in cil("predict", "parts/6.png", "--out", "one", "--zones", "zones.yaml").out


def test_a_written_zones_file_follows_a_renamed_class(cil, clip):
    Path("zones.yaml").write_text("lines: {gate: {points: [[32, 0], [32, 48]], classes: [red]}}")
    assert cil("rename", "red", "rot").status == 0
    result = json.loads(cil("predict", clip, "--out", "out", "--zones", "zones.yaml", "--json").out)
    assert (result["totals"][0]["lines"][0]["forward"], result["notes"]) == ({"rot": 1}, [])


def test_a_cameras_region_applies_and_its_shapes_are_drawn(cil, clip):
    camera = "source: clip.mp4\nroi: 0,0,64,24" + ZONES
    Path("site.yaml").write_text("cameras:\n  a:\n    source: clip.mp4\n  b:\n    " + camera.replace("\n", "\n    "))
    result = cil("predict", clip, "--out", "out", "--zones", "site.yaml", "--camera", "b", "--objects", "--overlay")
    assert result.status == 0 and "gate" in result.out and {row["class"] for row in rows()} == {"red"}
    assert next(iter(VideoFile(Path("out/overlays/clip.mp4"))))[30, 32].min() > 150


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("clip.mp4 --objects --model classifier", "--objects needs a segmentation model"),
        ("clip.mp4 --zones zones.yaml --model classifier", "--zones needs a segmentation model"),
        ("a.png --zones zones.yaml", "is one image"),
        ("clip.mp4 --zones missing.yaml", "missing.yaml"),
        ("clip.mp4 --camera a", "Give --zones"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(cil, clip, arguments, cause):
    toy_step("classifier", {"red": RED}, task="classification")
    Image.fromarray(scene(0)).save("a.png")
    before = folder_bytes(Path())
    result = cil("predict", *arguments.split(), "--out", "out")
    assert result.status == 2 and cause in result.err and folder_bytes(Path()) == before
