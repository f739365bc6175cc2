"""A real server that is triggered, stopped, killed and starved of disk. mbpoll is the independent Modbus client."""

import csv
import json
import re
import resource
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from runtime.server.harness import gravel, png, serving, until
from support import RED, run_cil

from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.history import redo, rename, undo

SITE = """\
cameras:
  camera:
    source: part.png
    trigger_timeout: 60
    rules:
      no red: {classes: red}
"""
ZONE = {"name": "bay", "points": [[0, 0], [64, 0], [64, 48], [0, 48]]}


def show(path, red):
    pixels = gravel()
    if red:
        pixels[10:34, 8:24] = RED
    path.with_name("next").write_bytes(png(pixels))
    path.with_name("next").replace(path)


@pytest.fixture
def image(tmp_path):
    show(tmp_path / "part.png", red=False)
    (tmp_path / "site.yaml").write_text(SITE)
    return tmp_path / "part.png"


def totals(server):
    return server.status()["cameras"][0]["totals"]


def trigger(server):
    answer = server.http.post("/trigger?camera=camera").json()
    return answer["number"], answer["verdict"]


def test_a_trigger_judges_the_picture_that_is_there_when_it_comes(model, image):
    with serving(model, "--cameras", image.with_name("site.yaml")) as server:
        for number, red in enumerate((True, False, True), 1):
            show(image, red)
            assert trigger(server) == (number, "fail" if red else "pass")
        undo(ModelFolder(model))
        until(lambda: server.status()["cameras"][0]["state"] == "no model")
        assert (trigger(server), server.status()["problems"]) == ((4, "cannot judge"), [])
        redo(ModelFolder(model))
        until(lambda: server.status()["cameras"][0]["state"] == "live")
        assert trigger(server) == (5, "fail")
        assert server.metric('cil_verdicts_total{camera="camera",verdict="fail"}') == 3
        kept = server.http.get("/verdicts?limit=1").json()["verdicts"]
        assert kept == [server.status()["cameras"][0]["last_verdict"]]
        assert len(server.http.get("/verdicts?format=csv").text.splitlines()) == 6

        refused = ["trigger?camera=shed", "trigger?camra=camera", "totals/reset", "predict?min_score=0.9"]
        replies = [server.http.post(f"/{path}", content=image.read_bytes()) for path in refused]
        assert [reply.status_code for reply in replies] == [404, 400, 400, 400] and "min_score" in replies[3].text
        for query in ("by=week", "from=31.1.2026", "from=2026-02-02&to=2026-02-01", "from=1990-01-01", "to=0001-01-01"):
            assert server.http.get(f"/history?{query}").status_code == 400
        for headers in (
            {"origin": "https://site.example"},
            {"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"},
        ):
            assert server.http.get("/history", headers=headers).status_code == 403


def test_drawn_shapes_and_totals_outlast_restarts_renames_and_a_lost_camera(model, image):
    show(image, red=True)
    with serving(model, "--source", image) as server:
        assert server.http.put("/zones", json={"zones": [ZONE], "lines": []}).json()["saved"]
        until(lambda: totals(server)["zones"][0]["entries"] == {"red": 1})
        show(image, red=False)
        assert trigger(server) == (1, "cannot judge")
        zones_file = Path(server.status()["records"]["folder"]) / "zones.yaml"
    zones_file.write_text(zones_file.read_text().replace("bay", "=dock"))
    rename(ModelFolder(model), "red", "rot")
    with serving(model, "--source", image) as server:
        image.unlink()
        until(lambda: server.status()["cameras"][0]["reason"])
        assert [(zone["name"], zone["entries"]) for zone in totals(server)["zones"]] == [("=dock", {"rot": 1})]
        assert trigger(server) == (2, "cannot judge")
        reset = server.http.post("/totals/reset?camera=camera").json()
        assert (reset["zones"][0]["entries"], reset["verdicts"]["cannot judge"], reset["saved"]) == (
            {"rot": 0},
            0,
            True,
        )
        rows = list(
            csv.DictReader(server.http.get("/history?by=day&format=csv").content.decode("utf-8-sig").splitlines())
        )
        assert [sum(int(row[key]) for row in rows) for key in ("zone =dock rot entries", "verdict cannot judge")] == [
            1,
            2,
        ]
        assert "not running" in server.http.get("/history?by=shift").text

        zones_file.write_text(zones_file.read_text().replace("=dock", "edited"))
        assert "edited meanwhile" in server.http.put("/zones", json={"zones": [], "lines": []}).json()["error"]
        assert totals(server)["zones"][0]["name"] == "edited"


