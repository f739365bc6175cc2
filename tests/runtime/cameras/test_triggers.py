"""Triggers, and what a PLC reads of them."""

import time

import pytest
from msgspec.structs import replace
from runtime.cameras.rig import ALL, COVERED, NO_RED, rigged, scene
from runtime.server.harness import until

from cil.runtime.cameras.config import CameraConfig
from cil.runtime.engines.interruption import Interruption
from cil.runtime.scenes.layout import Layout, Zone
from cil.runtime.sinks.handshake import MAX_WAITING_RESULTS, REASON_AT, Handshake
from cil.runtime.video.sources import Source

GOOD, BAD = scene(), scene((20, 20))
BITS = ["ready", "ack", "busy", "valid", "pass", "fail", "cannot", "toggle", "missed", "overrun", "online"]


def answer_of(trigger):
    answer = trigger.answer.result(60)
    return answer.number, answer.verdict, answer.fault


def hold_a_pass(rig, pixels=GOOD):
    passes = len(rig.reuses)
    rig.engine_free.clear()
    rig.send(pixels)
    until(lambda: len(rig.reuses) > passes)


def test_a_frame_from_before_the_trigger_gives_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(Interruption, "request", lambda _: None)  # as with an engine that cannot be cut short
    with rigged(tmp_path, NO_RED) as rig:
        hold_a_pass(rig)
        triggers = [rig.camera.triggers.fire(cause) for cause in ("http", "mqtt")]
        rig.engine_free.set()
        assert (rig.result().trigger, rig.answers) == (None, [])
        assert rig.show(BAD).trigger == 2
        assert [answer_of(trigger) for trigger in triggers] == [(1, "fail", None), (2, "fail", None)]
    assert [(answer.cause, "no red" in answer.reason) for answer in rig.answers] == [("http", True), ("mqtt", True)]
    assert rig.camera.tallying.totals()["verdicts"] == {"pass": 0, "fail": 2, "cannot judge": 0}


def test_a_delay_passes_over_the_frames_that_were_on_their_way(tmp_path):
    with rigged(tmp_path, replace(ALL, rules=NO_RED.rules), trigger_delay=60) as rig:
        trigger = rig.camera.triggers.fire("http")
        assert rig.show(GOOD).trigger is None
    assert answer_of(trigger) == (1, "cannot judge", "restart")
    assert answer_of(rig.camera.triggers.fire("http")) == (2, "cannot judge", "restart")


def test_no_fault_is_a_pass(tmp_path):
    with rigged(tmp_path, NO_RED) as rig:

        def judged(pixels):
            trigger = rig.camera.triggers.fire("http")
            rig.show(pixels)
            return answer_of(trigger)[1:]

        assert [judged(GOOD), judged(COVERED)] == [("pass", None), ("cannot judge", "picture")]
        rig.camera.tallying.arrange(Layout())
        assert judged(GOOD) == ("cannot judge", "rules")
        rig.step = None
        until(lambda: not rig.camera.step)
        assert answer_of(rig.camera.triggers.fire("http")) == (4, "cannot judge", "model")
        rig.cut()
        assert answer_of(rig.camera.triggers.fire("http")) == (5, "cannot judge", "camera")
    assert "cable is cut" in rig.answers[-1].reason


def test_an_engine_that_hangs_times_out_and_its_late_pass_is_dropped(tmp_path):
    with rigged(tmp_path, NO_RED, trigger_timeout=0.2) as rig:
        rig.engine_free.clear()
        trigger = rig.camera.triggers.fire("http")
        rig.send(GOOD)
        assert answer_of(trigger) == (1, "cannot judge", "timeout")
        rig.engine_free.set()
        assert rig.result().trigger is None
    assert len(rig.answers) == 1


