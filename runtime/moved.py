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
    "cil.learner.dinov2": "cil.learner.mixture.dinov2",
    "cil.learner.step": "cil.learner.proposal",
    "cil.learner.vit": "cil.learner.mixture.vit",
    "cil.runtime.attention": "cil.runtime.engines.attention",
    "cil.runtime.folder": "cil.runtime.model.folder",
    "cil.runtime.history": "cil.runtime.model.history",
    "cil.runtime.images": "cil.runtime.vision.images",
    "cil.runtime.int8": "cil.runtime.engines.int8",
    "cil.runtime.manifest": "cil.runtime.model.manifest",
    "cil.runtime.names": "cil.runtime.model.names",
    "cil.runtime.overlay": "cil.runtime.vision.overlay",
    "cil.runtime.pack": "cil.runtime.model.pack",
    "cil.runtime.region": "cil.runtime.vision.region",
    "cil.runtime.schema": "cil.runtime.model.schema",
    "cil.runtime.server.memory": "cil.runtime.server.heap",
    "cil.runtime.server.steps": "cil.runtime.server.watcher",
    "cil.runtime.store": "cil.runtime.model.store",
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
