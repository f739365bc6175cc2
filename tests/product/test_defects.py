"""Two small defects of opposite contrast, learned one after the other with the real backbone."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from typer.testing import CliRunner

from cil import Learner, Predictor
from cil.tools.cli import app

COMMANDS = """\
cil learn --new-classes pits --dry-run --out sheet.png
cil learn --new-classes pits --tile 112 --dry-run
cil learn --new-classes pits --tile 112
cil eval checks --html report.html
cil learn --new-classes scratches --val checks --max-drop 3
cil eval checks
cil adjust pit --sensitivity 2
cil eval checks
cil predict parts --out out --objects --overlay
"""
SIZE_WH = (196, 112)  # two tiles
NAMES = ("background", "pit", "scratch")


def draw_part(defect, rng):
    """Brushed metal, with a dark pit, a bright scratch or neither."""
    mask = Image.new("L", SIZE_WH)
    x, y = rng.uniform((25, 25), np.subtract(SIZE_WH, 25))
    if defect == "pit":
        ImageDraw.Draw(mask).ellipse((x - 9, y - 9, x + 9, y + 9), fill=NAMES.index(defect))
    if defect == "scratch":
        slope = rng.uniform(-15, 15)
        ImageDraw.Draw(mask).line((x - 22, y - slope, x + 22, y + slope), fill=NAMES.index(defect), width=6)
    grey = rng.normal(130, 5, (SIZE_WH[1], 1)) + rng.normal(0, 4, SIZE_WH[::-1])
    grey += np.array([0, -80, 80])[np.asarray(mask)]
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8)), mask


def write_parts(folder, rng, **counts):
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(NAMES))
    for defect, count in counts.items():
        for number in range(count):
            for part, picture in zip(("images", "masks"), draw_part(defect, rng), strict=True):
                picture.save(folder / part / f"{defect}{number}.png")


def run(command, *more):
    result = CliRunner().invoke(app, [*command[1:], *more, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_tiles_find_both_defects_and_pass_good_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    write_parts(Path("pits"), rng, pit=6, good=1)
    write_parts(Path("scratches"), rng, scratch=6)
    write_parts(Path("checks"), rng, pit=2, scratch=2, good=1)
    write_parts(Path("parts"), rng, pit=1, scratch=1, good=1)
    commands = map(shlex.split, COMMANDS.splitlines())
    look, look_in_tiles, learn_pits, check_pits, learn_scratches, check_both, adjust, check_again, inspect = commands

    whole, tiled = run(look, "--size", "98x56"), run(look_in_tiles)
    assert whole["class_sizes"]["pit"] < 14 <= tiled["class_sizes"]["pit"]
    assert ["--tile" in " ".join(summary["warnings"]) for summary in (whole, tiled)] == [True, False]
    assert Path("sheet.png").exists() and not Path("cil-model").exists()

    assert run(learn_pits)["tile"] == [112, 112]
    assert run(check_pits)["found_in"]["pit"] == 100 and Path("report.html").exists()

    report, scores = run(learn_scratches), run(check_both)
    assert (report["judged_on"], list(report["old_classes"])) == ("checks", ["pit"])
    for defect in NAMES[1:]:
        assert (scores["found_in"][defect], scores["falsely_found_in"][defect]) == (100, 0)

    # A sensitivity moves doubtful pixels, and a sharp photograph has none.
    for path in Path("checks/images").iterdir():
        Image.open(path).filter(ImageFilter.GaussianBlur(1)).save(path)
    scores = run(check_again)
    run(adjust)
    adjusted = run(check_again)
    assert adjusted["recall"]["pit"] >= scores["recall"]["pit"]
    assert adjusted["precision"]["pit"] < scores["precision"]["pit"]

    run(inspect)
    with Path("out/objects.csv").open() as table:
        found = {(Path(row["path"]).stem, row["class"]) for row in csv.DictReader(table)}
    assert found == {("pit0", "pit"), ("scratch0", "scratch")}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_dark_class_puts_no_halo_around_a_later_bright_one(tmp_path, seed):
    rng, learner = np.random.default_rng(seed), Learner(tmp_path / "model")
    write_parts(tmp_path / "pits", rng, pit=6, good=1)
    write_parts(tmp_path / "scratches", rng, scratch=6)
    learner.learn(tmp_path / "pits", size=SIZE_WH)
    learner.learn(tmp_path / "scratches")
    predictor = Predictor(tmp_path / "model")
    for _ in range(10):
        labels = predictor.predict(np.asarray(draw_part("scratch", rng)[0].convert("RGB"))).labels
        assert {NAMES[value] for value in np.unique(labels)} == {"background", "scratch"}
