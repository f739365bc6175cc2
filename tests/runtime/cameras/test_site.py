"""Several cameras in one real server, which publishes to a real mosquitto on loopback."""

import json
import re
import signal
import socket
import time
from itertools import islice

import paho.mqtt.client as paho
import pytest
from prometheus_client.parser import text_string_to_metric_families
from runtime.server.harness import gravel, png, serving, until
from support import GREEN, RED, toy_step

from cil.runtime.cameras.broker import Broker
from cil.runtime.cameras.config import read_camera_view
from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.history import rename
from cil.runtime.scenes.track import MEMORY_SECONDS
from cil.runtime.sinks.topics import client_id

HOSTILE = 'a/+#%"b'
SITE = """\
cameras:
  door:
    source: door.png
    zones:
      left/#: [[0, 0], [32, 0], [32, 48], [0, 48]]
    trigger_timeout: 60
    rules:
      nothing: {more_than: 0}
  yard:
    source: door.png
    roi: 32,0,32,48
  dead:
    source: 977
"""


def show(path, *lefts):
    pixels = gravel()
    for left in lefts:
        pixels[10:34, left : left + 8] = RED
    path.with_name("next").write_bytes(png(pixels))
    path.with_name("next").replace(path)


@pytest.fixture
def site(tmp_path):
    toy_step(tmp_path / "model", {HOSTILE: RED})
    show(tmp_path / "door.png", 4, 48)
    (tmp_path / "site.yaml").write_text(SITE)
    return tmp_path / "site.yaml"


def newest(server, camera):
    return server.http.get("/live.json", params={"camera": camera}).json()["picture"] or {}


def test_cameras_have_their_own_regions_and_zones_and_a_dead_one_holds_up_none(site):
    with serving(site.with_name("model"), "--cameras", site) as server:
        until(lambda: [newest(server, name).get("counts") for name in ("door", "yard")] == [{HOSTILE: 2}, {HOSTILE: 1}])
        assert {event["camera"] for event in islice(server.events(), 8)} == {"door", "yard"}
        with server.http.stream("GET", "/events?camera=door") as reply:
            assert reply.headers["x-accel-buffering"] == "no"
            events = [json.loads(line[5:]) for line in islice((x for x in reply.iter_lines() if x[:1] == "d"), 3)]
        assert {event["camera"] for event in events} == {"door"}
        assert {found["id"] for event in events for found in event["objects"]} == {1, 2}
        assert events[-1]["zones"][0]["covered"] == {HOSTILE: 0.125}
        assert not any("outline" in found for event in events for found in event["objects"])
        with server.http.stream("GET", "/events?camera=door&outlines=true") as reply:
            assert json.loads(next(x for x in reply.iter_lines() if x[:1] == "d")[5:])["objects"][0]["outline"]
        assert server.http.get("/events?camera=shed").status_code == 404

        status = server.status()
        assert [(item["name"], item["connected"]) for item in status["cameras"]] == [
            ("door", True),
            ("yard", True),
            ("dead", False),
        ]
        assert status["problems"][0].startswith("dead: Cannot open /dev/video977")
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        samples = {(item.name, *item.labels.values()): item.value for family in families for item in family.samples}
        assert samples["cil_zone_entries_total", "door", HOSTILE, "left/#"] == 1
        assert (samples["cil_camera_up", "dead"], samples["cil_camera_up", "door"]) == (0, 1)

        mat = {"name": "mat", "points": [[40, 0], [64, 0], [64, 48], [40, 48]], "classes": [HOSTILE, "cat"]}
        assert server.http.put("/zones?camera=yard", json={"zones": [mat], "lines": []}).json()["saved"]
        until(lambda: [zone["counts"] for zone in newest(server, "yard")["zones"]] == [{HOSTILE: 1}])
        assert "yard: The zone 'mat' counts 'cat', and the model has no such class." in server.status()["problems"]
        far = {"name": "far", "points": [[900, 0], [900, 48]]}
        server.http.put("/zones?camera=yard", json={"zones": [mat], "lines": [far]})
        assert any(problem.startswith("yard: The line 'far' lies outside") for problem in server.status()["problems"])
        saved = site.read_text()
        for wrong in ({"zones": []}, {"zones": [mat, mat], "lines": []}, {"zones": [], "lines": [mat]}):
            assert server.http.put("/zones?camera=yard", json=wrong).status_code == 400
        (zone,) = server.http.get("/zones?camera=yard").json()["zones"]
        assert zone.items() >= (mat | {"anchor": "bottom"}).items()
    assert site.read_text() == saved and read_camera_view(site, "yard").layout.zones[0].name == "mat"


