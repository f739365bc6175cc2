"""The README's animation: the loop of an inspection on the live page, with the demo's generated parts.

Usage: python benchmarks/readme_animation.py docs/images/inspection.webp
"""

import io
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from browsing import button, open_page, place_in, visit
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import Page, expect, sync_playwright
from serving import serving
from teaching import encoded

from cil.runtime.files import write_atomically
from cil.tools.demo.parts import PIT, draw_part

PART_WH, FILM_WH, CAPTION_HEIGHT = (392, 280), (840, 480), 44
GOOD_PARTS = 30
CAMERA = Path("camera.png")  # a file that is replaced, so that no part is missed however slow the machine is
_SHOWN = "import('./state.js').then(({ state }) => state.shown.picture.jpeg)"


class Film:
    def __init__(self, page: Page) -> None:
        self.page, self.caption = page, ""
        self._rng, self._shots = np.random.default_rng(0), list[tuple[Image.Image, int]]()

    def next_part(self, *, pitted: bool = False) -> tuple[float, float]:
        """Gives the middle of its pit, in shares of the picture."""
        before, (image, pit) = self.page.evaluate(_SHOWN), draw_part(PART_WH, self._rng, PIT if pitted else None)
        write_atomically(CAMERA, encoded(image))
        while self.page.evaluate(_SHOWN) == before:
            self.page.wait_for_timeout(100)
        y, x = np.argwhere(pit).mean(0) / pit.shape if pitted else (0, 0)
        return x, y

    def shoot(self, milliseconds: int, click: tuple[float, float] | None = None) -> None:
        shot = Image.open(io.BytesIO(self.page.screenshot())).convert("RGB")
        if click:
            ImageDraw.Draw(shot).circle(click, 22, outline=(255, 214, 64), width=5)
        framed = Image.new("RGB", (FILM_WH[0], FILM_WH[1] + CAPTION_HEIGHT), "white")
        framed.paste(shot.resize(FILM_WH, Image.Resampling.LANCZOS), (0, CAPTION_HEIGHT))
        ImageDraw.Draw(framed).text((12, CAPTION_HEIGHT / 2), self.caption, "black", ImageFont.load_default(24), "lm")
        self._shots.append((framed, milliseconds))

    def press(self, name: str, milliseconds: int = 0) -> None:
        expect(target := button(self.page, name)).to_be_enabled()
        if milliseconds:
            target.scroll_into_view_if_needed()
            self.shoot(milliseconds, place_in(target))
        target.click()

    def save(self, path: Path) -> None:
        (first, *rest), durations = zip(*self._shots, strict=True)
        first.save(path, save_all=True, append_images=rest, duration=list(durations), loop=0, quality=60, kmax=1)


def teach_good_parts(film: Film) -> None:
    film.caption = "1. Show it good parts"
    film.press("Good parts")
    for number in range(1, GOOD_PARTS + 1):
        film.next_part()
        film.press("Add this picture", 700 if number in (1, 4, 12) else 0)
        expect(film.page.locator("#filmstrip li")).to_have_count(number)
    film.press("These are good", 1200)
    film.press("Keep it")


def name_a_flag(film: Film) -> None:
    page, film.caption = film.page, "2. It flags what they never showed"
    pit = film.next_part(pitted=True)
    expect(page.locator("#verdict-word")).to_have_text("fail")
    film.shoot(2200)
    film.caption = "3. Click the flag, and name it"
    film.shoot(1000, place := place_in(page.locator("#view"), pit))
    page.mouse.click(*place)
    expect(page.get_by_label("Class of this mark")).to_be_focused()
    page.keyboard.type("pit")
    film.press("Teach", 1800)
    film.press("Keep it")
    expect(page.locator("#verdict-reason")).to_contain_text("pit")


def judge_parts(film: Film) -> None:
    page, film.caption = film.page, "4. Each part gets a verdict"
    page.locator("#verdict").scroll_into_view_if_needed()
    for pitted in (False, True, False, True):
        film.next_part(pitted=pitted)
        print(page.locator("#verdict-word").inner_text())
        film.shoot(1400)


def main() -> None:
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.chdir(folder)  # the page shows the source as it was given, and the picture is to name no folder
        CAMERA.write_bytes(encoded(draw_part(PART_WH, np.random.default_rng(1))[0]))
        film = Film(open_page(playwright))
        with serving("--teach", "--source", CAMERA) as server:
            visit(film.page, server)
            for scene in (teach_good_parts, name_a_flag, judge_parts):
                scene(film)
        film.save(target)


if __name__ == "__main__":
    main()
