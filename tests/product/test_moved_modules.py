from importlib import import_module

import pytest

from cil.runtime.moved import MOVED


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_an_old_import_path_gives_the_moved_module(old, new):
    package, _, name = old.rpartition(".")
    assert import_module(old) is getattr(import_module(package), name) is import_module(new)
    assert import_module(old).__spec__.name == new


def test_any_other_path_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        import_module("cil.runtime.nothing")
