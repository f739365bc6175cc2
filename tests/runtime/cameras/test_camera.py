"""A camera on its own, without a server. Each frame is handed over when the one before it has its result."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace
from runtime.cameras.rig import ALL, COVERED, NO_RED, rigged, scene
from runtime.server.harness import png, until
from runtime.video.clips import counting, cut_short

from cil.runtime.answers.region import Region
from cil.runtime.cameras.sight import Sight
from cil.runtime.cameras.turns import Turns
from cil.runtime.errors import CilError
from cil.runtime.scenes.layout import Line
from cil.runtime.sinks.findings import describe_result
from cil.runtime.sinks.readings import readings
from cil.runtime.sinks.records.recorder import Recorder
from cil.runtime.video.feed import Feed
from cil.runtime.video.sources import parse_source


def test_a_camera_keeps_one_state_of_reuse_and_a_verdict_never_gets_it(tmp_path):
    with rigged(tmp_path, ALL) as rig:
        rig.show(scene()), rig.show(scene())
        trigger = rig.camera.triggers.fire("http")
        assert rig.show(scene()).trigger == trigger.number
        rig.show(scene())
        rig.camera.tallying.arrange(replace(ALL, rules=NO_RED.rules))
        assert rig.show(scene()).verdict == "pass"
    state = rig.reuses[0]
    assert state is not None and rig.reuses[:5] == [state, state, None, state, None]


def test_a_trigger_costs_one_whole_pass_however_slowly_its_verdict_is_reported(tmp_path):
    with rigged(tmp_path, ALL) as rig:
        rig.show(scene()), rig.show(scene())
        rig.camera.triggers.fire("http")
        with rig.camera.account.lock:  # the report needs it
            rig.send(scene())
            until(lambda: len(rig.reuses) == 3)
            rig.send(scene())
            time.sleep(0.2)
        until(lambda: len(rig.reuses) == 4)
    assert [state is None for state in rig.reuses] == [False, False, True, False]


def test_a_rule_that_cannot_be_applied_is_logged_once(tmp_path, caplog):
    with rigged(tmp_path, replace(ALL, rules=(replace(NO_RED.rules[0], classes=("pit",)),))) as rig:
        for _ in range(3):
            rig.show(scene())
    assert caplog.text.count("the model has no class 'pit'") == 1


def test_with_no_interval_nothing_is_reused(tmp_path):
    with rigged(tmp_path, ALL, look_every=0) as rig:
        rig.show(scene()), rig.show(scene())
    assert set(rig.reuses) == {None}


def test_frames_that_stop_fitting_the_region_make_the_camera_stale(tmp_path):
    with rigged(tmp_path, ALL, Region((0, 0, 64, 48))) as rig:
        rig.show(scene()), rig.show(scene())
        assert rig.camera.working and rig.camera.problems == []
        rig.send(scene()[:40])
        assert "outside a frame of 64x40" in until(lambda: rig.camera.problems)[0]
        assert (rig.camera.stale, rig.camera.rate, rig.camera.state) == (True, 0, "down")


def test_an_outage_ends_tracks_so_a_like_object_beyond_the_line_does_not_cross(tmp_path):
    with rigged(tmp_path, replace(ALL, lines=(Line(name="gate", points=((32, 0), (32, 48))),))) as rig:
        for _ in range(3):
            rig.show(scene((22, 20)))
        rig.cut()
        results = [rig.show(scene((32, 20))) for _ in range(4)]
    assert [change.kind for result in results for change in result.changes] == ["exit", "enter"]
    assert results[-1].tally.lines[0].forward == {"red": 0}


def test_an_object_that_rests_in_a_zone_enters_once_through_an_outage_and_a_restart(tmp_path):
    for run in range(2):
        with (
            closing(Recorder(tmp_path, ["rig"])) as recorder,
            rigged(tmp_path / str(run), ALL, account=recorder.accounts["rig"]) as rig,
        ):
            for _ in range(2):
                zone = [rig.show(scene((20, 20))) for _ in range(3)][-1].tally.zones[0]
                assert (zone.counts, zone.entries) == ({"red": 1}, {"red": 1})
                rig.cut()


def test_a_restart_is_doubted_and_doubts_last_until_a_reset(tmp_path):
    doubts = []
    for run in range(3):
        with (
            closing(Recorder(tmp_path, ["rig"])) as recorder,
            rigged(tmp_path / str(run), ALL, account=recorder.accounts["rig"]) as rig,
        ):
            doubts.append(len(rig.camera.tallying.doubts))
            with rig.camera.account.lock:  # so that the second frame comes before the first is reported
                rig.deliver(scene())
                time.sleep(0.2)
            rig.result(), rig.show(scene())
            doubts.append(len(rig.camera.tallying.doubts))
    assert doubts == [0, 0, 0, 1, 1, 1] and "2 times" in rig.camera.tallying.doubts[0]
    rig.camera.tallying.reset()
    assert not rig.camera.tallying.doubts


def test_a_dark_spell_too_short_to_change_the_state_is_doubted(tmp_path):
    with rigged(tmp_path, ALL) as rig:
        results = [rig.show(pixels, 0.04) for pixels in (scene(), scene(), *[COVERED] * 6, scene())]
        assert {result.state for result in results} == {"live"} and "not be judged" in rig.camera.tallying.doubts[0]


def test_a_covered_camera_says_so_gives_no_count_and_recovers(tmp_path):
    def counts():
        return {reading.value for reading in readings(rig.camera) if reading.measure == "count"}

    with rigged(tmp_path, ALL) as rig:
        rig.show(scene((20, 20))), rig.show(scene((20, 20)))
        glimpse = describe_result(rig.show(COVERED, 0.3))
        assert (glimpse["state"], glimpse["verdict"], glimpse["counts"], counts()) == ("live", None, {}, {1})
        event = [describe_result(rig.show(COVERED, 0.3)) for _ in range(4)][-1]
        assert (event["verdict"], event["counts"], event["zones"]) == ("cannot judge", {}, [])
        assert (rig.camera.condition, counts()) == (("cannot judge", event["reason"]), {None}) and "dark" in event[
            "reason"
        ]
        results = [rig.show(scene((20, 20)), 0.3) for _ in range(9)]
        assert [result.state for result in results] == ["cannot judge"] * 6 + ["live"] * 3
        assert [result.tally is None for result in results] == [True] * 6 + [False] * 3
        assert (counts(), rig.camera.problems) == ({1}, [])


@pytest.mark.parametrize("rate", [0.5, 2, 30])
@pytest.mark.parametrize(("pattern", "lost"), [("x.", True), ("xx.", True), ("x" + "." * 9, False)])
def test_a_view_on_the_edge_does_not_flap(rate, pattern, lost):
    sight, states = Sight(), []
    for number, frame in enumerate("." + pattern * 100):
        sight.note("Blurred." if frame == "x" else None, number / rate)
        states.append(bool(sight.reason))
    assert states == sorted(states) and states[-1] == lost


def test_a_triggered_camera_takes_its_turn_before_the_others_and_asks_for_way():
    turns, order, running, held = Turns(), [], threading.Event(), threading.Event()

    def ask(name):
        turns.run(
            lambda: (running.set(), held.wait(60), order.append(name)),
            lambda: name == "triggered",
            lambda: order.append(f"{name} is asked"),
        )

    threads = [threading.Thread(target=ask, args=[name]) for name in ("running", "first", "second", "triggered")]
    for waiting, thread in enumerate(threads):
        thread.start()
        until(lambda waiting=waiting: running.is_set() and len(turns._waiting) == waiting)
    until(lambda: order)
    held.set()
    for thread in threads:
        thread.join()
    assert order == ["running is asked", "running", "triggered", "first", "second"]


def test_cameras_that_are_always_triggered_leave_another_its_turns():
    turns, order, done = Turns(), [], threading.Event()

    def ask(name):
        while not done.is_set() and len(order) < 300:
            turns.run(lambda: (time.sleep(0.002), order.append(name)), lambda: name != "counting", lambda: None)
            if order.count("counting") == 10:
                done.set()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, ["a", "b", "c", "counting"]))
    assert done.is_set()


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
