import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from runtime.server.harness import flag, png, serving
from support import GREEN, toy_step

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HOSTILE = "<img src=x onerror=window.pwned=1>"
_PIXEL = "x => [...document.getElementById('view').getContext('2d').getImageData(x, 24, 1, 1).data.slice(0, 3)]"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


def test_the_page_follows_the_model_and_shows_names_as_text(model, tmp_path):
    (tmp_path / "flag.png").write_bytes(png(flag()))
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"]).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        with serving(model, "--source", tmp_path / "flag.png", "--token", "secret") as server:
            page.goto(f"http://anyone:secret@{server.address}/")
            expect(page.locator("#legend li")).to_have_text(["red25.0%"])
            expect(page.locator("#engine")).to_have_text("cpu")
            expect(page.locator("#rate")).not_to_have_text("0.0")
            untinted = page.evaluate(_PIXEL, 40)
            assert untinted == pytest.approx(GREEN, abs=8)

            step = toy_step(model, {HOSTILE: GREEN})
            expect(page.locator("#legend .name")).to_have_text(["red", HOSTILE])
            expect(page.locator("#step")).to_have_text("2")
            expect(page.locator("#hash")).to_have_text(step.hash[:12])
            assert page.evaluate(_PIXEL, 40) != pytest.approx(untinted, abs=20)

            red = page.evaluate(_PIXEL, 24)
            page.get_by_label(HOSTILE).uncheck()
            assert (page.evaluate(_PIXEL, 40), page.evaluate(_PIXEL, 24)) == (untinted, red)
        expect(page.locator("#problems")).to_contain_text("does not answer")
        assert (page.locator("img").count(), page.evaluate("window.pwned"), errors) == (0, None, [])
        assert all(f"{server.address}/" in url or url.startswith("data:") for url in requests)
