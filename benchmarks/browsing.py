"""Driving the live page in Chromium."""

import shutil

from playwright.sync_api import Locator, Page, Playwright, expect
from serving import Server
from teaching import Teacher

PATIENCE_MS = 120_000


def open_page(playwright: Playwright) -> Page:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
    page = browser.new_page(viewport={"width": 1120, "height": 640})
    expect.set_options(timeout=PATIENCE_MS)
    page.set_default_timeout(PATIENCE_MS)
    return page


def button(page: Page, name: str) -> Locator:
    return page.get_by_role("button", name=name, exact=True)


def press(page: Page, name: str) -> None:
    button(page, name).click()


def place_in(element: Locator, shares: tuple[float, float] = (0.5, 0.5)) -> tuple[float, float]:
    box = element.bounding_box()
    assert box
    return box["x"] + shares[0] * box["width"], box["y"] + shares[1] * box["height"]


def visit(page: Page, server: Server) -> Teacher:
    """Once the outline model is loaded."""
    teacher = Teacher(server)
    page.goto(server.url)
    expect(page.locator("#teach")).to_be_visible()
    expect(page.locator("#teach-state")).to_be_hidden()
    expect(page.locator("#badge")).to_have_text("Live")
    return teacher