def test_an_object_that_enters_a_zone_is_judged_once_unless_it_is_gone(tmp_path):
    zone = Zone(name="bay", points=ALL.zones[0].points, trigger=True)
    with rigged(tmp_path, replace(NO_RED, zones=(zone,))) as rig:
        results = [rig.show(BAD) for _ in range(5)]
        assert [(result.trigger, result.verdict) for result in results if result.verdict] == [(1, "fail")]
        rig.cut()
        rig.show(BAD), rig.show(BAD), rig.show(GOOD)
    assert [(item.cause, item.verdict, item.fault) for item in rig.answers] == [
        ("zone", "fail", None),
        ("zone", "cannot judge", "missed"),
    ]


class Plc:
    def __init__(self, rig):
        self.rig, self.handshake = rig, Handshake(rig.camera)

    def pulse(self, coil):
        for level in (True, True, False):
            self.handshake.write(coil, [level])

    def part(self, pixels):
        self.pulse(0)
        self.rig.show(pixels)

    def read(self):
        registers = self.handshake.registers()
        return registers[1:4], {name for place, name in enumerate(BITS) if registers[4] >> place & 1} - {"online"}

    def reason(self):
        return b"".join(word.to_bytes(2, "big") for word in self.handshake.registers()[REASON_AT:]).decode()


def test_the_handshake_and_each_fault_that_clears_the_pass_bit(tmp_path):
    with rigged(tmp_path, NO_RED) as rig:
        plc = Plc(rig)
        assert plc.read() == ([0, 3, 1], {"cannot"}) and "has started" in plc.reason()
        plc.part(GOOD)
        assert plc.read() == ([1, 1, 0], {"ready", "valid", "pass", "toggle"})
        plc.handshake.write(0, [True])
        assert plc.read() == ([1, 0, 0], {"ack", "busy", "toggle"})
        rig.show(BAD)
        plc.handshake.write(0, [True, True])  # the trigger is still held
        assert plc.read() == ([2, 2, 0], {"ready", "ack", "fail"}) and plc.reason().startswith("no red")
        plc.handshake.write(0, [False, False])

        plc.pulse(0)
        plc.part(GOOD)
        assert plc.read() == ([4, 3, 4], {"ready", "valid", "cannot", "missed", "toggle"})
        plc.pulse(2)
        plc.part(GOOD)
        assert plc.read() == ([5, 1, 0], {"ready", "valid", "pass"})
        rig.cut()
        assert plc.read() == ([5, 3, 2], {"valid", "cannot"}) and "cable is cut" in plc.reason()
        rig.send(GOOD)
        until(lambda: "ready" in plc.read()[1])
        assert plc.read()[0] == [5, 3, 2]
    assert [answer.number for answer in rig.answers] == [1, 2, 3, 4, 5]


def test_a_lens_that_gets_covered_clears_the_pass_and_an_empty_fixture_before_it_does_not(tmp_path):
    with rigged(tmp_path, replace(ALL, rules=NO_RED.rules)) as rig:
        plc = Plc(rig)
        plc.part(GOOD)
        for _ in range(3):
            rig.show(COVERED, 0.4)
        assert plc.read()[0] == [1, 3, 5]
        plc.part(GOOD)
        assert (plc.read()[0], rig.camera.state) == ([2, 1, 0], "cannot judge")


def test_buffered_results_wait_for_the_plc_in_order(tmp_path):
    with rigged(tmp_path, NO_RED) as rig:
        plc, read = Plc(rig), []
        plc.handshake.write(3, [True])
        for pixels in [GOOD, BAD] * 5:
            plc.part(pixels)
        while "valid" in (now := plc.read())[1]:
            read.append(now[0][:2])
            plc.pulse(1)
    assert read == [[number, 2 - number % 2] for number in range(1, MAX_WAITING_RESULTS + 2)] and "overrun" in now[1]


@pytest.mark.parametrize("layout", [NO_RED, replace(ALL, rules=NO_RED.rules)], ids=["rules", "zones"])
def test_a_trigger_cuts_short_the_pass_on_an_older_frame(tmp_path, layout):
    with rigged(tmp_path, layout) as rig:
        hold_a_pass(rig)
        trigger = rig.camera.triggers.fire("http")
        rig.deliver(BAD)
        rig.engine_free.set()
        assert (rig.result().trigger, answer_of(trigger)) == (1, (1, "fail", None))


