"""What patch reuse gains and costs.

    python benchmarks/reuse.py MODEL VIDEO {frames,pan,entry,objects,memory,command}... [--tracks tracks.csv]
                               [--peer FILE.onnx] [--engines cpu int8] [--first 0] [--frames 100] [--every 4]

frames: each frame's time with its objects and tracks. The contenders take turns, and each ratio is taken within a
frame. The whole pass and the peer, a network alone in ONNX Runtime, run on one frame in `--every`.
pan: the same for a camera that pans over the first frame.
entry: the first frame's objects fade, or grow, into an empty still scene. In which frame is one first found?
objects: from the head's output to objects at 1080p, against stretching the planes first.
memory: what each further camera adds.
command: `cil predict --objects` on the whole video. With `--tracks` (frame, id, x, y, width, height, scored), also
its F1 from frame `--first` on, and its crossings of a line down the picture.
"""

import argparse
import csv
import json
import resource
import tempfile
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from object_scores import Box, Hits, without_unscored
from PIL import Image
from speed import CLOCKS, peer
from timing import time_cil

from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.arrays import Array, Pixels
from cil.runtime.engines.engine import Answer
from cil.runtime.engines.processor import cpu_name, cpu_threads
from cil.runtime.engines.reuse import Reuse
from cil.runtime.model.folder import ModelFolder
from cil.runtime.scenes.scene import Scene
from cil.runtime.video import VideoFile
from cil.runtime.vision.images import resize_image

WHOLE, PEER = "the whole pass", "the peer"
PAN_FRAMES, PAN_PIXELS = 16, 6
ENTRY_FRAMES, NOISE_SIGMA = 12, 2
LINE_X, CAMERAS = 450, 4
Result = TypeVar("Result")