def test_a_dark_picture_is_declined_in_every_reply(model, image):
    image.write_bytes(png(gravel() // 50))
    with serving(model, "--source", image) as server:
        event = next(server.events())
        (problem,) = server.status()["problems"]
        assert (event["state"], event["verdict"], event["counts"]) == ("cannot judge", "cannot judge", {})
        assert "dark" in problem and "cil_objects{" not in server.http.get("/metrics").text
        assert [server.metric(f'cil_camera_{name}{{camera="camera"}}') for name in ("up", "cannot_judge")] == [0, 1]
        assert server.http.post("/predict", content=image.read_bytes()).json()["reason"] == event["reason"]
        tensor = {"name": "image", "datatype": "UINT8", "shape": [1, 8, 8, 3], "data": [0] * 192}
        reply = server.http.post("/v2/models/cil/infer", json={"inputs": [tensor]}).json()
        assert json.loads(reply["parameters"]["verdicts"])[0]["verdict"] == "cannot judge"
        show(image, red=True)
        until(lambda: next(server.events())["counts"] == {"red": 1})


def test_a_full_disk_stops_no_verdict_and_loses_none_once_it_has_room(model, image):
    flags = ("--cameras", image.with_name("site.yaml"))
    with serving(model, *flags) as server:
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
        assert trigger(server) == (1, "pass")
        assert "not being saved" in until(lambda: server.status()["problems"])[0]
        assert (trigger(server), server.metric("cil_records_saving")) == ((2, "pass"), 0)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        until(lambda: not server.status()["problems"])
        assert [row["number"] for row in server.http.get("/verdicts").json()["verdicts"]] == [2, 1]
        assert sum(row["values"][0] for row in server.http.get("/history?by=day").json()["periods"]) == 2


@pytest.mark.skipif(not shutil.which("mbpoll"), reason="needs mbpoll")
def test_mbpoll_triggers_reads_and_cannot_write_results(model, image):
    def mbpoll(table, address=0, *values, unit=1, count=1):
        command = f"mbpoll -1 -0 -B -o 10 -p {port} -a {unit} -t {table} -r {address}".split()
        done = subprocess.run(
            [*command, *(["127.0.0.1", *map(str, values)] if values else ["-c", str(count), "127.0.0.1"])],
            capture_output=True,
            text=True,
        )
        return (
            None if done.returncode else [int(value) for value in re.findall(r"^\[\d+\]:\s+(\d+)", done.stdout, re.M)]
        )

    def part(number):
        until(lambda: mbpoll(1) == [1])
        assert mbpoll(0, 0, 1) == [] and mbpoll(1, 1) == [1] and mbpoll(0, 0, 0) == []
        until(lambda: mbpoll("3:int") == [number])
        return mbpoll(3, 2, count=2), mbpoll(1, 4, count=3)

    site = image.with_name("site.yaml")
    site.write_text(f"{SITE}  away:\n    source: missing\nmodbus: 0\n")
    with serving(model, "--cameras", site) as server:
        port = server.status()["modbus_port"]
        assert part(1) == ([1, 0], [1, 0, 0])
        show(image, red=True)
        assert part(2) == ([2, 0], [0, 1, 0])
        assert mbpoll(4, 2, 1) is None and mbpoll(4, 0, 0, 9, 1) is None and mbpoll(4, count=3) == [0, 2, 2]
        assert mbpoll(0, 0, 1, unit=2) == [] and mbpoll(3, unit=3) is None
        until(lambda: mbpoll(3, unit=2, count=4) == [0, 1, 3, 2])
        beat = mbpoll(3, 5)
        until(lambda: mbpoll(3, 5) != beat)
        show(image, red=False)
        assert part(3)[0] == [1, 0]
    with serving(model, "--cameras", site, "--modbus", str(port)):
        assert mbpoll(3, count=4) == [0, 3, 3, 1] and part(4)[0] == [1, 0]


def test_a_modbus_port_that_is_taken_is_a_clear_error(model, image):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ("--source", image, "--port", 0, "--modbus", taken.getsockname()[1])
        result = run_cil("serve", "--model", model, *flags, torch=False)
    assert result.returncode == 2 and "Cannot listen for Modbus" in result.stderr and "Traceback" not in result.stderr


def test_no_unit_is_written_for_a_server_that_lacks_an_extra(model, tmp_path):
    (tmp_path / "pymodbus.py").write_text("raise ModuleNotFoundError(name='pymodbus')")
    flags = "--source", "rtsp://127.0.0.1/live", "--modbus", 5020, "--systemd"
    result = run_cil("serve", "--model", model, *flags, env={"PYTHONPATH": str(tmp_path)})
    assert (result.returncode, result.stdout) == (2, "") and "modbus" in result.stderr


def test_the_systemd_unit_has_the_settings_and_no_secret(model, tmp_path):
    flags = ["--source", "rtsp://admin:hunter2@127.0.0.1/live", "--token", "hunter2", "--host", "0.0.0.0"]
    flags += ["--modbus", 502, "--no-reuse", "--zones", 'my 100% "$zones".yaml', "--systemd"]
    result = run_cil("serve", "--model", "model", *flags, torch=False, cwd=tmp_path)
    unit = dict(line.split("=", 1) for line in result.stdout.splitlines() if "=" in line)
    words = shlex.split(unit["ExecStart"])[4:]
    words.remove("--no-reuse")
    given = dict(zip(words[::2], words[1::2], strict=True))
    assert Path(given.pop("--records")).is_absolute()
    zones = f'{tmp_path}/my 100%% "$$zones".yaml'
    assert given == {"--zones": zones, "--modbus": "502", "--host": "0.0.0.0", "--model": str(model)}
    assert (unit["AmbientCapabilities"], unit["EnvironmentFile"]) == ("CAP_NET_BIND_SERVICE", "/etc/cil.env")
    assert "hunter2" not in result.stdout + result.stderr and "CIL_TOKEN=..., CIL_SOURCE=..." in result.stderr
