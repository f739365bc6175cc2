"""A camera on its own, without a server. Each frame is handed over when the one before it has its result."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from runtime.server.harness import png, until
from runtime.video.clips import counting, cut_short
from support import GREEN, RED, toy_step

from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.cameras.camera import Camera
from cil.runtime.cameras.config import CameraConfig, CameraView
from cil.runtime.cameras.stillness import block_means, has_changed
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder
from cil.runtime.scenes.layout import Layout, Zone
from cil.runtime.video import VideoFrame
from cil.runtime.video.feed import Feed
from cil.runtime.video.sources import Source, parse_source

ALL = Layout(zones=(Zone(name="all", points=((0, 0), (64, 0), (64, 48), (0, 48))),))
RNG = np.random.default_rng(0)


def scene(box=None, colour=RED, noise=4):
    pixels = np.full((48, 64, 3), 30.0)
    if box:
        pixels[box[1] : box[1] + 8, box[0] : box[0] + 8] = colour
    return (pixels + RNG.normal(0, noise, pixels.shape)).clip(0, 255).astype(np.uint8)


class Rig:
    def __init__(self, model, region, look_every):
        self.model, self._frames, self._results, self._time = model, queue.Queue(), queue.Queue(), 0.0
        source = Source("rig", lambda: iter(self._frames.get, None))
        self.camera = Camera(CameraConfig("rig", source, CameraView(region, ALL), look_every))
        self.camera.results.subscribe(self._results.put)
        self.learn({"red": RED})

    def learn(self, colours):
        toy_step(self.model, colours)
        self.step = LoadedStep.open(ModelFolder(self.model), "cpu", Region())

    def send(self, pixels, after=0.001):
        self._time += after
        self._frames.put(VideoFrame(pixels, 0, self._time, after))

    def show(self, pixels, after=0.001):
        self.send(pixels, after)
        return self._results.get(timeout=60)


@contextmanager
def rigged(model, region=None, look_every=30):
    rig, stop = Rig(model, region or Region(), look_every), threading.Event()
    with ThreadPoolExecutor(1) as turns, ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(rig.camera.feed.read, stop), pool.submit(rig.camera.watch, stop, lambda: rig.step, turns)]
        try:
            yield rig
        finally:
            stop.set()
            rig.send(scene())
        for job in jobs:
            job.result()


def test_a_still_scene_skips_the_engine_and_an_arrival_does_not(tmp_path):
    with rigged(tmp_path) as rig:
        assert [rig.show(scene()).still for _ in range(6)] == [False] * 2 + [True] * 4
        results = [rig.show(scene((20, 20))) for _ in range(5)]
    assert [result.still for result in results] == [False] * 2 + [True] * 3
    assert [result.tally.zones[0].counts["red"] for result in results] == [0, 1, 1, 1, 1]
    assert results[-1].tally.objects[0].id == 1 and (rig.camera.count, rig.camera.skipped) == (11, 7)


def test_a_new_step_and_the_interval_force_a_look(tmp_path):
    with rigged(tmp_path, look_every=0.2) as rig:
        assert [rig.show(scene((20, 20), GREEN)).still for _ in range(3)] == [False, False, True]
        assert [rig.show(scene((20, 20), GREEN), after).still for after in (0.1, 0.11, 0.001)] == [True, False, True]
        rig.learn({"green": GREEN})
        assert [found.name for found in rig.show(scene((20, 20), GREEN)).tally.objects] == ["green"]


def test_with_no_interval_every_frame_is_looked_at(tmp_path):
    with rigged(tmp_path, look_every=0) as rig:
        assert not any(rig.show(scene()).still for _ in range(4))


def test_a_change_outside_the_region_wakes_nothing(tmp_path):
    with rigged(tmp_path, Region((0, 0, 32, 48))) as rig:
        assert [rig.show(scene(box)).still for box in (None, None, (40, 8), (8, 8))] == [False, False, True, False]


def test_frames_that_stop_fitting_the_region_make_the_camera_stale(tmp_path):
    with rigged(tmp_path, Region((0, 0, 64, 48))) as rig:
        rig.show(scene()), rig.show(scene())
        assert rig.camera.working and rig.camera.problems == []
        rig.send(scene()[:40])
        assert "outside a frame of 64x40" in until(lambda: rig.camera.problems)[0]
        assert (rig.camera.stale, rig.camera.rate) == (True, 0)


@pytest.mark.parametrize("noise", [0, 3, 10])
def test_noise_is_no_change_and_a_small_object_is(noise):
    def blocks(brighter_by):
        pixels = np.full((576, 768, 3), 100.0)
        pixels[301:317, 403:419] += brighter_by
        return block_means((pixels + RNG.normal(0, noise, pixels.shape)).round().astype(np.uint8), scale=2)

    before = blocks(0)
    assert not has_changed(before, blocks(0)) and has_changed(before, blocks(25))


@pytest.mark.parametrize("name", ["a.png", "folder/a.png", "a.mp4"])
def test_a_source_that_was_moved_away_says_so(tmp_path, name):
    (tmp_path / "folder").mkdir()
    counting(tmp_path / name) if name == "a.mp4" else (tmp_path / name).write_bytes(png(scene()))
    path = tmp_path / name.partition("/")[0]
    source = parse_source(str(path))
    path.rename(tmp_path / "elsewhere")
    with pytest.raises(CilError, match="is gone: it was moved"):
        source.first_frame()


def test_a_video_that_is_cut_short_is_reported_once(tmp_path, caplog):
    cut_short(tmp_path / "a.mp4", movflags="faststart")
    feed, stop, frames = Feed(parse_source(str(tmp_path / "a.mp4"))), threading.Event(), []
    feed.frames.subscribe(frames.append)
    threading.Thread(target=feed.read, args=[stop], daemon=True).start()
    (note,) = until(lambda: feed.notes)
    one_round = len(frames)
    until(lambda: len(frames) > 2 * one_round + 1)
    stop.set()
    assert "a.mp4" in note and caplog.messages.count(note) == 1 and feed.connected
    assert np.diff([frame.clock for frame in frames]).min() > 0
