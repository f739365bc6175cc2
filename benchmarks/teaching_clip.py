"""From no model to found cars in Chromium, on car-detection.mp4 of intel-iot-devkit/sample-videos.

It clicks the clip's first car on the live page, names it and presses Teach. Then it counts the cars that are found
in later frames, which show three other cars.
"""

import argparse
import tempfile
from pathlib import Path

from browsing import open_page, place_in, press, visit
from playwright.sync_api import Page, expect, sync_playwright
from serving import serving
from teaching import encoded

from cil.runtime.video import VideoFile

# Model-labelled. The first car has left by frame 110.
CARS_IN_FRAME = {130: 0, 160: 0, 192: 2, 200: 2, 208: 2, 216: 2, 232: 1, 270: 0, 300: 0, 328: 1, 336: 1, 360: 0}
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
_RESUME = "() => { window.requestAnimationFrame = window.realFrame; window.heldFrames?.forEach((then) => then()); }"


def teach_the_first_car(page: Page) -> None:
    car = place_in(page.locator("#view"), FIRST_CAR)
    page.evaluate(_HOLD_PICTURE, FIRST_CAR)
    page.mouse.click(*car)
    page.evaluate(_RESUME)
    expect(page.get_by_label("Class of this mark")).to_be_focused()
    page.keyboard.type("car")
    press(page, "Teach")
    press(page, "Keep it")
    expect(page.locator("#step")).to_have_text("1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    arguments = parser.parse_args()
    frames = VideoFile(arguments.video).frames()
    files = {frame.number: encoded(frame.pixels) for frame in frames if frame.number in CARS_IN_FRAME}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        model, page = Path(folder, "model"), open_page(playwright)
        with serving("--teach", "--source", arguments.video, "--model", model) as server:
            teacher = visit(page, server)
            teach_the_first_car(page)
            page.goto("about:blank")
            print("Three clicks: the car, Teach, and Keep it.")
            for number, cars in CARS_IN_FRAME.items():
                boxes = [
                    (found["box"], found["score"])
                    for found in teacher.ask("POST", "/predict", files[number])["objects"]
                ]
                print(f"Frame {number}: {len(boxes)} found, of {cars}: {boxes}", flush=True)


if __name__ == "__main__":
    main()
