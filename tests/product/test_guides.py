"""The commands of the guides to inspecting, correcting and deploying, on tiny parts with the real backbone."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from product.serving import serving
from typer.testing import CliRunner

from cil import Learner
from cil.tools.cli import app
from cil.tools.demo.parts import PIT, draw_part

GUIDES = Path(__file__).parents[2] / "docs/guides"
SIZE_WH = (112, 84)
SHINY, STAIN = (235, 235, 235), (70, 60, 75)


def blocks(guide, language):
    return re.findall(rf"```{language}\n(.*?)```", (GUIDES / f"{guide}.md").read_text("utf-8"), re.DOTALL)


def commands(guide):
    return [shlex.split(line) for block in blocks(guide, "sh") for line in block.splitlines()]


def run(command, *more, cwd):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(cwd)
        result = CliRunner().invoke(app, [*command[1:], *more, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def write_images(folder, rng, spots):
    folder.mkdir(parents=True)
    for number, spot in enumerate(spots):
        Image.fromarray(draw_part(SIZE_WH, rng, spot)[0]).save(folder / f"{number}.png")


def write_labelled(folder, rng, spots):
    """Every spot but a stain is a pit."""
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("background\npit\n")
    for number, spot in enumerate(spots):
        image, mask = draw_part(SIZE_WH, rng, spot)
        Image.fromarray(image).save(folder / f"images/{number}.png")
        Image.fromarray((mask & (spot != STAIN)).astype(np.uint8)).save(folder / f"masks/{number}.png")


def write_cameras(folder, source):
    text = blocks("inspect-parts", "yaml")[0].replace("source: 0", f"source: {source}").replace("5020", "0")
    (folder / "cameras.yaml").write_text(text)


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """The folder after steps 1 to 3 of the inspection, and the scores of step 2."""
    work, rng = tmp_path_factory.mktemp("line"), np.random.default_rng(0)
    write_images(work / "good", rng, [None] * 16)
    write_images(work / "checks/good", rng, [None] * 3)
    write_images(work / "checks/pit", rng, [PIT] * 3)
    write_labelled(work / "pits", rng, [PIT] * 3)
    learn_good, measure, adjust, learn_pits, predict = commands("inspect-parts")[:5]
    run(learn_good, "--size", "112x84", cwd=work)
    scores = run(measure, cwd=work)
    for command in (adjust, learn_pits, predict):
        run(command, cwd=work)
    return work, scores


def test_good_parts_alone_catch_pits_and_a_name_gives_the_reason(line):
    work, scores = line
    assert scores["parts"]["auroc"] == 100 and (work / "report.html").exists()
    with (work / "out/verdicts.csv").open() as table:
        rows = [
            (Path(row["path"]).parent.name, row["verdict"], "pit" in row["reason"]) for row in csv.DictReader(table)
        ]
    assert sorted(rows) == [("good", "pass", False)] * 3 + [("pit", "fail", True)] * 3


@pytest.mark.skipif(not shutil.which("mbpoll"), reason="needs mbpoll")
@pytest.mark.parametrize(("part", "verdict"), [("good", 1), ("pit", 2)])
def test_a_plc_gets_the_verdict(line, tmp_path, part, verdict):
    work, log = line[0], tmp_path / "log"
    write_cameras(work, f"checks/{part}/0.png")
    serve, raise_trigger, drop_trigger, read = commands("inspect-parts")[5:]

    def registers(command):
        done = subprocess.run([port if word == "5020" else word for word in command], capture_output=True, text=True)
        return [int(value) for value in re.findall(r"^\[\d+\]:\s+(\d+)", done.stdout, re.MULTILINE)]

    with log.open("w") as file, serving([sys.executable, "-m", *serve], work, log=file) as http:
        port = until(lambda: re.search(r"Modbus on \S+ port (\d+)", log.read_text()))[1]
        until(lambda: http.get("/status").json()["cameras"][0]["state"] == "live")
        registers(raise_trigger)
        registers(drop_trigger)
        assert until(lambda: (values := registers(read)) and values[2] and values) == [0, 1, verdict, 0]


def test_corrections_add_up_and_an_adjustment_is_undone(line, tmp_path):
    rng = np.random.default_rng(1)
    shutil.copytree(line[0] / "cil-model", tmp_path / "cil-model")
    write_labelled(tmp_path / "checks", rng, [PIT, PIT, SHINY, SHINY, STAIN, STAIN, None])
    write_labelled(tmp_path / "missed", rng, [SHINY] * 3)
    write_images(tmp_path / "stains", rng, [STAIN] * 3)
    before, _, corrected, after, adjusted, log, undone = (
        run(command, cwd=tmp_path) for command in commands("correct-a-model")
    )
    assert before["recall"]["pit"] < 70 and before["falsely_found_in"]["pit"] > 0
    assert after["recall"]["pit"] > 80 and after["falsely_found_in"]["pit"] == 0
    assert "Shiny pits" in [step["comment"] for step in log["steps"]]
    assert adjusted["model_hash"] != undone["model_hash"] == corrected["model_hash"]


def test_a_device_serves_a_pack_and_takes_up_the_next(line, tmp_path):
    desk, device = tmp_path / "desk", tmp_path / "device"
    shutil.copytree(line[0] / "cil-model", desk / "cil-model")
    device.mkdir()
    write_cameras(device, line[0] / "checks/pit/0.png")
    audit, pack, install, serve, unit, pack_update, install_update, undo = commands("deploy")

    assert run(audit, cwd=desk)["ok"]
    first = run(pack, cwd=desk)
    Learner(desk / "cil-model").set_min_score("pit", 0.3)
    update = run(pack_update, cwd=desk)
    assert update["bytes"] < first["bytes"] / 10 and update["model_hash"] != first["model_hash"]
    for path in desk.glob("*.cilpack"):
        shutil.move(path, device)

    run(install, cwd=device)
    subprocess.run(f"{shlex.quote(sys.executable)} -m {' '.join(unit)}", shell=True, cwd=device, check=True)
    assert re.search(r"^ExecStart=.*serve.*cameras\.yaml", (device / "cil.service").read_text(), re.MULTILINE)
    with serving([sys.executable, "-m", *serve], device) as http:
        for command, step in ((install_update, update), (undo, first)):
            run(command, cwd=device)
            until(lambda step=step: http.get("/status").json()["model_hash"] == step["model_hash"])
