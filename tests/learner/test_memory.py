import sys

import numpy as np
import pytest
import torch

from cil import CilError
from cil.learner.device import choose_device
from cil.tools import cli


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_running_out_of_main_memory_is_one_line(allocate):
    with pytest.raises(CilError, match="This machine ran out of memory"), choose_device("cpu").explaining_full_memory():
        allocate(2**58)


def test_any_command_that_runs_out_of_memory_exits_with_2(monkeypatch, capfd):
    monkeypatch.setattr(cli, "app", lambda **_: np.empty(2**58))
    monkeypatch.setattr(cli.gc, "freeze", lambda: None)
    monkeypatch.setattr(sys, "argv", ["cil"])
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert capfd.readouterr().err.count("\n") == 1
