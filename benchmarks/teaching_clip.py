"""From no model to found cars in Chromium, on car-detection.mp4 of intel-iot-devkit/sample-videos.

It clicks the clip's first car on the live page, names it and presses Teach. Then it counts the cars that are found
in later frames, which show three other cars. With --animation it also makes the README's picture.
"""

import argparse
import io
import json
import shutil
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import Page, expect, sync_playwright
from serving import serving
from teaching import encoded

from cil.runtime.video import VideoFile

# Model-labelled. The first car has left by frame 110.
CARS_IN_FRAME = {130: 0, 160: 0, 192: 2, 200: 2, 208: 2, 216: 2, 232: 1, 270: 0, 300: 0, 328: 1, 336: 1, 360: 0}
REPLAYED = range(186, 232, 2)
FIRST_CAR = (0.43, 0.55)  # as shares of the picture. The other cars pass elsewhere, or are not white
_SHOWS_WHITE = """([x, y]) => {
  const view = document.getElementById("view");
  const [red, green, blue] = view.getContext("2d").getImageData(x * view.width, y * view.height, 1, 1).data;
  return Math.min(red, green, blue) > 215;
}"""
# Pressed where the car is in the picture that is shown, since a slow machine's next picture may be seconds later.
_HOLD_PICTURE = f"""async (point) => {{
  while (!({_SHOWS_WHITE})(point)) await new Promise((resume) => setTimeout(resume, 10));
  window.realFrame = window.requestAnimationFrame;
  window.requestAnimationFrame = (then) => (window.heldFrames ??= []).push(then);
}}"""
_RESUME = "() => { window.requestAnimationFrame = window.realFrame; window.heldFrames?.forEach((then) => then()); }"


class Film:
    def __init__(self, page: Page) -> None:
        self._page = page
        self.shots: list[tuple[Image.Image, int]] = []

    def shoot(self, milliseconds: int, click: tuple[float, float] | None = None) -> None:
        shot = Image.open(io.BytesIO(self._page.screenshot())).convert("RGB")
        if click:
            ImageDraw.Draw(shot).circle(click, 16, outline=(255, 214, 64), width=5)
        self.shots.append((shot, milliseconds))

    def save(self, path: Path) -> None:
        (first, *rest), durations = zip(*self.shots, strict=True)
        first.save(path, save_all=True, append_images=rest, duration=list(durations), loop=0, quality=55)


def teach_the_first_car(page: Page, film: Film) -> None:
    expect(page.locator("#badge")).to_have_text("Live")
    expect(page.locator("#teach-state")).to_be_hidden()
    box = page.locator("#view").bounding_box()
    assert box
    car = box["x"] + FIRST_CAR[0] * box["width"], box["y"] + FIRST_CAR[1] * box["height"]
    page.evaluate(_HOLD_PICTURE, FIRST_CAR)
    film.shoot(1400, car)
    page.mouse.click(*car)
    page.evaluate(_RESUME)
    expect(page.get_by_label("Class of this mark")).to_be_focused()
    film.shoot(900)
    for letter in "car":
        page.keyboard.type(letter)
        film.shoot(250)
    button = page.get_by_role("button", name="Teach", exact=True)
    box = button.bounding_box()
    assert box
    film.shoot(1100, (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))
    button.click()
    expect(page.locator("#job-text")).to_have_text("Learning…")
    film.shoot(900)
    expect(page.locator("#job-text")).to_contain_text("Learned")
    expect(page.locator("#counts")).to_contain_text("car")


def film_later_cars(page: Page, film: Film) -> None:
    """The source is a folder, of which the server drops no frame however slow the machine is."""
    expect(page.locator("#counts")).to_contain_text("car")
    shown = "import('./state.js').then(({ state }) => state.shown.picture.frame)"
    while (number := page.evaluate(shown)) <= len(REPLAYED):
        film.shoot(200)
        while page.evaluate(shown) == number:
            page.wait_for_timeout(50)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("--animation", type=Path, help="a .webp file to write")
    arguments = parser.parse_args()
    wanted = {*CARS_IN_FRAME, *REPLAYED}
    files = {
        frame.number: encoded(frame.pixels) for frame in VideoFile(arguments.video).frames() if frame.number in wanted
    }
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        model, later = Path(folder) / "model", Path(folder) / "later"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        film = Film(page := browser.new_page(viewport={"width": 1120, "height": 640}))
        expect.set_options(timeout=600_000)
        with serving("--teach", "--source", arguments.video, "--model", model) as server:
            page.goto(server.url)
            teach_the_first_car(page, film)
            page.goto("about:blank")
            print("Two clicks: the car, and Teach.")
            for number, cars in CARS_IN_FRAME.items():
                with server.open("/predict", files[number]) as reply:
                    print(f"Frame {number}: {len(json.load(reply)['objects'])} found, of {cars}", flush=True)
        if arguments.animation:
            later.mkdir()
            for number in REPLAYED:
                (later / f"{number}.png").write_bytes(files[number])
            with serving("--teach", "--source", later, "--model", model) as server:
                page.goto(server.url)
                film_later_cars(page, film)
            film.save(arguments.animation)


if __name__ == "__main__":
    main()
