import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from runtime.video.clips import encode

from cil.runtime.answers import overlay
from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.overlay import draw_overlay, palette
from cil.runtime.answers.prediction import Prediction
from cil.runtime.vision import lettering
from cil.runtime.vision.lettering import legible, lettered

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
DEJAVU = next(Path("/usr/share/fonts").rglob("DejaVuSans.ttf"), None)


@pytest.fixture
def no_fonts(monkeypatch):
    monkeypatch.setenv("PATH", "")  # no fontconfig
    caches = legible, lettered, lettering._font_file_for
    for function in caches:
        function.cache_clear()
    yield
    for function in caches:
        function.cache_clear()


def test_touching_objects_get_an_outline_between_them_and_each_a_name():
    labels = np.zeros((200, 300), np.int32)
    labels[100:160, 100:220] = 1
    objects = [FoundObject("box", 1, 1.0, (x, 100, 60, 60), 3600, np.ones((60, 60), bool), id=x) for x in (100, 160)]
    prediction = Prediction(labels, ("background", "box"), None, "")
    picture = np.asarray(draw_overlay(np.zeros((200, 300, 3), np.uint8), prediction, objects))
    solid = (picture == palette(2)[1]).all(axis=2)
    assert np.flatnonzero(solid[130]).tolist() == [100, 159, 160, 219]
    above_the_first, below_the_second = solid[86:100, 100:140], solid[160:174, 160:200]
    for plate in (above_the_first, below_the_second):
        assert 0.4 < plate.mean() < 0.95  # with letters on it


def test_a_name_touches_an_object_that_is_far_from_the_corner_of_its_box():
    labels = np.zeros((200, 300), np.int32)
    labels[60:160, 200:220] = labels[140:160, 20:220] = 1
    found = FoundObject("weed", 1, 1.0, (20, 60, 200, 100), int(labels.sum()), labels[60:160, 20:220] == 1)
    prediction = Prediction(labels, ("background", "weed"), None, "")
    picture = np.asarray(draw_overlay(np.zeros((200, 300, 3), np.uint8), prediction, [found]))
    assert np.flatnonzero(picture[59].any(axis=1))[0] == 200


@pytest.mark.parametrize(("pixels", "share"), [(1, "<1%"), (99, "<1%"), (100, "1%"), (2500, "25%")])
def test_the_legend_never_gives_a_class_that_shows_no_area(monkeypatch, pixels, share):
    written = []
    monkeypatch.setattr(overlay, "lettered", lambda word, height: written.append(word) or lettered(word, height))
    labels = (np.arange(100 * 100) < pixels).astype(np.int32).reshape(100, 100)
    draw_overlay(np.zeros((100, 100, 3), np.uint8), Prediction(labels, ("background", "pit"), None, ""), [])
    assert written == ["pit", share]


@pytest.mark.skipif(not DEJAVU, reason="needs the font DejaVu Sans")
@pytest.mark.parametrize(("name", "other"), [("Straße é", "Straäe è"), ("Ящик", "Щука"), ("κώνος", "μπάλα")])
def test_a_name_is_drawn_in_its_own_letters(name, other):
    """Missing letters would all be the same box."""
    assert legible(name, "class 1") == name
    assert lettered(name, 30).tobytes() != lettered(other, 30).tobytes()


def test_without_a_font_a_name_loses_its_accents_or_gives_way_to_its_value(no_fonts, caplog):
    assert [legible(name, "class 3") for name in ("crate", "Straße é", "箱子")] == ["crate", "Strasse e", "class 3"]
    assert len(caplog.records) == 2 and "CIL_FONT" in caplog.text


@pytest.mark.skipif(not DEJAVU, reason="needs the font DejaVu Sans")
def test_a_chosen_font_is_used_for_what_it_covers(no_fonts, monkeypatch):
    monkeypatch.setenv("CIL_FONT", str(DEJAVU))
    assert [legible(name, "class 3") for name in ("Ящик", "箱子")] == ["Ящик", "class 3"]


_PLAY = """async name => {
    const video = Object.assign(document.createElement('video'), {src: name, muted: true});
    await video.play();
    await new Promise((done, fail) => Object.assign(video, {onended: done, onerror: fail}));
    const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight).getContext('2d');
    canvas.drawImage(video, 0, 0);
    const corner = canvas.getImageData(video.videoWidth - 4, video.videoHeight - 4, 1, 1).data;
    return [[video.videoWidth, video.videoHeight], video.duration, [...corner]];
}"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_an_overlay_plays_in_a_browser_as_its_input_does(cil, model):
    def turned(stream):
        stream.codec_context.colorspace = stream.codec_context.color_primaries = stream.codec_context.color_trc = 1
        stream.set_display_rotation(90)

    dark = (100, 50, 20)  # background to the model, so it is not tinted
    Path("in").mkdir()
    encode(Path("in/turned.mp4"), [np.full((48, 64, 3), dark, np.uint8)] * 3, times=[0, 0.05, 0.3], prepare=turned)
    encode(Path("in/odd.mp4"), [np.full((47, 65, 3), dark, np.uint8)] * 3, codec="libvpx-vp9")
    assert cil("predict", "in", "--out", "out", "--overlay").status == 0
    Path("page.html").touch()
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--allow-file-access-from-files"]
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page()
        page.goto(Path("page.html").resolve().as_uri())
        for name, size in {"turned.mp4": [48, 64], "odd.mp4": [65, 47]}.items():
            before, after = (page.evaluate(_PLAY, f"{folder}/{name}") for folder in ("in", "out/overlays"))
            assert before[0] == after[0] == size
            assert after[1] == pytest.approx(before[1], abs=0.002) and after[2] == pytest.approx(before[2], abs=4)
