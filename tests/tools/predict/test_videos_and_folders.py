import csv
import json
from pathlib import Path

import pytest
from PIL import Image
from runtime.video.clips import changing_size, counting, cut_short, grey, with_dropout
from support import RED, folder_bytes, toy_step

from cil.runtime.video import VideoFile


def masks():
    return sorted(path.name for path in Path("out").glob("*.png"))


def test_a_damaged_video_gets_a_mask_for_every_other_frame_and_a_note(cil, model):
    result = cil("predict", with_dropout(Path("a.mp4")), "--out", "out", "--overlay", "--json")
    assert result.status == 0 and "note: a.mp4 is damaged" in result.err
    assert masks() == [f"a-{number:06}.png" for number in range(12) if number != 4]
    report = json.loads(result.out)
    assert report["images"] == 11 and "1 frame could not be decoded" in report["notes"][0]
    times = [frame.time for frame in VideoFile(Path("out/overlays/a.mp4")).frames()]
    assert times == pytest.approx([number / 10 for number in range(12) if number != 4])


def test_a_video_that_is_cut_short_says_so(cil, model):
    result = cil("predict", cut_short(Path("a.mp4"), movflags="+faststart"), "--out", "out")
    assert len(masks()) == 5 and "5 frames of the 12 that it declares" in result.err


def test_each_mask_has_the_size_of_its_own_frame(cil, model):
    result = cil("predict", changing_size(Path("a.ts")), "--out", "out", "--overlay")
    assert [Image.open(f"out/{name}").size for name in masks()] == [(64, 48)] * 3 + [(32, 64)] * 3
    assert "a.ts changes its size" in result.err


def test_frames_that_do_not_contain_the_region_are_counted_and_cost_no_other(cil, model):
    result = cil("predict", changing_size(Path("a.ts")), "--out", "out", "--roi", "0,0,40,40")
    assert (result.status, len(masks())) == (2, 3) and "3 of its frames" in result.err


def test_every_file_of_a_folder_gets_an_output_or_a_note(cil, model):
    Path("in/deep").mkdir(parents=True)
    for name in ("a.jpg", "b-000001.jpg"):
        Image.fromarray(grey(0)).save(f"in/{name}")
    for name in ("a.mp4", "b.mkv", "deep/c.264"):
        counting(Path("in", name), 2)
    for name in ("photo.heic", "Thumbs.db", *(f"label{number}.txt" for number in range(7))):
        Path("in", name).touch()
    result = cil("predict", "in", "--out", "out", "--json")
    assert result.status == 0 and "Skipped photo.heic" in result.err and "label4.txt and 2 more" in result.err
    assert len(json.loads(result.out)["skipped"]) == 8
    frames = {f"{stem}-00000{number}.png" for stem in ("a", "b.mkv", "deep/c") for number in range(2)}
    assert set(map(str, folder_bytes(Path("out")))) == {"a.png", "b-000001.png", "classes.txt", "verdicts.csv", *frames}


def test_a_broken_video_in_a_folder_costs_no_other_result(cil):
    toy_step("model", {"red": RED}, task="classification")
    Path("in").mkdir()
    Path("in/bad.mov").write_text("text")
    counting(Path("in/good.mp4"), 2)
    result = cil("predict", "in", "--out", "out")
    assert result.status == 2 and "bad.mov cannot be read as a video" in result.err
    rows = csv.DictReader(Path("out/predictions.csv").read_text().splitlines())
    assert [row["path"] for row in rows] == ["good.mp4#0", "good.mp4#1"]