def test_a_stream_is_opened_while_a_silent_one_is_still_awaited(site):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        source = {"source": f"rtsp://127.0.0.1:{silent.getsockname()[1]}/live"}
        site.write_text(json.dumps({"cameras": {"front": source, "back": source}}))
        with serving(site.with_name("model"), "--cameras", site), silent.accept()[0] as first, silent.accept()[0]:
            assert first.recv(4096).startswith(b"OPTIONS")
            first.setblocking(False)
            with pytest.raises(BlockingIOError):  # it has not hung up
                first.recv(4096)


def with_mqtt(site, port, **settings):
    settings = {"host": "127.0.0.1", "port": port, "username": "cil", "password": "hunter2"} | settings
    site.write_text(f"{SITE}mqtt: {json.dumps(settings)}\n")
    return serving(site.with_name("model"), "--cameras", site)


def test_counts_are_published_and_right_again_after_the_broker_was_killed(site, broker):
    name, zone = 'a%2F%2B%23%25"b', "cil/door/zones/left%2F%23"
    with broker.client() as client:
        client.publish("cil/door/count/forgotten", "3", qos=1, retain=True).wait_for_publish(60)
    with with_mqtt(site, broker.tls_port, ca_file="ca.pem") as server:
        states = {"cil/status": "online", "cil/door/status": "online", "cil/dead/status": "offline"}
        counts = {f"cil/door/count/{name}": "2", f"cil/yard/count/{name}": "1", f"{zone}/count/{name}": "1"}
        until(lambda: "cil/door/count/forgotten" not in broker.retained())
        retained = broker.until_it_retains(states | counts)
        sensors = {topic: json.loads(text) for topic, text in retained.items() if topic.startswith("homeassistant/")}
        assert all(re.fullmatch(r"homeassistant/sensor/[a-z0-9_]+/[a-z0-9_]+/config", topic) for topic in sensors)
        conditions = {topic for topic in retained if topic.endswith(("/status", "/state", "/reason"))}
        topics = {sensor["state_topic"] for sensor in sensors.values()}
        assert topics - {f"cil/dead/count/{name}"} == retained.keys() - sensors.keys() - conditions
        assert (retained["cil/dead/state"], "/dev/video977" in retained["cil/dead/reason"]) == ("down", True)
        assert len({sensor["unique_id"] for sensor in sensors.values()}) == len(sensors) == 7
        assert all(item["topic"] in retained for sensor in sensors.values() for item in sensor["availability"])

        broker.process.send_signal(signal.SIGSTOP)  # it takes no data, and closes nothing
        show(site.with_name("door.png"), 4, 20, 48)
        until(lambda: newest(server, "door")["zones"][0]["counts"] == {HOSTILE: 2})
        broker.kill()
        until(lambda: "MQTT broker" in server.status()["problems"][-1])
        show(site.with_name("door.png"), 48)
        until(lambda: newest(server, "door")["counts"] == {HOSTILE: 1})
        time.sleep(MEMORY_SECONDS)  # or the object that comes later would be taken for one that has just left
        broker.start()
        counts = {f"cil/door/count/{name}": "1", f"{zone}/count/{name}": "0", f"{zone}/entries/{name}": "2"}
        assert sensors.keys() <= broker.until_it_retains(states | counts).keys()

        with broker.client() as client:
            rename(ModelFolder(site.with_name("model")), HOSTILE, "crate")
            toy_step(site.with_name("model"), {"green": GREEN})
            until(lambda: "green" in newest(server, "door")["counts"])
            show(site.with_name("door.png"), 20, 48)
            entry = until(
                lambda: [item for item in client.heard if b'"enter"' in item.payload and b"crate" in item.payload]
            )
        assert (entry[0].topic, json.loads(entry[0].payload)["place"]) == ("cil/door/changes", "left/#")
        retained = broker.until_it_retains({f"{zone}/entries/crate": "3", "cil/door/count/green": "0"})
        assert name not in json.dumps(list(retained), ensure_ascii=False).replace('\\"', '"')
        renamed = [json.loads(retained[topic]) for topic in sensors]
        assert [sensor["unique_id"] for sensor in renamed] == [sensor["unique_id"] for sensor in sensors.values()]
        assert all(sensor["state_topic"].endswith("/crate") for sensor in renamed)
    broker.until_it_retains({"cil/status": "offline"})
    assert "hunter2" not in server.log


