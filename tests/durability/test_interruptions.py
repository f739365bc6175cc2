"""Every change that a command makes to the folder is, in turn, the one at which it dies or the disk fills."""

import errno
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from forked import KILLED, at_change, die, run_forked
from support import BLUE, GREEN, RED, cil_command, folder_bytes, toy_step

from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.history import undo
from cil.runtime.model.pack import install, write_pack
from cil.tools.audit.run import audit_path

COMMANDS = ["undo", "rename", "install", "first install", "last undo", "first redo"]
NOBODY = 65534


class Case:
    def __init__(self, name, work):
        self.start, self.model, self.pack = work / "start", work / "model", work / "step.cilpack"
        toy_step(self.start, {"red": RED})
        toy_step(self.start, {"green": GREEN})
        write_pack(toy_step(shutil.copytree(self.start, work / "sender"), {"blue": BLUE}), self.pack)
        if name == "first install":
            shutil.rmtree(self.start)
        for _ in range({"last undo": 1, "first redo": 2}.get(name, 0)):
            undo(ModelFolder(self.start))
        verb = name.split()[-1]
        words = [verb, *{"rename": ["red", "rose"], "install": [self.pack]}.get(verb, [])]
        self.command = [*words, "--model", self.model]
        self.reset()
        self.old = self.state()
        assert run_forked(*self.command).status == 0
        self.new = self.state()
        self.reset()

    def reset(self):
        shutil.rmtree(self.model, ignore_errors=True)
        if self.start.exists():
            shutil.copytree(self.start, self.model)

    def state(self):
        if (folder := ModelFolder(self.model)).is_empty():
            return None
        step = folder.load()
        return step.data, step.read("backbone"), step.read("head")

    def assert_next_command_cleans_up(self):
        install(self.pack, ModelFolder(self.model), force=True)
        assert audit_path(self.model).problems == []


@pytest.fixture(params=COMMANDS)
def case(request, tmp_path):
    return Case(request.param, tmp_path)


def test_a_kill_at_any_change_leaves_the_old_step_or_the_new(case):
    seen = set()
    for number in itertools.count():
        case.reset()
        result = run_forked(*case.command, prepare=at_change(case.model, number, die))
        seen.add(case.state())
        if result.status != KILLED:
            break
        case.assert_next_command_cleans_up()
    assert (result.status, seen) == (0, {case.old, case.new}) and number > 3


def test_no_space_at_any_change_is_told_truly(case, tmp_path):
    def no_space():
        (tmp_path / "struck").touch()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    statuses = set()
    for number in itertools.count():
        case.reset()
        result = run_forked(*case.command, prepare=at_change(case.model, number, no_space))
        if not (tmp_path / "struck").exists():
            break
        (tmp_path / "struck").unlink()
        statuses.add(result.status)
        assert case.state() == (case.old if result.status else case.new), result.output
        assert result.status == 0 or "No space left on device" in result.output
        case.assert_next_command_cleans_up()
    assert statuses == {0, 2}


def test_a_write_cut_short_by_the_kernel_leaves_nothing_behind(case):
    before = folder_bytes(case.model)
    result = run_forked(*case.command, prepare=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert result.status == 2 and "The model is unchanged" in result.output
    assert folder_bytes(case.model) == before


def test_a_read_only_folder_is_refused_and_still_audits(tmp_path):
    def as_an_ordinary_user():
        os.chdir(tmp_path)
        if os.getuid() == 0:  # root ignores permissions
            os.setuid(NOBODY)

    case = Case("undo", tmp_path)
    before = folder_bytes(case.model)
    tmp_path.chmod(0o755)
    for path in (case.model, *case.model.rglob("*")):
        path.chmod(0o555 if path.is_dir() else 0o444)
    for words in (["undo"], ["rename", "red", "rose"], ["install", "step.cilpack"]):
        result = run_forked(*words, "--model", "model", prepare=as_an_ordinary_user)
        assert result.status == 2 and "Cannot write to model: Permission denied" in result.output
    assert run_forked("audit", "--model", "model", "--json", prepare=as_an_ordinary_user).status == 0
    assert folder_bytes(case.model) == before


def test_a_second_writer_is_refused_while_readers_go_on(case):
    with ModelFolder(case.model).writing():
        result = subprocess.run(cil_command(*case.command), capture_output=True, text=True)
        assert result.returncode == 2 and "Another cil process is changing" in result.stderr
        assert case.state() == case.old
    assert run_forked(*case.command).status == 0


def test_the_corruption_benchmark_finds_every_case_refused(tmp_path):
    toy_step(tmp_path, {"red": RED, "green": GREEN})
    script = Path(__file__).parents[2] / "benchmarks" / "corruptions.py"
    result = subprocess.run([sys.executable, script, tmp_path, "--count", "20"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert sum(counts.get("refused", 0) for counts in json.loads(result.stdout).values()) == 20