class Bench:
    def __init__(self, given: argparse.Namespace) -> None:
        self._given, self._video, self._clock = given, VideoFile(given.video), CLOCKS[given.clock]
        self._steps = {name: LoadedStep.open(ModelFolder(given.model), name, Region()) for name in given.engines}
        self._step = self._steps[given.engines[0]]
        self._frames = list(islice(self._video, given.first, given.first + given.frames))

    def frames(self) -> None:
        self._race(self._frames, self._given.every, self._steps, self._given.peer)

    def pan(self) -> None:
        frames = [np.roll(self._frames[0], PAN_PIXELS * number, axis=1) for number in range(PAN_FRAMES)]
        self._race(frames, 1, {self._given.engines[0]: self._step}, None)

    def entry(self) -> None:
        empty, full = np.median(self._frames[::5], axis=0), self._frames[0]
        found, noise = self._step.predict(full).objects[0], np.random.default_rng(0)
        x, y, width, height = found.box

        def scene(contrast: float, size: float) -> Pixels:
            wh = max(1, round(size * width)), max(1, round(size * height))
            thing = resize_image(full[y : y + height, x : x + width], wh)
            share = contrast * np.asarray(Image.fromarray(found.mask).resize(wh))[..., None]
            frame, place = empty + noise.normal(0, NOISE_SIGMA, empty.shape), np.s_[y : y + wh[1], x : x + wh[0]]
            frame[place] += share * (thing - empty[place])
            return np.asarray(frame.round().clip(0, 255), np.uint8)

        shares = np.linspace(0, 0.6, ENTRY_FRAMES)
        for name, frames in {
            "Fading in": [scene(s, 1) for s in shares],
            "Growing": [scene(1, s) for s in shares],
        }.items():
            firsts = []
            for reuse in (None, Reuse()):
                answers = (self._step.predict(frame, reuse, n / self._video.rate) for n, frame in enumerate(frames))
                firsts.append(next((n for n, answer in enumerate(answers) if _shows(answer, found.box)), None))
            print(f"{name}: first found in frame {firsts[0]} by the whole pass, and {firsts[1]} with reuse")

    def objects(self) -> None:
        frames = [resize_image(frame, (1920, 1080)) for frame in self._frames[:: max(1, len(self._frames) // 5)]]
        seconds = defaultdict(list)
        for frame in frames:
            answer, template = self._step.engine.run(frame), self._step.predict(frame)
            for _ in range(5):
                for name, stretched in {"At the model's size": False, "Stretched first": True}.items():
                    took, objects = self._timed(partial(_objects, template, frame, answer, stretched=stretched))
                    seconds[name].append(took)
                seconds["Their outlines"].append(self._timed(partial(_outlines, _objects(template, frame, answer)))[0])
        print(f"{len(objects)} objects:", *(f"{name} {1000 * np.median(s):.1f} ms." for name, s in seconds.items()))

    def memory(self) -> None:
        """By allocations, because the resident size hides what fits into memory that was freed."""
        cameras, sizes = [Reuse() for _ in range(CAMERAS + 1)], []
        tracemalloc.start()
        for reuse in cameras:
            for number, frame in enumerate(self._frames[:2]):
                self._step.predict(frame, reuse, number / self._video.rate)
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        print(f"Each further camera: {(sizes[-1] - sizes[0]) / CAMERAS / 1e6:.1f} MB")

    def command(self) -> None:
        seconds = []
        with tempfile.TemporaryDirectory() as work:
            (zones := Path(work, "zones.yaml")).write_text(f"lines: {{line: [[{LINE_X}, 0], [{LINE_X}, 9999]]}}")
            for flag in ("--no-reuse", "--reuse"):
                out, before = Path(work, flag), _children_seconds()
                flags = ["--model", self._given.model, "--out", out, "--objects", "--zones", zones, flag]
                wall = time_cil("predict", self._given.video, *flags).seconds
                seconds.append(wall if self._clock is time.perf_counter else _children_seconds() - before)
                (line,) = json.loads((out / "totals.json").read_text())[0]["lines"]
                score = self._score(out / "objects.csv") if self._given.tracks else ""
                print(f"{flag}: {seconds[-1]:.1f} s, crossings {line['forward']} and {line['backward']}. {score}")
        print(f"The whole command is {seconds[0] / seconds[1]:.2f} times as fast")

    def _race(self, frames: Sequence[Pixels], every: int, steps: dict[str, LoadedStep], rival: Path | None) -> None:
        cameras = {name: _camera(step, Reuse()) for name, step in steps.items()}
        whole, network = _camera(self._step, None), peer(str(rival)) if rival else None
        seconds: dict[str, dict[int, float]] = defaultdict(dict)
        overlaps, shares = {name: np.zeros(2) for name in cameras}, []
        for number, frame in enumerate(frames):
            answers = {}
            for name, camera in (cameras | ({} if number % every else {WHOLE: whole})).items():
                seconds[name][number], answers[name] = self._timed(partial(camera, frame, number / self._video.rate))
            shares.append(next(iter(answers.values())).computed)
            if WHOLE in answers:
                if network:
                    seconds[PEER][number] = self._timed(network)[0]
                for name in cameras:
                    overlaps[name] += _overlap(answers[name].small_labels, answers[WHOLE].small_labels)
        times = {name: {n: took for n, took in by_frame.items() if n} for name, by_frame in seconds.items()}  # warm
        print(f"Patches computed: median {np.median(shares[1:]):.1%}, mean {np.mean(shares[1:]):.1%}")
        print(
            "| A frame | Median ms | Mean | 95th percentile | Times as fast (quartiles) | Share of the peer's | IoU |"
        )
        for name, by_frame in times.items():
            ms = 1000 * np.array(list(by_frame.values()))
            ratios = _ratio(times[WHOLE], by_frame), _ratio(by_frame, times[PEER]) if network else ""
            iou = f"{100 * overlaps[name][0] / max(1, overlaps[name][1]):.1f}" if name in cameras else ""
            cells = (
                name,
                *(f"{number:.0f}" for number in (np.median(ms), ms.mean(), np.percentile(ms, 95))),
                *ratios,
                iou,
            )
            print(f"| {' | '.join(cells)} |")

    def _timed(self, run: Callable[[], Result]) -> tuple[float, Result]:
        start, result = self._clock(), run()
        return self._clock() - start, result

    def _score(self, table: Path) -> Hits:
        hits, truths, found = Hits(), _read_boxes(self._given.tracks), _read_boxes(table)
        for number in range(self._given.first, max(truths) + 1):
            hits.add(*without_unscored(truths[number], found[number]))
        return hits


def _camera(step: LoadedStep, reuse: Reuse | None) -> Callable[[Pixels, float], Prediction]:
    scene = Scene()

    def look(frame: Pixels, clock: float) -> Prediction:
        scene.update(prediction := step.predict(frame, reuse, clock), clock)
        return prediction

    return look


def _objects(template: Prediction, frame: Pixels, answer: Answer, *, stretched: bool = False) -> Sequence[FoundObject]:
    small = Region().small_answer(frame, lambda _: answer)
    found = replace(template, small_labels=small.labels, small_confidence=small.confidence, given_stretch=small.stretch)
    if stretched:
        found = replace(found, small_labels=found.labels, small_confidence=found.confidence, given_stretch=None)
    return found.objects


def _outlines(objects: Sequence[FoundObject]) -> list[Array]:
    return [found.outline for found in objects]


def _shows(prediction: Prediction, box: tuple[int, int, int, int]) -> bool:
    x, y, width, height = box
    return bool(prediction.objects and prediction.labels[y : y + height, x : x + width].any())


def _overlap(found: Array, expected: Array) -> tuple[int, int]:
    return int(((found == expected) & (found > 0)).sum()), int(((found > 0) | (expected > 0)).sum())


def _ratio(first: dict[int, float], second: dict[int, float]) -> str:
    low, median, high = np.percentile([first[n] / second[n] for n in first.keys() & second.keys()], (25, 50, 75))
    return f"{median:.2f} ({low:.2f} to {high:.2f})"


def _read_boxes(table: Path) -> dict[int, list[Box]]:
    boxes = defaultdict(list)
    for row in csv.DictReader(table.read_text().splitlines()):
        x, y, width, height = (float(row[key]) for key in ("x", "y", "width", "height"))
        boxes[int(row["frame"])].append(Box("", (x, y, x + width, y + height), scored=row.get("scored") != "0"))
    return boxes


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("video", type=Path)
    parser.add_argument("parts", nargs="+", choices=["frames", "pan", "entry", "objects", "memory", "command"])
    parser.add_argument("--tracks", type=Path)
    parser.add_argument("--peer", type=Path, help="an ONNX file with float inputs of fixed size")
    parser.add_argument("--engines", nargs="+", default=["cpu"], help="the first also runs the whole pass")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--every", type=int, default=4)
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu suits one thread on a shared machine")
    given = parser.parse_args()
    print(f"{cpu_name()}, threads: {cpu_threads()}, by the {given.clock} clock")
    bench = Bench(given)
    for part in given.parts:
        print(f"\n{part}")
        getattr(bench, part)()


if __name__ == "__main__":
    main()