def test_a_pass_that_follows_a_moving_object_is_not_cut_short(tmp_path):
    with rigged(tmp_path, replace(ALL, rules=NO_RED.rules)) as rig:
        for x in (10, 14, 18):
            rig.show(scene((x, 20)), 0.04)
        hold_a_pass(rig)
        rig.camera.triggers.fire("http")
        rig.deliver(BAD)
        rig.engine_free.set()
        assert [rig.result().trigger for _ in range(2)] == [None, 1]


@pytest.mark.parametrize(("step", "answer"), [(2, ("fail", None)), (8, ("cannot judge", "missed"))])
def test_a_part_that_has_left_the_zone_of_its_rule_does_not_pass(tmp_path, step, answer):
    bay = Zone(name="bay", points=((24, 0), (36, 0), (36, 48), (24, 48)), trigger=True)
    with rigged(tmp_path, Layout(zones=(bay,), rules=(replace(NO_RED.rules[0], zone="bay"),))) as rig:
        for x in range(0, 57, step):
            rig.show(scene((x, 20)), 0.04)
    assert [(given.verdict, given.fault) for given in rig.answers] == [answer]


def test_a_part_that_jitters_on_the_edge_of_its_zone_is_judged(tmp_path):
    bay = Zone(name="bay", points=((24, 0), (60, 0), (60, 48), (24, 48)), trigger=True)
    with rigged(tmp_path, Layout(zones=(bay,), rules=(replace(NO_RED.rules[0], zone="bay"),))) as rig:
        for x in (18, 19, 20, 20, 19, 20, 21):
            rig.show(scene((x, 20)), 0.04)
    assert [(given.verdict, given.fault) for given in rig.answers] == [("fail", None)]


def test_a_slow_pass_for_a_trigger_is_no_outage(tmp_path, monkeypatch):
    monkeypatch.setattr("cil.runtime.scenes.gaps.MEMORY_SECONDS", 0.2)
    monkeypatch.setattr("cil.runtime.scenes.gaps.PRESENCE_SECONDS", 0.1)
    zone = Zone(name="bay", points=ALL.zones[0].points, trigger=True)
    with rigged(tmp_path, replace(NO_RED, zones=(zone,))) as rig:
        rig.show(BAD), rig.show(BAD)
        hold_a_pass(rig, BAD)
        time.sleep(0.3)
        rig.engine_free.set()
        assert rig.result().trigger == 1
        rig.show(BAD, 0.3), rig.show(BAD), rig.show(BAD)
        assert (len(rig.answers), rig.camera.tallying.doubts) == (1, [])


def test_a_triggers_own_pass_is_never_cut_short(tmp_path):
    with rigged(tmp_path, NO_RED) as rig:
        first = rig.camera.triggers.fire("http")
        hold_a_pass(rig)
        second = rig.camera.triggers.fire("http")
        rig.deliver(BAD)
        rig.engine_free.set()
        assert [answer_of(first), answer_of(second)] == [(1, "pass", None), (2, "fail", None)]


@pytest.mark.parametrize(
    ("layout", "overdue_after", "gives_way"), [(NO_RED, 600, True), (NO_RED, 0, False), (ALL, 600, False)]
)
def test_a_camera_gives_way_to_another_unless_it_counts_or_would_seem_down(
    tmp_path, monkeypatch, layout, overdue_after, gives_way
):
    monkeypatch.setattr("cil.runtime.cameras.precedence.OVERDUE_SECONDS", overdue_after)
    with rigged(tmp_path, layout) as rig:
        rig.show(GOOD)
        hold_a_pass(rig)
        rig.turns.make_way()
        rig.deliver(BAD)
        rig.engine_free.set()
        assert rig.result().frame.pixels is (BAD if gives_way else GOOD)


@pytest.mark.parametrize(("name", "age"), [("/dev/video0", 0.25), ("rtsp://door", 0.25), ("http://door", 0.01)])
def test_a_trigger_passes_over_the_frames_that_a_camera_took_before_it(name, age):
    assert CameraConfig("door", Source(name, iter), None).frame_age == age
