import sys
from types import SimpleNamespace

import pytest
from support import BLUE, GREEN, RED, toy_step

from cil.tools.cli import main


@pytest.fixture
def model(tmp_path):
    toy_step(tmp_path / "model", {"red": RED, "grün": GREEN, "blue": BLUE})
    return tmp_path / "model"


@pytest.fixture
def cil(monkeypatch, capsys, tmp_path):
    """The command, in this process, with the test's folder as the working folder."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cil", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(status=end.value.code or 0, out=printed.out, err=printed.err)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CIL_MODEL", "model")
    return run
