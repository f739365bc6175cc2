"""A camera without a server, whose frames a test hands over one by one."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from runtime.server.harness import gravel, until
from support import RED, toy_step

from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.cameras.camera import Camera
from cil.runtime.cameras.config import CameraConfig, CameraView
from cil.runtime.cameras.turns import Turns
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder
from cil.runtime.scenes.layout import Layout, Rule, Zone
from cil.runtime.video import VideoFrame
from cil.runtime.video.sources import Source

ALL = Layout(zones=(Zone(name="all", points=((0, 0), (64, 0), (64, 48), (0, 48))),))
NO_RED = Layout(rules=(Rule(name="no red", classes=("red",)),))
COVERED = np.zeros((48, 64, 3), np.uint8)


def scene(corner=None):
    pixels = gravel()
    if corner:
        pixels[corner[1] : corner[1] + 8, corner[0] : corner[0] + 8] = RED
    return pixels


class Rig:
    def __init__(self, model, view, account, settings):
        self._frames, self._results, self._time = queue.Queue(), queue.Queue(), 0.0
        config = CameraConfig("rig", Source("rig", self._read, rate=1000), view, **{"trigger_timeout": 60} | settings)
        self.camera, self.turns = Camera(config, account), Turns()
        self.camera.results.subscribe(self._results.put)
        self.answers, self.reuses, self.engine_free = [], [], threading.Event()
        self.camera.triggers.answers.subscribe(self.answers.append)
        self.engine_free.set()
        toy_step(model, {"red": RED})
        self.step = LoadedStep.open(ModelFolder(model), "cpu", Region())
        self.camera.follow(self.step)

    def send(self, pixels, after=0.001):
        self._time += after
        self._frames.put(VideoFrame(pixels, 0, self._time, after))

    def deliver(self, pixels):
        """Returns once the camera knows of the frame."""
        arrived = threading.Event()
        unsubscribe = self.camera.frames.subscribe(lambda _: arrived.set())
        self.send(pixels)
        assert arrived.wait(60)
        unsubscribe()

    def result(self):
        return self._results.get(timeout=60)

    def show(self, pixels, after=0.001):
        self.send(pixels, after)
        return self.result()

    def cut(self):
        self._frames.put(None)
        until(lambda: self.camera.feed.problem)

    def _read(self):
        yield from iter(self._frames.get, None)
        raise CilError("The cable is cut.")


@contextmanager
def rigged(model, layout, region=None, account=None, **settings):
    rig, stop, predict = (
        Rig(model, CameraView(region or Region(), layout), account, settings),
        threading.Event(),
        LoadedStep.predict,
    )

    def watched(step, frame, reuse, clock):
        rig.reuses.append(reuse)
        rig.engine_free.wait(60)
        return predict(step, frame, reuse, clock)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(3) as pool:
        patch.setattr(LoadedStep, "predict", watched)
        camera = rig.camera
        jobs = [
            pool.submit(camera.feed.read, stop),
            pool.submit(camera.watch, stop, lambda: rig.step, rig.turns),
            pool.submit(camera.triggers.guard, stop, camera.obstacle),
        ]
        try:
            yield rig
        finally:
            stop.set()
            rig.engine_free.set()
            rig.send(scene())
        for job in jobs:
            job.result()
