"""`cil doctor --full`: cil's own commands, run as a user runs them, with their times and peak memory.

Each is a process of its own, so that a library that aborts is reported and the rest still run.
"""

import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

import numpy as np
from PIL import Image

from cil.runtime.errors import CilError
from cil.tools.doctor import State
from cil.tools.doctor.peaks import watching
from cil.tools.scenes import draw_scene, write_segmentation

STEPS = (("ball", "crate"), ("cone",))
CLASSES = [name for names in STEPS for name in names]
IMAGES, TEST_IMAGES = 10, 4
MIN_IOU = 80  # of each class. A sound machine reaches about 95
FRAME_WH = (1280, 720)
REQUEST_SECONDS = 300
# The others name the user's own camera, token and broker, which a test must leave alone.
_SETTINGS_PASSED_ON = ("CIL_CACHE", "CIL_PRECISION", "CIL_WEIGHTS")

Child = subprocess.Popen[str]


@dataclass(frozen=True)
class Task:
    name: str
    state: State
    detail: str
    seconds: float | None = None  # of the whole command, with its start
    peak_mib: int | None = None
    gpu_peak_mib: int | None = None


class _Failed(Exception):
    """With a cause, unless the command's own error output has it."""


def learn(model: Path, work: Path, device: str, weights: Path | None) -> Iterator[Task]:
    """Two steps from generated scenes into `model`, and their score. It stops at the first that fails."""
    if obstacle := _obstacle_to_learning(weights):
        yield Task("learn", "absent", obstacle)
        return
    flags = ["--json", "--model", model, "--device", device, *(["--weights", weights] if weights else [])]
    known: list[str] = []
    for number, names in enumerate(STEPS, start=1):
        folder = write_segmentation(work / f"step{number}", names, IMAGES, unlabelled=known)
        yield (task := _run(f"learn step {number}", ["learn", "--new-classes", folder, *flags], _describe_step))
        if task.state != "ok":
            return
        known += names
    test = write_segmentation(work / "test", CLASSES, TEST_IMAGES, seed=1)
    yield _run("eval", ["eval", test, "--json", "--model", model, "--engine", "cpu"], _judge_scores)


def export_and_serve(model: Path, work: Path, engines: list[str]) -> Iterator[Task]:
    for format in ["onnx", "trt"] if "trt" in engines else ["onnx"]:
        arguments = ["export", "--json", "--single-tile", "--format", format, "--model", model]
        arguments += ["--out", work / f"export.{format}"]
        yield _run(f"export {format}", arguments, lambda child: _report(child)["precision"])
    frame = io.BytesIO()
    Image.fromarray(draw_scene(CLASSES, FRAME_WH, np.random.default_rng(2))[0]).save(frame, "JPEG")
    for engine in engines:
        arguments = ["serve", "--port", "0", "--model", model, "--engine", engine]
        yield _run(f"serve {engine}", arguments, partial(_ask_server, frame.getvalue()))


def _obstacle_to_learning(weights: Path | None) -> str | None:
    if not find_spec("torch"):
        return "This installation has no torch."
    from cil.learner.pretrained import load_pretrained

    try:
        load_pretrained("dinov2-small", weights)  # also keeps the download out of the first step's time
    except CilError as error:
        if weights:
            raise
        return str(error)
    return None


def _run(name: str, arguments: Sequence[object], attend: Callable[[Child], str]) -> Task:
    """`attend` sees the command to its end, and says what came of it."""
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith("CIL_") or key in _SETTINGS_PASSED_ON
    }
    command, started = [sys.executable, "-m", "cil", *map(str, arguments)], time.perf_counter()
    state: State = "ok"
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment) as child,
        watching(child.pid) as peaks,
    ):
        try:
            detail = attend(child)
        except _Failed as failure:
            errors.seek(0)
            state, detail = "problem", str(failure) or _last_words(child.wait(), errors.read())
        finally:
            child.kill()
    return Task(name, state, detail, time.perf_counter() - started, peaks.memory, peaks.gpu)


def _last_words(status: int, error_output: str) -> str:
    last_line = (error_output.strip().splitlines() or [""])[-1].removeprefix("error: ")
    if status >= 0:
        return last_line or f"It ended with status {status}."
    hint = ", as when memory runs out" if -status == signal.SIGKILL else ""
    return f"It was ended by {signal.Signals(-status).name}{hint}. {last_line}".strip()


def _report(child: Child) -> dict[str, Any]:
    text, _ = child.communicate()
    if child.returncode:
        raise _Failed
    return json.loads(text)


def _describe_step(child: Child) -> str:
    report = _report(child)
    return f"{report['images']} images on {report['device']}"


def _judge_scores(child: Child) -> str:
    scores = _report(child)["iou"]
    listed = ", ".join(f"{name} {scores[name]:.0f}" for name in CLASSES)
    if min(scores[name] for name in CLASSES) < MIN_IOU:
        raise _Failed(f"IoU {listed}, and each should be {MIN_IOU} or more. Compare with --device cpu.")
    return f"IoU {listed}"


def _ask_server(frame: bytes, child: Child) -> str:
    assert child.stdout
    if not (announcement := child.stdout.readline()):
        child.wait()
        raise _Failed
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    started = time.perf_counter()
    try:
        with direct.open(f"{announcement.split()[-1]}/predict", frame, timeout=REQUEST_SECONDS) as reply:
            answer = json.load(reply)
    except HTTPError as error:
        raise _Failed(f"It answered {error.code}: {error.read().decode(errors='replace')}") from error
    except OSError as error:
        raise _Failed(f"It did not answer: {error}") from error
    milliseconds = 1000 * (time.perf_counter() - started)
    child.terminate()
    if child.wait():
        raise _Failed
    return f"{answer['engine']}, first answer in {milliseconds:,.0f} ms"
