"""Class-incremental learning on the device, with no stored images.

The names in `__all__` are the public interface. Everything else may change between releases.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cil.runtime.version import __version__ as __version__

if TYPE_CHECKING:
    from cil.learner.data.frames import Frame, Mark
    from cil.learner.steps.learner import Learner
    from cil.learner.steps.proposal import Proposal
    from cil.runtime.answers.predictor import Predictor
    from cil.runtime.errors import CilError

__all__ = ["CilError", "Frame", "Learner", "Mark", "Predictor", "Proposal"]

# ONNX Runtime would otherwise keep a log in the user's cache, and send it to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_HOMES = {
    "CilError": "cil.runtime.errors",
    "Frame": "cil.learner.data.frames",
    "Learner": "cil.learner.steps.learner",
    "Mark": "cil.learner.data.frames",
    "Predictor": "cil.runtime.answers.predictor",
    "Proposal": "cil.learner.steps.proposal",
}


def __getattr__(name: str) -> Any:
    # On demand, so that a device that only serves never imports the learner.
    if name not in _HOMES:
        raise AttributeError(f"module 'cil' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
