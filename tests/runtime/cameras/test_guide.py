"""The guide's commands and file, with the real backbone. The model is small, and a clip stands in for the camera."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
from PIL import Image
from runtime.server.harness import serving, until
from typer.testing import CliRunner

from cil.runtime.answers.objects.regions import connected_regions
from cil.runtime.cameras.config import read_site
from cil.runtime.video import VideoWriter
from cil.tools.cli import app
from cil.tools.scenes import draw_scene

DOCS = Path(__file__).parents[3] / "docs"
GUIDE = (DOCS / "guides" / "count-objects.md").read_text("utf-8")
SIZE_WH = (640, 480)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def ball_scene(seed):
    """A ball in the left third, among two other things."""
    rng = np.random.default_rng(seed)
    while True:
        image, mask = draw_scene(["ball", "crate", "cone"], (160, 120), rng)
        (ball,) = connected_regions(mask, {1: "ball"}, None, 20)
        if seed or ball.box[0] < 20:
            return image, ball


def write_polygons(folder, seeds):
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("ball\n")
    for seed in seeds:
        image, ball = ball_scene(seed)
        Image.fromarray(image).save(folder / "images" / f"{seed}.png")
        numbers = (ball.outline / (160, 120)).ravel().round(4).tolist()
        (folder / "labels" / f"{seed}.txt").write_text(" ".join(map(str, [0, *numbers])))


def test_the_guide_counts_a_ball_and_publishes_it(tmp_path, monkeypatch, broker):
    monkeypatch.chdir(tmp_path)
    write_polygons(Path("balls"), range(1, 13))
    write_polygons(Path("checks"), range(13, 17))
    with VideoWriter(Path("clip.mp4"), 3) as writer:
        for shift in range(0, 110, 12):
            writer.write(np.asarray(Image.fromarray(np.roll(ball_scene(0)[0], shift, axis=1)).resize(SIZE_WH)))
    login = f"port: {broker.port}\n  username: cil\n  password: hunter2"
    (site,) = blocks(GUIDE, "yaml")
    Path("cameras.yaml").write_text(site.replace("source: 0", "source: clip.mp4").replace("port: 1883", login))

    def run(command, *more):
        result = CliRunner().invoke(app, [*command[1:], *more], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    learn, evaluate, predict, serve = (shlex.split(line) for text in blocks(GUIDE, "sh") for line in text.splitlines())
    run(learn, "--size", "112x84")
    assert json.loads(run(evaluate, "--json"))["objects"]["all"]["f1"] >= 85
    run(predict)
    (totals,) = json.loads(Path("out/totals.json").read_text())
    assert totals["lines"] == [{"name": "gate", "forward": {"ball": 1}, "backward": {"ball": 0}}]
    assert totals["zones"][0]["entries"] == {"ball": 1} and Path("out/overlays/clip.mp4").exists()

    crossings, in_tray = re.findall(r"`(cil/ramp/\S+)`", GUIDE)
    with serving(tmp_path / "cil-model", *serve[2:]):
        until(lambda: int((retained := broker.retained()).get(crossings, 0)) > 0 and in_tray in retained)


def test_the_reference_pages_file_is_read(tmp_path, monkeypatch):
    for name in ("DOOR_PASSWORD", "MQTT_PASSWORD"):
        monkeypatch.setenv(name, "hunter2")
    (tmp_path / "cameras.yaml").write_text(*blocks((DOCS / "cameras.md").read_text("utf-8"), "yaml"))
    site = read_site(tmp_path / "cameras.yaml")  # nothing is opened
    assert [camera.name for camera in site.cameras] == ["door", "belt"] and site.broker.password == "hunter2"
