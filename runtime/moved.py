"""The import paths of release 0.1 that still lead to a module which has moved."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "cil.export.triton": "cil.export.formats.triton",
    "cil.export.trt": "cil.export.formats.trt",
    "cil.export.whole": "cil.export.formats.whole",
    "cil.learner.step": "cil.learner.proposal",
    "cil.runtime.server.memory": "cil.runtime.server.heap",
    "cil.runtime.server.steps": "cil.runtime.server.watcher",
    "cil.tools.contact_sheet": "cil.tools.learn.contact_sheet",
    "cil.tools.dry_run": "cil.tools.learn.dry_run",
    "cil.tools.step_table": "cil.tools.learn.step_table",
}


class MovedModules(MetaPathFinder, Loader):
    """Gives the module itself and no copy, and only on demand, so an old path costs nothing until it is used."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
