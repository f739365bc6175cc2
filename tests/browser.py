"""Chromium, for the tests of the live page."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def chromium():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    expect.set_options(timeout=300_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@contextmanager
def visiting(browser, url, **device):
    """A fresh visitor, who agrees to every question. The page must raise no error."""
    errors = []
    with browser.new_context(**{"viewport": {"width": 1100, "height": 720}, **device}) as context:
        context.set_default_timeout(300_000)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        yield page
    assert errors == []


def on_screen(page, point, size_wh):
    """Where a pixel of the picture lies now."""
    page.locator("#stage").scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")
    box = page.locator("#view").bounding_box()
    return box["x"] + point[0] * box["width"] / size_wh[0], box["y"] + point[1] * box["height"] / size_wh[1]


def drag(page, start, end, size_wh):
    page.mouse.move(*on_screen(page, start, size_wh))
    page.mouse.down()
    page.mouse.move(*on_screen(page, end, size_wh), steps=4)
    page.mouse.up()
