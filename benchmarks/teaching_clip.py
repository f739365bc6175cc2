"""From no model to found cars in Chromium, on car-detection.mp4 of intel-iot-devkit/sample-videos.

It clicks the clip's first car on the live page, names it and presses Teach. Then it counts the cars that are found
in later frames, which show three other cars. With --animation it also makes the README's picture, which goes on to
show the next two cars frame by frame, and a second lesson from them.
"""

import argparse
import io
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import Locator, Page, expect, sync_playwright
from serving import Server, serving
from teaching import Teacher, encoded

from cil.runtime.files import write_atomically
from cil.runtime.video import VideoFile

# Model-labelled. The first car has left by frame 110.
CARS_IN_FRAME = {130: 0, 160: 0, 192: 2, 200: 2, 208: 2, 216: 2, 232: 1, 270: 0, 300: 0, 328: 1, 336: 1, 360: 0}
FILM_SIZE = (840, 480)
REPLAYED, CORRECTED = range(190, 227, 3), 208
LATER_CARS = [(0.22, 0.6), (0.52, 0.555)]  # in that frame
FIRST_CAR = (0.43, 0.46)  # as shares of the picture. The other cars pass elsewhere, or are not white
_SHOWS_ROOF = """([x, y]) => [-0.06, -0.03, 0, 0.03, 0.06].every((down) => {
  const view = document.getElementById("view");
  const [red, green, blue] = view.getContext("2d").getImageData(x * view.width, (y + down) * view.height, 1, 1).data;
  return Math.min(red, green, blue) > 215;
})"""
# Pressed where the car is in the picture that is shown, since a slow machine's next picture may be seconds later.
_HOLD_PICTURE = f"""async (point) => {{
  while (!({_SHOWS_ROOF})(point)) await new Promise((resume) => setTimeout(resume, 10));
  window.realFrame = window.requestAnimationFrame;
  window.requestAnimationFrame = (then) => (window.heldFrames ??= []).push(then);
}}"""
_SHOWN = "import('./state.js').then(({ state }) => state.shown.picture.jpeg)"
_RESUME = "() => { window.requestAnimationFrame = window.realFrame; window.heldFrames?.forEach((then) => then()); }"


class Film:
    def __init__(self, page: Page) -> None:
        self._page = page
        self.shots: list[tuple[Image.Image, int]] = []

    def shoot(self, milliseconds: int, click: tuple[float, float] | None = None) -> None:
        shot = Image.open(io.BytesIO(self._page.screenshot())).convert("RGB")
        if click:
            ImageDraw.Draw(shot).circle(click, 16, outline=(255, 214, 64), width=5)
        self.shots.append((shot.resize(FILM_SIZE, Image.Resampling.LANCZOS), milliseconds))

    def save(self, path: Path) -> None:
        (first, *rest), durations = zip(*self.shots, strict=True)
        first.save(path, save_all=True, append_images=rest, duration=list(durations), loop=0, quality=50, kmax=1)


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


def press_teach(page: Page, film: Film, teacher: Teacher, outcome: str) -> None:
    button = page.get_by_role("button", name="Teach", exact=True)
    film.shoot(1200, place_in(button))
    page.wait_for_timeout(1000)  # the page saves the marks
    teacher.wait(lambda: not teacher.ask("GET", "/teach")["preparing"], seconds=1)
    button.click()
    expect(page.locator("#job-text")).to_contain_text(outcome)
    expect(page.locator("#results span")).to_have_text([""])
    page.wait_for_timeout(3000)  # for the live picture from the new step
    keep = page.get_by_role("button", name="Keep it")
    film.shoot(1800, place_in(keep))
    keep.click()


def teach_the_first_car(page: Page, film: Film, teacher: Teacher) -> None:
    car = place_in(page.locator("#view"), FIRST_CAR)
    page.evaluate(_HOLD_PICTURE, FIRST_CAR)
    film.shoot(1400, car)
    page.mouse.click(*car)
    page.evaluate(_RESUME)
    expect(page.get_by_label("Class of this mark")).to_be_focused()
    film.shoot(900)
    page.keyboard.type("car")
    press_teach(page, film, teacher, "Learned")
    expect(page.locator("#step")).to_have_text("1")


def film_later_cars(page: Page, film: Film, teacher: Teacher, camera: Path, files: dict[int, bytes]) -> None:
    """The camera is a file that is replaced, so that no frame is dropped however slow the machine is."""
    for number in REPLAYED:
        if number != REPLAYED[0]:
            before = page.evaluate(_SHOWN)
            write_atomically(camera, files[number])
            while page.evaluate(_SHOWN) == before:
                page.wait_for_timeout(300)
        film.shoot(280)
        if number == CORRECTED:
            for count, shares in enumerate(reversed(LATER_CARS), 1):
                film.shoot(1000, car := place_in(page.locator("#view"), shares))
                page.mouse.click(*car)
                expect(page.locator("#marks li")).to_have_count(count)
            press_teach(page, film, teacher, "Updated")
            expect(page.locator("#step")).to_have_text("2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=lambda text: Path(text).resolve())
    parser.add_argument("--animation", type=lambda text: Path(text).resolve(), help="a .webp file to write")
    arguments = parser.parse_args()
    wanted = {*CARS_IN_FRAME, *REPLAYED}
    files = {
        frame.number: encoded(frame.pixels) for frame in VideoFile(arguments.video).frames() if frame.number in wanted
    }
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.chdir(folder)  # the page shows the source as it was given, and the picture is to name no folder
        model, camera, clip = Path("model"), Path("camera.png"), Path(arguments.video.name)
        clip.symlink_to(arguments.video)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        film = Film(page := browser.new_page(viewport={"width": 1120, "height": 640}))
        expect.set_options(timeout=600_000)
        page.set_default_timeout(600_000)
        with serving("--teach", "--source", clip, "--model", model) as server:
            teach_the_first_car(page, film, teacher := visit(page, server))
            page.goto("about:blank")
            print("Three clicks: the car, Teach, and Keep it.")
            for number, cars in CARS_IN_FRAME.items():
                boxes = [
                    (found["box"], found["score"])
                    for found in teacher.ask("POST", "/predict", files[number])["objects"]
                ]
                print(f"Frame {number}: {len(boxes)} found, of {cars}: {boxes}", flush=True)
        if arguments.animation:
            camera.write_bytes(files[REPLAYED[0]])
            with serving("--teach", "--source", camera, "--model", model) as server:
                film_later_cars(page, film, visit(page, server), camera, files)
            film.save(arguments.animation)


if __name__ == "__main__":
    main()
