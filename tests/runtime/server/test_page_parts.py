"""The live page without teaching: what it shows, and what it must not."""

import signal

import numpy as np
import pytest
from browser import chromium, drag, on_screen, visiting
from playwright.sync_api import expect
from runtime.server.harness import flag, gravel, png, serving, until
from support import BLUE, GREEN, RED, toy_step

from cil.runtime.model import history
from cil.runtime.model.folder import ModelFolder

SIZE = (64, 48)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def source(tmp_path):
    (tmp_path / "flag.png").write_bytes(png(flag()))
    return tmp_path / "flag.png"


def test_choices_last_and_belong_to_one_class(browser, model, source):
    toy_step(model, {"green": GREEN})
    with serving(model, "--source", source) as server, visiting(browser, server.url) as page:
        expect(page.locator("#teach")).to_be_hidden()
        assert server.http.get("/teach").status_code == 404
        page.get_by_label("green").uncheck()
        page.get_by_label("Tint").fill("80")
        page.reload()
        expect(page.get_by_label("green")).not_to_be_checked()
        expect(page.get_by_label("Tint")).to_have_value("80")

        page.get_by_label("red").focus()
        page.evaluate("getSelection().selectAllChildren(document.getElementById('engine'))")
        history.undo(ModelFolder(model))
        toy_step(model, {"blue": BLUE})  # which takes the mask value that green had
        expect(page.get_by_label("blue")).to_be_checked()
        expect(page.get_by_label("red")).to_be_focused()
        assert page.evaluate("String(getSelection())") == "cpu"

        page.set_viewport_size({"width": 360, "height": 640})
        assert page.locator("#legend label").first.bounding_box()["height"] >= 44
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_nothing_looks_live_when_it_is_not(browser, model, source):
    def expect_live(live):
        expect(page.locator("#badge")).to_have_text("Live" if live else "Not live")
        if not live:
            expect(page.locator("#view")).to_have_class("stale")
            expect(page.locator("#rate")).to_have_text("–")
            expect(page.locator("#legend li")).to_have_text(["red"])

    with serving(model, "--source", source, "--roi", "0,0,64,48") as server, visiting(browser, server.url) as page:
        expect_live(True)
        server.process.send_signal(signal.SIGSTOP)
        try:
            expect_live(False)
        finally:
            server.process.send_signal(signal.SIGCONT)
        expect_live(True)
        source.write_bytes(png(flag(32, 24)))
        expect(page.locator("#problems")).to_contain_text("--roi")
        expect_live(False)


def test_a_classifiers_answer_is_large_and_in_view(browser, tmp_path):
    greys = {f"grey {level}": (level, level, level) for level in range(40, 200, 4)}
    toy_step(tmp_path / "model", {**greys, "red": RED}, task="classification")
    red = np.maximum(gravel(), np.uint8([230, 0, 0]))  # a blank picture cannot be judged
    (tmp_path / "red.png").write_bytes(png(red))
    with serving(tmp_path / "model", "--source", tmp_path / "red.png") as server, visiting(browser, server.url) as page:
        expect(page.locator("#answer-name")).to_have_text("red")
        expect(page.locator("#answer-score")).to_contain_text("%")
        expect(page.locator("#answer-score")).to_be_in_viewport()
        assert page.locator("#answer").bounding_box()["height"] > 40


def test_a_browser_that_has_not_signed_in_is_told_how(model):
    with serving(model, "--token", "secret") as server:
        reply = server.http.get("/", headers={"accept": "text/html"})
        assert (reply.status_code, "the token as the password" in reply.text) == (401, True)
        assert reply.headers["www-authenticate"].startswith("Basic")
        assert "token" in server.http.get("/").json()["error"]


def test_zones_and_lines_are_drawn_for_the_chosen_camera(browser, model, source):
    cameras = source.with_name("cameras.yaml")
    cameras.write_text(f"cameras:\n  door:\n    source: {source}\n  yard:\n    source: {source}\n")
    with serving(model, "--cameras", cameras) as server, visiting(browser, server.url) as page:
        page.get_by_role("button", name="yard").click()
        expect(page.locator("#counts")).to_have_text("1 red")
        page.get_by_role("button", name="Draw").click()
        page.get_by_role("button", name="New zone").click()
        for corner in [(8, 8), (40, 8), (24, 40), (8, 8)]:
            page.mouse.click(*on_screen(page, corner, SIZE))
        drag(page, (24, 40), (30, 44), SIZE)
        page.get_by_role("button", name="New line").click()
        drag(page, (50, 4), (50, 44), SIZE)
        page.get_by_role("button", name="Flip").click()
        page.locator("#place-drafts input").first.fill("<b>bay</b>")
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#place-counts .name")).to_have_text(["<b>bay</b>", "Line 1"])

        drawn = until(lambda: server.http.get("/zones?camera=yard").json())
        assert drawn["zones"][0]["points"] == [[8, 8], [40, 8], [30, 44]]
        assert drawn["lines"][0]["points"] == [[50, 44], [50, 4]]
        assert server.http.get("/zones?camera=door").json()["zones"] == []
