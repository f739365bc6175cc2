"""The speed and the memory of `cil serve --teach`, through the routes that its page uses.

The video is car-detection.mp4 of intel-iot-devkit/sample-videos. The camera shows one of its frames.
Times are given as wall-clock seconds, and as CPU seconds, which other programs on the machine distort less.
"""

import argparse
import io
import json
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from PIL import Image
from serving import Server, opener, serving

from cil.runtime.arrays import Pixels
from cil.runtime.model.folder import ModelFolder
from cil.runtime.video import VideoFile

# On each car of these frames.
CLICKS = {72: [(330, 300)], 80: [(335, 200)], 200: [(190, 60), (400, 330)], 208: [(170, 260), (400, 240)]}


class Cost(NamedTuple):
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.2f} s, {self.cpu:.2f} CPU s"


class Teacher:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.wait(lambda: self.ask("GET", "/teach")["outlines"] == "ready", seconds=1)
        self.processes = [process := psutil.Process(server.pid), *process.children()]
        self.clicks: list[Cost] = []

    def ask(self, method: str, path: str, body: object = None) -> Any:
        """Any failed request raises, and so ends the benchmark."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with opener.open(urllib.request.Request(self.server.url + path, data, method=method), timeout=600) as reply:
            return json.load(reply)

    def wait(self, condition: Callable[[], object], seconds: float = 0.1) -> None:
        while not condition():
            time.sleep(seconds)

    def cpu(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    @contextmanager
    def timed(self, costs: list[Cost]) -> Iterator[None]:
        wall, cpu = time.perf_counter(), self.cpu()
        yield
        costs.append(Cost(time.perf_counter() - wall, self.cpu() - cpu))

    def mark(self, image: Pixels, points: list[tuple[int, int]], name: str, *, is_new: bool) -> None:
        """As the page does by default, which takes only a new class to be all marked."""
        frame = f"/teach/frames/{self.ask('POST', '/teach/frames', encoded(image))['id']}"
        self.wait(lambda: self.ask("GET", "/teach")["frames"][-1]["prepared"])
        self.ask("GET", f"{frame}/found")
        marks = []
        for x, y in points:
            with self.timed(self.clicks):
                marks.append({"class": name, **self.ask("POST", f"{frame}/outline", {"clicks": [[x, y, True]]})})
        self.ask("PUT", f"{frame}/marks", {"marks": marks, "complete": [name] * is_new})

    def change(self, path: str, **wishes: bool) -> None:
        """Until the camera's picture comes from the changed model."""
        self.ask("POST", path, wishes)
        self.wait(lambda: self.ask("GET", "/teach")["job"]["state"] != "running")
        job = self.ask("GET", "/teach")["job"]
        if job["state"] != "done" or not job["report"]["changed"]:
            raise SystemExit(f"The step failed: {job}")
        next(event for event in self.server.events() if event["model_hash"] == job["report"]["model_hash"])

    def teach(self, frames: dict[int, Pixels], numbers: list[int], pause: float, *, is_new: bool = False) -> Cost:
        for number in numbers:
            self.mark(frames[number], CLICKS[number], "car", is_new=is_new)
            time.sleep(pause)
        taught: list[Cost] = []
        with self.timed(taught):
            self.change("/teach/step", review=True)
        self.ask("DELETE", "/teach/review")
        return taught[0]


def encoded(image: Any) -> bytes:
    Image.fromarray(image).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def measure_speed(teacher: Teacher, frames: dict[int, Pixels], pause: float) -> None:
    """Each correction is undone, so that all start from the same model."""
    print(f"A first class from one frame, no pause: {teacher.teach(frames, [80], 0, is_new=True)}", flush=True)
    for numbers, seconds in (([208], 0.0), ([72, 200, 208], 0.0), ([72, 200, 208], pause)):
        cost = teacher.teach(frames, numbers, seconds)
        print(f"A correction in {len(numbers)} frame(s), {seconds:g} s spent on each: {cost}", flush=True)
        teacher.change("/teach/undo")
    served: list[Cost] = []
    for body in map(encoded, frames.values()):
        with teacher.timed(served):
            teacher.ask("POST", "/predict", body)
    slowest = max(teacher.clicks).wall
    print(f"A click: {median(teacher.clicks)}, and at most {slowest:.2f} s. A served frame: {median(served)}")


def measure_rounds(teacher: Teacher, frames: dict[int, Pixels], work: Path, rounds: int) -> None:
    """Each round teaches the same class from one frame, in a light of its own."""
    for number in range(1, rounds + 1):
        chosen = list(frames)[number % len(frames)]
        teacher.mark((frames[chosen] * (1 - number / 200)).astype(np.uint8), CLICKS[chosen], "car", is_new=number == 1)
        teacher.change("/teach/step")
        if number % 5 == 0:
            time.sleep(2.5)  # freed memory goes back to the system every 2 s
            server, worker = (process.memory_info().rss / 2**20 for process in teacher.processes)
            model = ModelFolder(work / "model").load()
            sizes = f"head {len(model.read('head')):,} bytes, store {len(model.data):,} bytes"
            print(f"Round {number}: server {server:.0f} MiB, worker {worker:.0f} MiB, {sizes}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("--pause", type=float, default=5, help="seconds that the teacher spends on a marked frame")
    parser.add_argument("--rounds", type=int, help="teach so many rounds and watch the memory, in place of timing")
    parser.add_argument("--size", help="as for cil learn; only with --rounds")
    arguments = parser.parse_args()
    frames = {frame.number: frame.pixels for frame in VideoFile(arguments.video).frames() if frame.number in CLICKS}
    with tempfile.TemporaryDirectory() as folder:
        work, size = Path(folder), ["--size", arguments.size] if arguments.rounds and arguments.size else []
        (camera := work / "camera.png").write_bytes(encoded(frames[max(frames)]))
        with serving("--teach", "--source", camera, "--model", work / "model", *size) as server:
            if arguments.rounds:
                measure_rounds(Teacher(server), frames, work, arguments.rounds)
            else:
                measure_speed(Teacher(server), frames, arguments.pause)


if __name__ == "__main__":
    main()
