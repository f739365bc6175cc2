"""What an engine must provide."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np

from cil.runtime.arrays import Array
from cil.runtime.errors import CilError

Part = Literal["resize", "backbone", "partial", "head"]
Precision = Literal["fp16", "fp32"]

# A loaded graph. It picks its inputs by name, and each is a NumPy array or another stage's output.
# Outputs stay on the backend's device, and may be overwritten by the stage's next run.
Stage = Callable[[Mapping[str, Any]], dict[str, Any]]
# The partial graph's state. The output `kept/X/next` is the caller's own, and may be the input `kept/X` overwritten.
# An input `kept/X` that is not given starts as zeros.
KEPT, NEXT = "kept/", "/next"


class EngineRefused(CilError):
    """This machine cannot run the engine, or the engine gives wrong answers."""


class Backend(Protocol):
    name: str  # as reported to the user, with the precision unless that is fp32
    on_gpu: bool
    needs_checks: bool  # it is not the reference, ONNX Runtime on the CPU

    def load(self, graph: bytes, part: Part) -> Stage: ...

    def download(self, tensor: Any) -> Array:
        """A stage's output as an array that the caller owns."""


def is_transformer(graph: bytes) -> bool:
    """Such a backbone is frozen, and has patches."""
    return b"backbone/weights/position" in graph


def with_state(tensors: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    """`shapes` are those of a graph's inputs."""
    missing = (name for name in shapes if name.startswith(KEPT) and name not in tensors)
    return {**tensors, **{name: np.zeros(shapes[name], np.float32) for name in missing}}


def engine_name(kind: str, precision: Precision) -> str:
    return kind if precision == "fp32" else f"{kind}-{precision}"


def first_line(error: BaseException) -> str:
    """A library's error as one short sentence."""
    line = next(iter(str(error).strip().splitlines()), type(error).__name__)
    return f"{line[:300].rstrip('. ')}."