@pytest.mark.parametrize(
    ("secure", "settings", "cause"),
    [(False, {"password": "wrong"}, "Check the username and the password"), (True, {"tls": True}, "certificate")],
)
def test_a_broker_that_cannot_be_used_is_told_and_the_cameras_go_on(site, broker, secure, settings, cause):
    with with_mqtt(site, broker.tls_port if secure else broker.port, **settings) as server:
        until(lambda: cause in "".join(server.status()["problems"]))
        until(lambda: newest(server, "door").get("counts") == {HOSTILE: 2})
        assert (server.metric("cil_mqtt_connected"), broker.retained()) == (0, {})


def test_mqtt_triggers_and_a_lost_cameras_counts(site, broker):
    def verdicts():
        return [json.loads(item.payload) for item in client.heard if item.topic == "cil/door/verdict"]

    with broker.client() as client:
        client.publish("cil/door/trigger", "old", qos=1, retain=True).wait_for_publish(60)
        with with_mqtt(site, broker.port):
            count, entries = (f'cil/door/zones/left%2F%23/{kind}/a%2F%2B%23%25"b' for kind in ("count", "entries"))
            broker.until_it_retains({count: "1", "cil/door/state": "live"})
            client.publish("cil/door/trigger", qos=1)
            until(verdicts)
            site.with_name("door.png").unlink()
            retained = broker.until_it_retains({"cil/door/state": "down", "cil/door/status": "offline", entries: "1"})
            until(lambda: count not in broker.retained())
            client.publish("cil/door/trigger", qos=1)
            until(lambda: len(verdicts()) == 2)
    assert [(item["number"], item["verdict"]) for item in verdicts()] == [(1, "fail"), (2, "cannot judge")]
    assert "cil/door/verdict" not in retained and "door.png" in retained["cil/door/reason"]


def test_the_will_of_a_half_closed_link_comes_before_online(site, broker):
    earlier = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id(Broker("127.0.0.1")))
    earlier.username_pw_set("cil", "hunter2")
    earlier.will_set("cil/status", "offline", qos=1, retain=True)
    earlier.connect("127.0.0.1", broker.port, keepalive=3600)
    until(lambda: earlier.loop(0.1) or earlier.is_connected())  # and then it falls silent
    with broker.client() as client, with_mqtt(site, broker.port):
        broker.until_it_retains({"cil/status": "online"})
        heard = until(lambda: [item.payload for item in client.heard if item.topic == "cil/status"])
    assert heard[0] == b"offline" and client_id(Broker("127.0.0.1", topic="other")) != client_id(Broker("127.0.0.1"))
