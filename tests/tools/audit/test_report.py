"""The report as its reader meets it: the first sentence, and the page in a browser."""

import re
import shutil
from datetime import date

import pytest
from msgspec.structs import replace
from PIL import Image
from playwright.sync_api import sync_playwright
from runtime.video.clips import counting
from support import BLUE, RED, toy_step
from typer.testing import CliRunner

from cil import __version__
from cil.runtime.model.history import rename
from cil.runtime.model.manifest import StepRecord
from cil.runtime.model.pack import write_pack
from cil.runtime.model.schema import allowed_tensors
from cil.runtime.model.store import Store
from cil.tools.audit import sections
from cil.tools.audit.page import render_page
from cil.tools.audit.run import audit_path
from cil.tools.audit.wording import size
from cil.tools.cli import app

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
NO_IMAGE = "No image is stored in this model folder."


@pytest.fixture
def model(tmp_path):
    return toy_step(tmp_path / "model", {"red": RED, "W" * 200: BLUE}).folder.path


def terminal(*arguments):
    return CliRunner().invoke(app, ["audit", *map(str, arguments)], catch_exceptions=False).stdout


def page_text(path, **options):
    return re.sub(r"<[^>]*>", "", render_page(audit_path(path, **options)).partition("<body>")[2]).strip()


def save_photo(path, format="JPEG"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8)).save(path, format)


def test_both_reports_begin_with_the_answer_and_say_what_was_audited(model, monkeypatch):
    monkeypatch.chdir(model.parent)
    today = date.today()
    for text in (terminal("model"), page_text(model.relative_to(model.parent))):
        assert text.startswith(NO_IMAGE)
        assert str(model) in text and f"cil {__version__}" in text and audit_path(model).model_hash in text
        assert str(today) in text or str(date.today()) in text
        assert "If all 10 images were kept" in text
    assert audit_path(model).holds_images is False


def test_hundreds_of_stray_photos_are_counted_and_not_listed(model):
    for number in range(367):
        save_photo(model / "photos" / f"{number}.jpg")
    for text in (terminal(model), page_text(model)):
        assert text.startswith("367 images are stored in this model folder.") and text.count(".jpg") == 3
        assert f"367 in {model / 'photos'}" in text
    report = audit_path(model)
    assert report.holds_images is True and len(report.problems) == 367


def test_pictures_are_known_by_content_even_in_the_place_of_the_store(model):
    save_photo(model / "a.bin", "GIF")
    (model / "b.bin").write_bytes(b"\0\0\0\x18ftypheic" + bytes(20))
    counting(model / "c.bin", 1, muxer="mp4")
    save_photo(model / "prototypes.safetensors")
    assert audit_path(model).answer == "3 images and 1 video are stored in this model folder."


@pytest.mark.parametrize("name", ["photos.zip", ".cil-tmp-1", "head"])
def test_bytes_that_cannot_be_verified_never_give_a_no(model, name):
    head = next(entry.path for entry in audit_path(model).files if entry.role == "head")
    (model / (head if name == "head" else name)).write_bytes(b"could be anything")
    report = audit_path(model)
    assert report.holds_images is None
    assert report.answer == "An image may be stored in this model folder: the audit cannot verify 1 item."
    assert "Uncertain No file is an image" in page_text(model)


def test_a_limit_fails_the_audit_without_changing_the_answer(model):
    text = page_text(model, max_bytes=1)
    assert text.startswith(NO_IMAGE) and "Failed: 1 problem." in text and "1 limit is not met" in text
    assert '<header class="bad">' in render_page(audit_path(model, max_bytes=1))


def test_the_answer_covers_exactly_what_was_looked_at(model, tmp_path, monkeypatch):
    monkeypatch.setenv("CIL_CACHE", str(tmp_path / "cache"))
    write_pack(toy_step(model, {"green": RED}), tmp_path / "pack")
    assert page_text(tmp_path / "pack").startswith("No image is stored in this pack.")
    assert page_text(model / "prototypes.safetensors").startswith("No image is stored in this store file.")
    assert audit_path(model, scan=True).answer == "No image is stored in this model folder or in cil's cache."
    save_photo(tmp_path / "cache" / "a.jpg")
    assert audit_path(model, scan=True).answer == "1 image is stored in cil's cache."
    assert audit_path(model).answer == NO_IMAGE


def test_the_background_shows_how_many_images_stand_behind_its_prototypes(model):
    assert re.search(r"Background +1 +10 +17", terminal(model))


def test_every_total_is_the_sum_of_its_column_and_a_forgotten_class_is_put_in_words(model):
    step = rename(toy_step(model, {"green": RED}).folder, "green", "lime", comment="as ordered")
    kept = step.tensors["rows/class"] != 1
    tensors = {name: tensor[kept] if name.startswith("rows/") else tensor for name, tensor in step.tensors.items()}
    record = StepRecord(kind="forget", values=(1,), tensor_bytes=sum(tensor.nbytes for tensor in tensors.values()))
    with step.folder.writing() as writer:
        writer.commit(Store(replace(step.manifest, classes=step.manifest.classes[1:]).with_step(record), tensors), {})
    audit, text = audit_path(model), page_text(model)
    assert "1 class since forgotten" in text and "unused" not in text and "as ordered" in text
    totalled = [section for section in (*sections.overview(audit), *sections.appendix(audit)) if section.total]
    assert len(totalled) == 5
    for section in totalled:
        for name, total, *cells in zip(section.columns, section.total, *section.rows, strict=True):
            if isinstance(total, int):
                assert total == sum(filter(None, cells)), (section.title, name)


def test_the_report_explains_every_group_of_tensors():
    assert {name.partition("/")[0] for name in allowed_tensors("mixture")} - {"rows"} <= sections.GROUPS.keys()


def test_sizes_have_three_digits():
    sizes = [size(count) for count in (1, 999, 1000, 9996, 72_056, 999_600, 43_738_653)]
    assert sizes == ["1 byte", "999 bytes", "1.00 kB", "10.0 kB", "72.1 kB", "1.00 MB", "43.7 MB"]


_OFF_THE_PAGE = """[...document.querySelectorAll('th, td, dd, li, text')]
    .filter(item => item.getBoundingClientRect().right > innerWidth || item.scrollWidth > innerWidth).length"""
_BRIGHTEST_INK = """Math.max(...[...document.querySelectorAll('h1, p, th, td')]
    .map(item => getComputedStyle(item).color.match(/\\d+/g)[1]))"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_fits_a_phone_and_prints_dark_on_white_with_its_header_rows(model):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"]).new_page()
        page.set_content(render_page(audit_path(model)))
        for media, width in (("screen", 320), ("screen", 700), ("print", 672)):  # A4 within its margins
            page.emulate_media(media=media, color_scheme="dark")
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(_OFF_THE_PAGE) == 0 and page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(_BRIGHTEST_INK) < 110
        assert page.locator("table").count() == page.locator("thead:visible").count() > 3
