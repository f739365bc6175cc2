"""The live page of a station: rules, verdicts, totals, the history, and drafts that are never lost."""

import pytest
from browser import chromium, drag, on_screen, visiting
from playwright.sync_api import expect
from runtime.server.harness import flag, png, serving, until

from cil.runtime.cameras.config import read_camera_view

SIZE = (64, 48)
CAMERAS = """\
cameras:
  door:
    source: flag.png
  yard:
    source: flag.png
    roi: [0, 0, 64, 48]
    zones:
      bay: [[8, 8], [40, 8], [40, 48], [8, 48]]
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def cameras(tmp_path):
    (tmp_path / "flag.png").write_bytes(png(flag()))
    (tmp_path / "cameras.yaml").write_text(CAMERAS)
    return tmp_path / "cameras.yaml"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def swipe_up(page, point):
    page.evaluate("scrollTo(0, 0)")
    session, (x, y) = page.context.new_cdp_session(page), on_screen(page, point, SIZE)
    for kind, rise in [("touchStart", 0), *(("touchMove", rise) for rise in range(20, 120, 20))]:
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - rise}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_a_rule_in_millimetres_fails_a_part_and_the_totals_last(browser, model, cameras):
    with serving(model, "--cameras", cameras) as server, visiting(browser, server.url) as page:
        press(page, "yard")
        page.reload()
        entered = page.locator("#place-counts dl > div", has_text="Entered").locator("dd").first
        expect(entered).to_have_text("1")
        expect(page.locator("#verdict")).to_be_hidden()

        press(page, "Set")
        press(page, "Mark a length")
        drag(page, (4, 4), (24, 4), SIZE)
        page.get_by_label("mm long").fill("10")
        press(page, "New rule")
        page.locator("#rule-drafts").get_by_role("button", name="red").click()
        page.get_by_label("Where").select_option(label="In bay")
        page.get_by_label("Add a limit").select_option(label="Longer than")
        page.locator("#place-drafts input").first.fill("<i>dock ")
        press(page, "Save")
        expect(page.locator("#save-problem")).to_contain_text("needs a number")
        page.get_by_label("Longer than").fill("20")
        press(page, "Save")
        expect(page.locator("#rule-list p")).to_have_text("Fails on any red longer than 20 mm in <i>dock.")
        expect(page.locator("#verdict-reason")).to_have_text("Rule 1: red of 24 mm in <i>dock.")
        expect(entered).to_have_text("1")
        assert read_camera_view(cameras, "yard").layout.rules[0].longer_than == 20

        press(page, "Trigger")
        expect(page.locator("#last-verdict")).to_have_text("Fail")
        cameras.with_name("flag.png").write_bytes(png(flag(32, 24)))  # too small for the roi
        expect(page.locator("#verdict-word")).to_have_text("No verdict")
        expect(page.locator("#places-note")).to_contain_text("Not live")
        expect(entered).to_have_text("1")
        press(page, "Reset totals")
        expect(entered).to_have_text("0")

        until(lambda: server.http.get("/verdicts?camera=yard").json()["verdicts"])
        press(page, "History")
        press(page, "Days")
        expect(page.locator("#history-figures > div", has_text="Fail").locator("dd").first).to_have_text("1")
        expect(page.locator("#recent p")).to_have_text(["Rule 1: red of 24 mm in <i>dock."])
        with page.expect_download() as download:
            page.get_by_role("link", name="Download CSV").click()
        assert "<i>dock" in download.value.path().read_text("utf-8")


def test_a_draft_outlasts_conflicts_and_silence_on_a_phone(browser, model, cameras):
    phone = {"viewport": {"width": 360, "height": 640}, "has_touch": True}
    with serving(model, "--cameras", cameras) as server, visiting(browser, server.url, **phone) as page:
        press(page, "Draw")
        press(page, "New line")
        page.touchscreen.tap(*on_screen(page, (63, 47), SIZE))
        press(page, "Save")
        expect(page.locator("#save-problem")).to_contain_text("not finished")
        page.touchscreen.tap(*on_screen(page, (63, 1), SIZE))
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        swipe_up(page, (20, 40))
        page.wait_for_function("() => scrollY > 0")

        page.route("**/zones?*", lambda route: route.abort("timedout"), times=1)
        press(page, "Save")
        expect(page.locator("#save-problem")).to_contain_text("does not answer. Your changes are still here")

        other = {"zones": [], "lines": [{"name": "theirs", "points": [[5, 5], [5, 40]]}]}
        assert server.http.put("/zones", json=other).status_code == 200
        press(page, "Save")
        expect(page.locator("#save-problem")).to_contain_text("Someone changed")
        cameras.write_text(cameras.read_text().replace("theirs", "by hand"))
        with page.expect_response(lambda response: response.status == 409):
            press(page, "Replace their version")
        assert read_camera_view(cameras, "door").layout.lines[0].name == "by hand"
        press(page, "Replace their version")
        expect(page.locator("#place-counts .name")).to_have_text(["Line 1"])
        assert read_camera_view(cameras, "door").layout.lines[0].points == ((63, 47), (63, 1))


def test_a_draft_is_never_saved_to_another_camera(browser, model, cameras):
    with serving(model, "--cameras", cameras) as server, visiting(browser, server.url) as page:
        press(page, "yard")
        press(page, "Edit")
        expect(page.locator("#place-drafts li")).to_have_count(1)
        page.route("**/*?camera=yard*", lambda route: route.fulfill(status=404, json={"error": "No such camera."}))
        expect(page.locator("#problems")).to_contain_text("No such camera")
        press(page, "Save")
        expect(page.locator("#save-problem")).to_contain_text("No such camera")
        assert cameras.read_text() == CAMERAS
