"""The README's commands, run as they stand, and the manual's links, paths and flags."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from product.serving import serving
from support import run_cil
from typer.main import get_command
from typer.testing import CliRunner

from cil.runtime.version import __version__
from cil.tools.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
PROGRAMS = Path(sys.executable).parent
FLAG = re.compile(r"(?<![\w#-])--[a-z][\w-]*")
COMMANDS = get_command(app).commands


def commands(block):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    return [shlex.split(line, comments=True) for line in blocks[block].splitlines()]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """`make demo`, in the environment that these tests run in."""
    out = tmp_path_factory.mktemp("readme") / "cil-demo"
    assert commands(0) == [["make", "demo"], ["make", "test"]]
    subprocess.run(["make", "demo", "-o", "install", f"VENV={PROGRAMS.parent}", f"DEMO={out}"], cwd=ROOT, check=True)
    return out


def test_the_demo_leaves_overlays_and_no_learned_image(demo):
    assert len(list(demo.glob("predictions/overlays/*.jpg"))) == 6
    assert sorted(path.name for path in (demo / "data").iterdir()) == ["step3", "test"]
    assert json.loads(run_cil("eval", "data/test", "--json", cwd=demo).stdout)["miou"] > 85


def test_the_demo_flags_a_defect_and_then_names_it(demo):
    def verdict(part):
        assert len(list(demo.glob(f"inspection/{part}/overlays/*"))) == 1
        with (demo / "inspection" / part / "verdicts.csv").open() as table:
            (row,) = csv.DictReader(table)
        return row["verdict"], "pit" in row["reason"]

    assert verdict("spotted-part") == ("fail", False)
    assert verdict("next-spotted-part") == ("fail", True)
    assert verdict("good-part") == ("pass", False)


def test_the_four_commands(demo):
    environment = {**os.environ, "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
    learn, export, serve, audit = (command for command in commands(1) if command[0] == "cil")
    for command in (learn, audit):
        done = subprocess.run(command, cwd=demo, env=environment, capture_output=True, text=True)
        assert (done.returncode, "nut" in done.stdout) == (0, True), done.stderr
    with serving(serve, demo, environment) as http:
        answer = http.post("/predict", content=(demo / "data/step3/images/scene000.jpg").read_bytes()).json()
    assert "nut" in [found["class"] for found in answer["classes"]]
    if not (find_spec("tensorrt") or find_spec("tensorrt_rtx")):
        pytest.skip("the export needs TensorRT")
    subprocess.run(export, cwd=demo, env=environment, check=True)
    assert json.loads((demo / "cil-model-trt/engines.json").read_text())["names"][-1] == "nut"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_source_path_exists(page):
    paths = re.findall(
        r"\b(?:runtime|export|learner|tools|tests|benchmarks)/[\w/]+\.(?:py|sh)\b", page.read_text("utf-8")
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []


def options_of(command):
    """Each option's spellings, such as --baselines and --no-baselines."""
    return [{*item.opts, *item.secondary_opts} for item in command.params if item.opts[0].startswith("--")]


def test_the_manual_names_every_command_and_flag():
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    named = set(FLAG.findall(page))
    assert [option for command in COMMANDS.values() for option in options_of(command) if not option & named] == []
    assert COMMANDS.keys() - set(re.findall(r"`(\w+)`", page)) == set()


def test_the_users_manual_is_short():
    texts = [page.read_text("utf-8") for page in PAGES if page.parent.name != "development"]
    # A table's bars count as `wc -w` counts them, but leaving out the spaces around them hides no word.
    words = sum(len(re.sub(r"(?<=\S)\|(?=\S)", " ", text).split()) for text in texts)
    assert words <= 16_000, "Move what users do not need into docs/development."


def test_the_changelog_begins_with_this_release():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1] == __version__


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_names_what_a_flag_takes_and_not_its_type(command):
    text = CliRunner().invoke(app, [*command.split(), "--help"]).output
    assert "--help" in text and not re.findall(r"--\S+ +<\w+>", text)


def test_every_flag_has_help():
    assert [(name, item.name) for name, command in COMMANDS.items() for item in command.params if not item.help] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_uses_flags_that_its_command_has(page):
    examples = re.findall(r"(?:^|`|-m )cil ([a-z]+)([^`#|\n]*)", page.read_text("utf-8"), re.MULTILINE)
    for name, arguments in examples:
        if flags := set(FLAG.findall(arguments)):
            assert flags <= set().union(*options_of(COMMANDS[name])), f"cil {name}{arguments}"
